"""The half of a reliable connection that carries out the peer's requests, in order."""

from collections import deque
from collections.abc import Callable

from testbed.core import opcodes
from testbed.core.opcodes import ACK_SYNDROME, ACKNOWLEDGE, PSN_MASK, SEQUENCE_NAK, psn_distance
from testbed.core.units import NEVER
from testbed.core.wire import CONGESTION_EXPERIENCED, TELEMETRY
from testbed.engine.packet import Packet
from testbed.engine.transport.notifier import Notifier
from testbed.verbs import abi, frames, memory
from testbed.verbs.abi import READ, SEND, WRITE_WITH_IMM, AsyncEvent, Attribute, Failed, Status
from testbed.verbs.device import Path
from testbed.verbs.memory import Span
from testbed.verbs.queue_pair import QueuePair
from testbed.verbs.queues import Completion, Receive
from testbed.verbs.work import PIECE_BYTES, Piece, Work

# By why a request failed here: the NAK, and the event if no receive completes with the error.
_REPORTS = {
    Status.LOC_LEN_ERR: (frames.INVALID_REQUEST_NAK, None),
    Status.LOC_PROT_ERR: (frames.OPERATION_NAK, None),
    Status.REM_INV_REQ_ERR: (frames.INVALID_REQUEST_NAK, AsyncEvent.QP_REQ_ERR),
    Status.REM_ACCESS_ERR: (frames.ACCESS_NAK, AsyncEvent.QP_ACCESS_ERR),
}


class _NotReady(Exception):
    """No receive has been posted."""


class _Read:
    """A READ whose responses are still to be sent."""

    def __init__(self, work: Work, spans: list[Span], first: int, is_repeat: bool, at: int) -> None:
        """`first` is the packet that was asked for, of the message's."""
        self.work, self.spans, self.is_repeat, self.at = work, spans, is_repeat, at
        self.first = self.next = first
        self.psn = work.first & PSN_MASK
        self.piece: Piece | None = None


class Responder:
    def __init__(self, queue_pair: QueuePair, path: Path) -> None:
        self.respond_at = NEVER  # when `next_response` has something
        self.wake: Callable[[], None] = lambda: None
        self._qp, self._path, self._tally = queue_pair, path, path.tally
        self._counters, self._model = queue_pair.device.counters, path.device.nic.settings.model
        self._mtu = abi.mtu_bytes(queue_pair.attributes[Attribute.PATH_MTU])
        self._expected = queue_pair.attributes[Attribute.RQ_PSN] & PSN_MASK
        self._messages = self._offset = self._answered_at = 0
        self._ack_ps = self._model.ack_ps
        self._has_heard = self._has_reported_gap = self._saw_mark = self._is_stopped = False
        self._work: Work | None = None  # the message that has begun to arrive
        self._spans: list[Span] = []
        self._receive: Receive | None = None
        self._responses: deque[_Read | Packet] = deque()  # ACKs wait behind a READ's data.
        self._atomics: deque[tuple[int, Piece]] = deque(maxlen=abi.MOST_READS)  # for repeats
        self._read_up_to: tuple[int, int] = (-1, 0)  # the last new response: message and packet
        self.follow_path()

    def follow_path(self) -> None:
        self._route = route = self._path.route()
        self._key, self._packets, self._queue = route.key, route.nic.packets, route.queue
        settings, cnps = route.nic.plan.settings, None
        if settings.cnp_interval_ps is not None and self._path.peer is not self._path.device:
            cnps = self._path.route(settings.cnp_dscp).key
        self.notifier = Notifier(route.nic, cnps)
        for response in self._responses:
            if isinstance(response, Packet):
                response.flow_key = route.key

    def stop(self) -> None:
        self._is_stopped = True
        self._responses.clear()
        self.respond_at = NEVER
        receive, self._receive = self._receive, None
        if receive and self._qp.state == abi.State.ERROR:
            self._qp.fail_receive(receive, Status.WR_FLUSH_ERR)

    def forget_spans(self) -> None:
        self._spans = []
        for response in self._responses:
            if isinstance(response, _Read):
                response.spans = []

    def receive(self, packet: Packet, now: int) -> None:
        if not self._has_heard and self._qp.state == abi.State.RTR:
            self._qp.context.events.post(self._qp.handle, AsyncEvent.COMM_EST)
        self._has_heard = True
        if packet.ecn == CONGESTION_EXPERIENCED:
            self._saw_mark = True
            self.notifier.saw_mark(now)
        try:
            if packet.psn == self._expected:
                self._execute(packet, now)
                self._has_reported_gap = False
            elif psn_distance(packet.psn, self._expected) < 0:
                self._repeat(packet, now)
            else:
                self._route.nic.counters.out_of_sequence += 1
                if not self._has_reported_gap:
                    self._has_reported_gap = True
                    self._counters["out_of_seq_request"] += 1
                    self._answer(packet, SEQUENCE_NAK, self._expected, now)
        except _NotReady:
            self._has_reported_gap = True
            self._counters["send_rnr_err"] += 1
            timer = self._qp.attributes[Attribute.MIN_RNR_TIMER]
            self._answer(packet, frames.RNR_NAK | timer, self._expected, now)
        except Failed as failure:
            self._refuse(failure.status, packet.psn, now)

    def next_response(self) -> Packet | None:
        response = self._responses[0]
        if isinstance(response, Packet):
            self._pop_response()
            return response
        read = response
        work, number = read.work, read.next
        offset, is_last = number * self._mtu, number + 1 == work.end - work.first
        psn = (work.first + number) & PSN_MASK
        if read.piece is None or offset % PIECE_BYTES == 0:
            start = offset - offset % PIECE_BYTES
            size = min(PIECE_BYTES, work.length - start)
            try:
                read.spans = read.spans or self._locate(work, abi.REMOTE_READ)
                data = self._qp.context.read(read.spans, start, size, Status.REM_ACCESS_ERR)
            except Failed as failure:
                self._responses.clear()
                self._refuse(failure.status, psn, read.at)
                return None
            read.piece = Piece(work, start, data)
        first, middle, last, only = opcodes.READ_RESPONSE
        opcode = (
            (only if is_last else first) if number == read.first else last if is_last else middle
        )
        packet = self._make(opcode, ACK_SYNDROME, psn)
        packet.load(min(self._mtu, work.length - offset))
        packet.frame = read.piece
        if (work.first, number) <= self._read_up_to:
            self._tally.retransmitted += 1
        else:
            self._read_up_to = work.first, number
        read.next += 1
        if is_last:
            self._pop_response()
        return packet

    def _execute(self, packet: Packet, now: int) -> None:
        piece = packet.frame
        work = piece.work
        if work is not self._work:
            if self._work is not None or packet.psn != work.first & PSN_MASK:
                raise Failed(Status.REM_INV_REQ_ERR)
            if work.opcode >= READ:
                self._execute_answered(packet, work, now)
                return
            self._begin(work)
        payload, end = packet.payload, self._offset + packet.payload
        is_last = end == work.length
        if payload > self._mtu or (payload < self._mtu and not is_last):  # The path MTUs differ.
            raise Failed(Status.REM_INV_REQ_ERR)
        if is_last and work.opcode == WRITE_WITH_IMM:
            self._receive = self._take_receive()
        if end == piece.offset + len(piece.data):
            self._place(piece)
        self._offset, self._expected = end, (self._expected + 1) & PSN_MASK
        self._tally.count_reliable(payload, now)
        if is_last:
            self._finish(work)
        if packet.ack_request and not self._is_stopped:
            self._answer(packet, ACK_SYNDROME, packet.psn, now)

    def _begin(self, work: Work) -> None:
        if work.opcode >= SEND:
            self._receive = self._take_receive()
            self._spans = self._qp.buffers(self._receive)
            if memory.size_of(self._spans) < work.length:
                raise Failed(Status.LOC_LEN_ERR)
        else:
            self._spans = self._locate(work, abi.REMOTE_WRITE)
        self._work, self._offset = work, 0

    def _place(self, piece: Piece) -> None:
        is_send = piece.work.opcode >= SEND
        if not self._spans and not is_send:
            self._spans = self._locate(piece.work, abi.REMOTE_WRITE)
        elif not self._spans and self._receive:
            self._spans = self._qp.buffers(self._receive)
        fault = abi.LOCAL_FAULT if is_send else abi.REMOTE_FAULT
        self._qp.context.write(self._spans, piece.offset, piece.data, fault)

    def _finish(self, work: Work) -> None:
        receive, self._receive, self._work = self._receive, None, None
        self._messages += 1
        if receive:
            opcode = abi.WC_RECV if work.opcode >= SEND else abi.WC_RECV_RDMA_WITH_IMM
            ends = self._qp.number, self._qp.attributes[Attribute.DEST_QPN]
            details = work.length, work.immediate, *ends, abi.WC_WITH_IMM * work.has_immediate
            completion = Completion(receive.wr_id, Status.SUCCESS, opcode, *details)
            self._qp.queues.receive_completions.add(completion, bool(work.flags & abi.SOLICITED))

    def _execute_answered(self, packet: Packet, work: Work, now: int) -> None:
        """Carries out a READ or an atomic."""
        pending = sum(isinstance(read, _Read) and not read.is_repeat for read in self._responses)
        has_room = pending < self._qp.attributes[Attribute.MAX_DEST_RD_ATOMIC]
        if not has_room or (work.opcode > READ and work.remote_address % 8):
            raise Failed(Status.REM_INV_REQ_ERR)
        if work.opcode == READ:
            self._start_read(packet, work, False, now)
        else:
            self._atomics.append((packet.psn, self._apply_atomic(work)))
            self._answer_atomic(*self._atomics[-1], now)
        self._messages += 1
        self._expected = work.end & PSN_MASK

    def _start_read(self, packet: Packet, work: Work, is_repeat: bool, now: int) -> None:
        if work.mtu != self._mtu and work.length > min(work.mtu, self._mtu):
            raise Failed(Status.REM_INV_REQ_ERR)
        spans, first = self._locate(work, abi.REMOTE_READ), (packet.psn - work.first) & PSN_MASK
        delay_ps = self._model.read_repair_ps if is_repeat else self._ack_ps
        self._respond(_Read(work, spans, first, is_repeat, now + delay_ps))

    def _apply_atomic(self, work: Work) -> Piece:
        spans, context = self._locate(work, abi.REMOTE_ATOMIC), self._qp.context
        before = context.read(spans, 0, 8, Status.REM_ACCESS_ERR)
        value = int.from_bytes(before, "little")
        if work.opcode == abi.FETCH_AND_ADD:
            value = (value + work.operand) % 2**64
        elif value == work.operand:
            value = work.swap
        context.write(spans, 0, bytearray(value.to_bytes(8, "little")), Status.REM_ACCESS_ERR)
        return Piece(work, 0, before)

    def _repeat(self, packet: Packet, now: int) -> None:
        """Answers a request again. An atomic gets its saved result, and is not applied twice."""
        self._route.nic.counters.duplicate_request += 1
        work = packet.frame.work
        if work.opcode >= READ:  # It replaces the responses from there on.
            earlier = (r for r in self._responses if psn_distance(r.psn, work.first) < 0)
            self._responses = deque(earlier)
            self._plan()
        if work.opcode == READ:
            self._start_read(packet, work, True, now)
        elif work.opcode > READ:
            for psn, result in self._atomics:
                if psn == packet.psn:
                    self._answer_atomic(psn, result, now)
        elif packet.ack_request:
            self._answer(packet, ACK_SYNDROME, (self._expected - 1) & PSN_MASK, now)

    def _take_receive(self) -> Receive:
        if receive := self._qp.queues.receive.take():
            return receive
        raise _NotReady

    def _locate(self, work: Work, access: int) -> list[Span]:
        if not self._qp.attributes[Attribute.ACCESS] & access:
            raise Failed(
                Status.REM_INV_REQ_ERR if access == abi.REMOTE_ATOMIC else Status.REM_ACCESS_ERR
            )
        target = [(work.remote_address, work.length, work.rkey)]
        return self._qp.device.locate(self._qp.domain, target, access, abi.REMOTE_FAULT)

    def _refuse(self, status: Status, psn: int, now: int) -> None:
        """Sends a NAK that ends the connection, after the responses that are due."""
        syndrome, event = _REPORTS[status]
        while self._responses and (packet := self.next_response()):
            self._route.post(packet, now)
        self._route.post(self._make(ACKNOWLEDGE, syndrome, psn), max(now, self._answered_at))
        if event is None and self._receive:
            receive, self._receive = self._receive, None
            self._qp.fail_receive(receive, status)
        self._qp.fail(event)

    def _make(self, opcode: int, syndrome: int, psn: int) -> Packet:
        packet = self._packets.make(self._key, opcode, psn)
        packet.syndrome, packet.msn = syndrome, self._messages & PSN_MASK
        return packet

    def _answer(self, to: Packet, syndrome: int, psn: int, now: int) -> None:
        answer = self._make(ACKNOWLEDGE, syndrome, psn)
        answer.becn, self._saw_mark = self._saw_mark, False
        if to.wants_telemetry:
            answer.telemetry = to.telemetry
            answer.size += TELEMETRY
        self._send(answer, now + (self._model.nak_ps if syndrome == SEQUENCE_NAK else self._ack_ps))

    def _answer_atomic(self, psn: int, result: Piece, now: int) -> None:
        answer = self._make(opcodes.ATOMIC_ACKNOWLEDGE, ACK_SYNDROME, psn)
        answer.frame = result
        self._send(answer, now + self._ack_ps)

    def _send(self, answer: Packet, at: int) -> None:
        self._answered_at = answer.at = max(self._answered_at, at)  # None overtakes another.
        if self._responses:
            self._responses.append(answer)
        else:
            self._counters["sent_pkts"] += 1
            self._queue.post(answer, self._answered_at)

    def _respond(self, read: _Read) -> None:
        read.at = max(read.at, self._answered_at)
        self._responses.append(read)
        self._plan()
        self.wake()

    def _pop_response(self) -> None:
        self._responses.popleft()
        self._plan()

    def _plan(self) -> None:
        if not self._responses:
            self.respond_at = NEVER
        elif isinstance(self._responses[0], _Read):
            read = self._responses[0]
            self.respond_at = read.at
        else:
            self.respond_at = self._responses[0].at

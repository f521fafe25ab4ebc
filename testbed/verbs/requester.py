"""The half of a reliable connection that sends work requests, and goes back N on a loss."""

from collections import deque

from testbed.core import opcodes
from testbed.core.opcodes import (
    ACK_SYNDROME,
    ACKNOWLEDGE,
    ATOMIC_ACKNOWLEDGE,
    CNP,
    LAST_RELIABLE,
    MAX_OUTSTANDING,
    PSN_MASK,
    SEQUENCE_NAK,
)
from testbed.core.units import NEVER
from testbed.core.wire import CONGESTION_EXPERIENCED, TELEMETRY
from testbed.engine.packet import Packet
from testbed.engine.transport.paced import Paced
from testbed.verbs import abi, frames
from testbed.verbs.abi import FENCE, LOCAL_FAULT, READ, SUCCESS, Attribute, Failed, Status
from testbed.verbs.device import Path
from testbed.verbs.queue_pair import QueuePair
from testbed.verbs.responder import Responder
from testbed.verbs.work import PIECE_BYTES, Piece, Work

_SEGMENTS = (opcodes.WRITE, frames.WRITE_WITH_IMM, opcodes.SEND, frames.SEND_WITH_IMM)
_FIRST_ANSWER = opcodes.READ_RESPONSE.first
_ADDRESS_MASK = 2**64 - 1
_ANSWERED = {
    READ: opcodes.READ_REQUEST,
    abi.COMPARE_AND_SWAP: frames.COMPARE_AND_SWAP,
    abi.FETCH_AND_ADD: frames.FETCH_AND_ADD,
}
_FATAL_NAKS = {
    frames.INVALID_REQUEST_NAK: Status.REM_INV_REQ_ERR,
    frames.ACCESS_NAK: Status.REM_ACCESS_ERR,
    frames.OPERATION_NAK: Status.REM_OP_ERR,
}
_ENDLESS_RNR_RETRIES = 7
_READS_UNGOVERNED = (
    "nic.congestion_control: It needs ACKs, so it does not govern the data of a program's READs."
)


class Requester(Paced):
    """Takes all of its queue pair's packets, and passes the requests on to the responder.

    It also sends the responder's READ responses, since a queue pair has one rate.
    """

    def __init__(self, queue_pair: QueuePair, path: Path, responder: Responder) -> None:
        self._route = route = path.route()
        self._wiring = wiring = queue_pair.device.wiring
        self._clock = wiring.network.clock
        control = wiring.controls.make(route.nic.plan, self._clock.now, path.peer.nic)
        super().__init__(route.nic, path.dscp, control, float(NEVER))
        self._path = path
        self._qp, self._flow, self._tally, self._responder = (
            queue_pair,
            path.flow,
            path.tally,
            responder,
        )
        self._counters, self._model = queue_pair.device.counters, route.nic.plan.settings.model
        self._mtu = abi.mtu_bytes(queue_pair.attributes[Attribute.PATH_MTU])
        self._ack_every = route.nic.plan.settings.ack_every
        self._doorbell_ps, self._completion_ps = self._model.doorbell_ps, self._model.completion_ps
        self._message_ps = self._model.message_interval_ps
        self._posted = queue_pair.posted
        self._unsent: deque[Work] = deque()  # The first may be partly sent.
        self._piece: Piece | None = None
        self._next = self._sent = self._acked = self._awaited = self._end = 0
        self._reads = self._most_reads = 0
        self._retries = self._most_retries = self._rnr_retries = self._most_rnr_retries = 0
        self._timeout_ps = self._timeout_at = self._send_at = NEVER
        self._idle_until = self._rnr_until = self._message_at = self._rtt_ps = 0
        self._asked: deque[tuple[int, int]] = deque()  # numbers and times, to time ACKs by
        self._is_recovering = self._responds_next = self._is_stopped = False
        self.follow_path()

    def start(self) -> None:
        attributes = self._qp.attributes
        first = attributes[Attribute.SQ_PSN] & PSN_MASK
        self._next = self._sent = self._acked = self._awaited = self._end = first
        self._most_reads = max(attributes[Attribute.MAX_RD_ATOMIC], 1)
        exponent = attributes[Attribute.TIMEOUT]
        self._timeout_ps = abi.TIMEOUT_UNIT_PS << exponent if exponent else NEVER // 2
        self._retries = self._most_retries = attributes[Attribute.RETRY_CNT]
        self._rnr_retries = self._most_rnr_retries = attributes[Attribute.RNR_RETRY]

    def stop(self) -> None:
        self._is_stopped = True
        self._unsent.clear()
        self._timeout_at = self._send_at = NEVER
        self._rest()

    def submit(self, work: Work) -> None:
        work.first, work.mtu = self._end, self._mtu
        work.end = self._end = work.first + max(-(-work.length // self._mtu), 1)
        work.ready_at = self._clock.now + self._doorbell_ps
        self._tally.first_ps = min(self._tally.first_ps, self._clock.now)
        self._unsent.append(work)
        self._wiring.busy[self] = self._flow
        if len(self._unsent) == 1:
            self._plan()
            self.wake()
            self._route.attend()

    def ready_at(self) -> int:
        at = min(self._send_at, self._responder.respond_at)
        if at == NEVER:
            return self._timeout_at
        return min(max(at, self.allowed_at()), self._timeout_at, self.control.timer_at)

    def next_packet(self, now: int) -> Packet | None:
        if now >= self.control.timer_at:
            self.control.advance(now)
            self._plan()
        if now >= self._timeout_at:
            self._time_out(now)
        if now < self.allowed_at():
            return None
        if now >= self._responder.respond_at and (self._responds_next or now < self._send_at):
            self._responds_next = False
            packet = self._responder.next_response()
            if packet is not None and packet.payload > self._mtu // 2 and self.control.hears_acks:
                self._wiring.approximations[_READS_UNGOVERNED] = None
        elif now >= self._send_at:
            self._responds_next = True
            packet = self._next_request(now)
        else:
            return None
        if packet is not None:
            self.count_sent(packet, now)
            self._counters["sent_pkts"] += 1
        return packet

    def receive(self, packet: Packet, now: int) -> None:
        if packet.opcode == CNP:
            self.hear_cnp(now)
        elif _FIRST_ANSWER <= packet.opcode <= ATOMIC_ACKNOWLEDGE:
            self._hear_answer(packet, now)
        elif packet.opcode <= LAST_RELIABLE:
            self._responder.receive(packet, now)

    def follow_path(self) -> None:
        self._route = self._path.route()
        self._key = self._route.key
        if self._route.queue is not self.queue:
            self.move_to(self._route.queue)
            self._route.attend()

    def _hear_answer(self, packet: Packet, now: int) -> None:
        if packet.ecn == CONGESTION_EXPERIENCED and packet.opcode != ACKNOWLEDGE:
            self._responder.notifier.saw_mark(now)
        before = self._acked
        number = before + ((packet.psn - before) & PSN_MASK)
        if number >= self._sent:
            return
        if packet.opcode != ACKNOWLEDGE:
            self._hear_response(packet, number, now)
        elif packet.syndrome <= ACK_SYNDROME:
            self._acknowledge(number + 1, now)
            self._report(packet, before, now)
        elif self._acknowledge(number, now):
            self._report(packet, before, now)
            self._hear_nak(packet.syndrome, now)
        self._plan()
        self.wake()

    def _plan(self) -> None:
        """Works out when the next request may go, apart from the rate."""
        self._send_at = NEVER
        if not self._unsent:
            return
        work, in_flight = self._unsent[0], self._next - self._acked
        if work.status:
            if work is self._posted[0]:
                self._fail(work.status)
            return
        if self._reads and self._next == work.first and work.flags & FENCE:
            return
        if (
            work.opcode >= READ and self._reads >= self._most_reads
        ) or in_flight >= MAX_OUTSTANDING:
            return
        # A full window lets one more packet go if no ACK is due, or none would ever come.
        if in_flight * self._mtu < self.control.window_bytes or self._timeout_at == NEVER:
            self._send_at = max(self._idle_until, work.ready_at)

    def _next_request(self, now: int) -> Packet | None:
        work, number = self._unsent[0], self._next
        offset = (number - work.first) * self._mtu
        if work.opcode >= READ:
            packet = self.nic.packets.make(self._key, _ANSWERED[work.opcode], number & PSN_MASK)
            packet.frame = Piece(work, offset, bytearray())
            self._next, self._reads = work.end, self._reads + 1
        else:
            try:
                packet = self._data_packet(work, number, offset)
            except Failed as failure:
                work.status = failure.status
                self._start_over()
                self._plan()
                return None
            self._next += 1
        packet.virtual_address = (work.remote_address + offset) & _ADDRESS_MASK
        packet.message_length = work.length - offset
        if number < self._sent:
            self._tally.retransmitted += 1
        self._sent = max(self._sent, self._next)
        is_last = self._next == work.end
        if is_last:
            self._unsent.popleft()
            self._tally.count_message(self._qp.number, now)
            self._message_at = max(self._message_at + self._message_ps, now)
            self._idle_until = max(self._idle_until, self._message_at)
        is_full = (self._next - self._acked) * self._mtu >= self.control.window_bytes
        if is_last or is_full or (self._next - work.first) % self._ack_every == 0:
            self._ask_for_ack(packet, now)
            self._plan()
        return packet

    def _data_packet(self, work: Work, number: int, offset: int) -> Packet:
        piece = self._piece
        if piece is None or piece.work is not work or not 0 <= offset - piece.offset < PIECE_BYTES:
            start, data = offset - offset % PIECE_BYTES, work.inline
            if data is None:
                size = min(PIECE_BYTES, work.length - start)
                spans = work.spans or self._qp.locate(work)
                data = self._qp.context.read(spans, start, size, LOCAL_FAULT)
            piece = self._piece = Piece(work, start, data)
        segments = _SEGMENTS[work.opcode]
        if number + 1 < work.end:
            opcode, payload = segments.middle if offset else segments.first, self._mtu
        else:
            opcode, payload = segments.last if offset else segments.only, work.length - offset
        packet = self.nic.packets.make(self._key, opcode, number & PSN_MASK)
        packet.load(payload)
        packet.frame = piece
        if self.control.wants_telemetry:
            packet.wants_telemetry = True
            packet.size += TELEMETRY
        return packet

    def _ask_for_ack(self, packet: Packet, now: int) -> None:
        packet.ack_request = True
        self._awaited = max(self._awaited, self._next)
        self._timeout_at = min(self._timeout_at, now + self._timeout_ps)
        if self.control.hears_acks:
            self._asked.append((self._next, now))

    def _hear_response(self, packet: Packet, number: int, now: int) -> None:
        """Takes a READ's data or an atomic's result, which also acknowledges all before it."""
        if not self._acknowledge(number, now) or not self._posted:
            return
        work, piece = self._posted[0], packet.frame
        if piece.work is not work:
            return
        offset = (number - work.first) * self._mtu
        if not packet.payload or offset + packet.payload == piece.offset + len(piece.data):
            try:
                spans = work.spans or self._qp.locate(work)
                self._qp.context.write(spans, piece.offset, piece.data, LOCAL_FAULT)
            except Failed as failure:
                self._fail(failure.status)
                return
        self._tally.count_reliable(packet.payload or len(piece.data), now)
        self._advance(number + 1, now)

    def _acknowledge(self, count: int, now: int) -> bool:
        """Takes the packets below `count` as done. Returns False if that skips a response."""
        reached = count
        for work in self._posted:
            if work.first >= count:
                break
            if work.opcode >= READ:
                reached = max(work.first, self._acked)
                break
        if reached > self._acked:
            self._advance(reached, now)
        if reached < count and not self._is_recovering:
            self.nic.counters.implied_nak_seq_err += 1
            self._go_back(self._model.read_nak_ps, now)
        return reached == count and not self._is_stopped

    def _advance(self, count: int, now: int) -> None:
        self._acked, self._next, self._is_recovering = count, max(self._next, count), False
        self._retries, self._rnr_retries = self._most_retries, self._most_rnr_retries
        self._timeout_at = now + self._timeout_ps if self._awaited > count else NEVER
        self._tally.last_ps = max(self._tally.last_ps, now + self._completion_ps)
        while self._posted:
            work = self._posted[0]
            if work.end > count:
                return
            if self._unsent and self._unsent[0] is work:
                self._unsent.popleft()
            elif work.opcode >= READ:
                self._reads -= 1
            self._qp.complete(SUCCESS)
        self._piece = None
        self._rest()

    def _report(self, ack: Packet, acked_before: int, now: int) -> None:
        if self.control.hears_acks:
            while self._asked and self._asked[0][0] <= self._acked:
                count, sent_at = self._asked.popleft()
                self._rtt_ps = now - sent_at if count == self._acked else self._rtt_ps
            if self._rtt_ps:
                acked = (self._acked - acked_before) * self._mtu
                self.control.on_ack(now, acked, self._rtt_ps, ack.becn, ack.telemetry)

    def _hear_nak(self, syndrome: int, now: int) -> None:
        if syndrome == SEQUENCE_NAK:
            self.nic.counters.packet_seq_err += 1
            self._counters["rcvd_seq_err"] += 1
            self._go_back(self._model.repair_ps, now)
        elif syndrome in _FATAL_NAKS:
            self._fail(_FATAL_NAKS[syndrome])
        elif now >= self._rnr_until:
            self._counters["rcvd_rnr_err"] += 1
            if not self._rnr_retries:
                self._fail(Status.RNR_RETRY_EXC_ERR)
                return
            self._rnr_retries -= self._most_rnr_retries != _ENDLESS_RNR_RETRIES
            self._retries = self._most_retries
            self._idle_until = self._rnr_until = now + abi.rnr_delay_ps(syndrome - frames.RNR_NAK)
            self._start_over()

    def _go_back(self, delay_ps: int, now: int) -> None:
        self._start_over()
        self._idle_until = max(self._idle_until, now + delay_ps)
        self.control.on_loss(now)

    def _time_out(self, now: int) -> None:
        self.nic.counters.local_ack_timeout_err += 1
        self._counters["completer_retry_err"] += 1
        self._start_over()
        self.control.on_loss(now)
        self._retries -= 1
        if self._retries < 0:
            self._counters["retry_exceeded_err"] += 1
            self._fail(Status.RETRY_EXC_ERR)
        self._plan()

    def _start_over(self) -> None:
        """Takes all that is not acknowledged for lost."""
        self._unsent = deque(self._posted)
        self._next = self._awaited = self._acked
        self._reads, self._timeout_at, self._is_recovering = 0, NEVER, True
        self._asked.clear()

    def _fail(self, status: Status) -> None:
        self._qp.complete(status)
        self._qp.fail()

    def _rest(self) -> None:
        if self._wiring.busy.pop(self, None):
            self._wiring.timeline.note_idle()

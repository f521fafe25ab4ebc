"""An unreliable datagram queue pair."""

from collections import deque

from testbed.core.opcodes import PSN_MASK
from testbed.core.units import NEVER
from testbed.core.wire import CONGESTION_EXPERIENCED, ETHERNET_HEADER
from testbed.engine import codec
from testbed.engine.endpoint import Endpoint, SendQueue
from testbed.engine.packet import Packet, Receiver
from testbed.verbs import abi, frames, memory
from testbed.verbs.abi import Attribute, Failed, State, Status
from testbed.verbs.device import AddressVector, Path
from testbed.verbs.queue_pair import NONE, Context, QueuePair, Queues
from testbed.verbs.queues import Completion
from testbed.verbs.wiring import Route
from testbed.verbs.work import Piece, Work

_PORT_AND_KEYS = Attribute.PKEY_INDEX | Attribute.PORT | Attribute.QKEY
_WHILE_SENDING = Attribute.CUR_STATE | Attribute.QKEY
_OWN_QKEY = 1 << 31  # in a work request, stands for the queue pair's


class Datagram(QueuePair, Receiver):
    kind = abi.UD
    transitions = {  # noqa: RUF012
        (State.RESET, State.INIT): (_PORT_AND_KEYS, NONE),
        (State.INIT, State.INIT): (NONE, _PORT_AND_KEYS),
        (State.INIT, State.RTR): (NONE, Attribute.PKEY_INDEX | Attribute.QKEY),
        (State.RTR, State.RTS): (Attribute.SQ_PSN, _WHILE_SENDING),
        (State.RTS, State.RTS): (NONE, _WHILE_SENDING),
        (State.SQE, State.RTS): (NONE, _WHILE_SENDING),
    }

    def __init__(
        self, context: Context, domain: object, handle: int, queues: Queues, signals_all: bool
    ) -> None:
        super().__init__(context, domain, handle, queues, signals_all)
        self._paths: dict[tuple[AddressVector, int], Path] = {}
        self._senders: dict[SendQueue, _Sender] = {}
        self._unsent: deque[tuple[Work, Path | None, int]] = deque()  # with when each may go
        self._turn: _Sender | None = None  # of the sender that has the first of those
        self._next_at = 0
        self.device.demux.queue_pairs[self.number] = self

    def receive(self, packet: Packet, now: int) -> None:
        is_ready = State.RTR <= self.state < State.ERROR
        if packet.opcode not in (frames.DATAGRAM, frames.DATAGRAM_WITH_IMM) or not is_ready:
            return
        work, data = packet.frame.work, packet.frame.data
        if work.qkey != self.attributes[Attribute.QKEY]:
            self.device.counters["qkey_violations"] += 1
            return
        if packet.ecn == CONGESTION_EXPERIENCED:
            self.device.wiring.approximations[_NO_CONTROL] = None
        if not (receive := self.queues.receive.take()):
            self.device.counters["out_of_buffer"] += 1
            return
        key, length = packet.flow_key, abi.GRH_BYTES + len(data)
        ends = work.source_address, int(self.device.address)
        ip = codec.ip_header(*ends, key.dscp << 2 | packet.ecn, packet.size - ETHERNET_HEADER)
        try:
            spans = self.buffers(receive)
            if memory.size_of(spans) < length:
                raise Failed(Status.LOC_LEN_ERR)
            whole = bytearray(ip.rjust(abi.GRH_BYTES, b"\0")) + data
            self.context.write(spans, 0, whole, Status.LOC_PROT_ERR)
        except Failed as failure:
            self.fail_receive(receive, failure.status)
            self.fail()
            return
        if key.flow >= 0:
            tally = self.device.wiring.tallies[key.flow][self.device.nic.name]
            tally.received, tally.last_ps = tally.received + len(data), max(tally.last_ps, now)
        flags = abi.WC_GRH | abi.WC_WITH_IMM * work.has_immediate
        details = work.immediate, self.number, work.source_qp, flags
        completion = Completion(receive.wr_id, Status.SUCCESS, abi.WC_RECV, length, *details)
        self.queues.receive_completions.add(completion, bool(work.flags & abi.SOLICITED))

    def ready_at(self, sender: "_Sender") -> int:
        return max(self._unsent[0][2], self._next_at) if sender is self._turn else NEVER

    def send(self, route: Route, now: int) -> Packet | None:
        """Makes the next datagram, which completes as it leaves."""
        work, path, _ = self._unsent.popleft()
        assert path
        try:
            data = work.inline
            if data is None:
                spans = work.spans or self.locate(work)
                data = self.context.read(spans, 0, work.length, Status.LOC_PROT_ERR)
        except Failed as failure:
            self._fail_send(failure.status)
            return None
        work.first = self.attributes[Attribute.SQ_PSN] & PSN_MASK
        self.attributes[Attribute.SQ_PSN] = (work.first + 1) & PSN_MASK
        packet = datagram(route, work, data)
        self.device.counters["sent_pkts"] += 1
        path.tally.first_ps = min(path.tally.first_ps, now)
        path.tally.count_message(self.number, now)
        self._next_at = now + self.device.nic.settings.model.message_interval_ps
        self._turn = None
        self.complete(Status.SUCCESS)
        self._pass_turn()
        return packet

    def _submit(self, work: Work) -> None:
        vector, path = self.context.address_handles.get(work.address_handle), None
        if not vector or work.opcode not in (abi.SEND, abi.SEND_WITH_IMM):
            work.status = Status.LOC_QP_OP_ERR
        elif work.length > self.device.mtu:
            work.status = Status.LOC_LEN_ERR
        elif not (path := self._paths.get((vector, work.remote_qp))):
            path = Path(self.device, self.context.process, vector, self.number, work.remote_qp)
            self._paths[vector, work.remote_qp] = path
        if work.qkey & _OWN_QKEY:
            work.qkey = self.attributes[Attribute.QKEY]
        work.source_qp, work.source_address = self.number, int(self.device.address)
        at = self.device.wiring.network.clock.now + self.device.nic.settings.model.doorbell_ps
        if self.state == State.RTS:
            self._unsent.append((work, path, at))
            if len(self._unsent) == 1:
                self._pass_turn()

    def _pass_turn(self) -> None:
        """Datagrams leave in order, each from the send queue of its own priority."""
        if not self._unsent:
            return
        work, path, _ = self._unsent[0]
        if work.status or not path:
            self._fail_send(work.status)
            return
        route = path.route()
        if route.queue not in self._senders:
            self._senders[route.queue] = _Sender(route, self)
        self._turn = self._senders[route.queue]
        self._turn.route = route
        self._turn.wake()
        route.attend()

    def _fail_send(self, status: Status) -> None:
        """Stops the send queue alone, until the program moves it back to RTS."""
        self._unsent.clear()
        self.state, self._turn = State.SQE, None
        self.complete(status)
        self.flush()

    def _enter(self, state: State) -> None:
        if state in (State.RESET, State.ERROR):
            self._unsent.clear()
            self._turn = None
        super()._enter(state)


_NO_CONTROL = "nic.congestion_control: It does not govern datagrams, and some were marked."


class _Sender(Endpoint):
    """A datagram queue pair's place in one of its NIC's send queues."""

    def __init__(self, route: Route, queue_pair: Datagram) -> None:
        super().__init__(route.queue)
        self.route, self._queue_pair = route, queue_pair

    def ready_at(self) -> int:
        return self._queue_pair.ready_at(self)

    def next_packet(self, now: int) -> Packet | None:
        return self._queue_pair.send(self.route, now) if self.ready_at() <= now else None


def datagram(route: Route, work: Work, data: bytearray) -> Packet:
    opcode = frames.DATAGRAM_WITH_IMM if work.has_immediate else frames.DATAGRAM
    packet = route.nic.packets.make(route.key, opcode, work.first)
    packet.load(len(data))
    packet.frame = Piece(work, 0, data)
    return packet

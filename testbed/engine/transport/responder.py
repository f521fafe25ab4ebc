"""The receiving half of a reliable connection: ordering, ACKs, NAKs and CNPs."""

from collections import Counter, deque

from testbed.engine.endpoint import NEVER, Endpoint
from testbed.engine.packet import Packet
from testbed.engine.transport.connection import Connection
from testbed.model import opcodes
from testbed.model.qos import NicSettings
from testbed.model.wire import CONGESTION_EXPERIENCED

_ENDS_A_MESSAGE = (opcodes.SEND.last, opcodes.SEND.only, opcodes.WRITE.last, opcodes.WRITE.only)


class Outbox(Endpoint):
    """Sends ready-made packets as soon as it may."""

    def __init__(self, dscp: int) -> None:
        super().__init__(dscp)
        self._waiting: deque[tuple[int, Packet]] = deque()

    def post(self, packet: Packet, now: int) -> None:
        self._waiting.append((now, packet))
        self.wake()

    def ready_at(self) -> int:
        return self._waiting[0][0] if self._waiting else NEVER

    def next_packet(self, now: int) -> Packet | None:
        return self._waiting.popleft()[1] if self._waiting else None


class Responder(Outbox):
    def __init__(
        self, connection: Connection, nic: NicSettings, cnps: Outbox, counters: Counter[str]
    ) -> None:
        super().__init__(connection.dscp)
        self.bytes_delivered = 0
        self._connection, self._cnps, self._counters = connection, cnps, counters
        self._interval = nic.cnp_interval_ps
        self._expected = connection.first_psn
        self._messages = 0
        self._gap_reported = False
        self._next_cnp_at = 0

    def receive(self, packet: Packet, now: int) -> None:
        if packet.ecn == CONGESTION_EXPERIENCED:
            self._notify(now)
        ahead = opcodes.psn_distance(packet.psn, self._expected)
        if ahead > 0:
            self._counters["out_of_sequence"] += 1
            if not self._gap_reported:
                self._gap_reported = True
                self._answer(opcodes.SEQUENCE_NAK, self._expected, now)
            return
        if ahead < 0:
            self._counters["duplicate_request"] += 1
        else:
            self._gap_reported = False
            self._expected = (self._expected + 1) & opcodes.PSN_MASK
            self.bytes_delivered += packet.payload
            self._messages += packet.opcode in _ENDS_A_MESSAGE
        if packet.ack_request:
            self._answer(opcodes.ACK_SYNDROME, (self._expected - 1) & opcodes.PSN_MASK, now)

    def _answer(self, syndrome: int, psn: int, now: int) -> None:
        packet = self._reply(self.dscp, opcodes.ACKNOWLEDGE, psn)
        packet.syndrome, packet.msn = syndrome, self._messages & opcodes.PSN_MASK
        self.post(packet, now)

    def _notify(self, now: int) -> None:
        self._counters["np_ecn_marked_roce_packets"] += 1
        if self._interval is not None and now >= self._next_cnp_at:
            self._next_cnp_at = now + self._interval
            self._counters["np_cnp_sent"] += 1
            self._cnps.post(self._reply(self._cnps.dscp, opcodes.CNP, 0), now)

    def _reply(self, dscp: int, opcode: int, psn: int) -> Packet:
        ends = self._connection
        return Packet(ends.dst, ends.src, ends.source_port, dscp, opcode, ends.requester_qp, psn)

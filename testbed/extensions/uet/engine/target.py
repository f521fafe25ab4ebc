"""The target of a UET connection: placement, selective ACKs, and NACKs for trimmed packets."""

from testbed.core.units import NEVER
from testbed.core.wire import CONGESTION_EXPERIENCED
from testbed.engine.nic import Nic
from testbed.engine.packet import Packet, Receiver
from testbed.engine.transport.connection import Connection
from testbed.extensions.uet.engine.arrivals import Arrivals
from testbed.extensions.uet.engine.rccc import CreditRequest
from testbed.extensions.uet.model import (
    ACK,
    ACK_FRAME,
    CONTROL,
    NACK,
    OUT_OF_ORDER,
    SACK_BITS,
    SHORTEST_FRAME,
)


class Target(Receiver):
    """Reliable unordered delivery: each packet is placed as it comes."""

    def __init__(self, nic: Nic, connection: Connection, claim: CreditRequest | None) -> None:
        self._nic, self._connection, self._claim = nic, connection, claim
        self._queue = nic.queue_for(connection.answers.dscp)
        self._ack_every = nic.plan.settings.ack_every
        self._arrivals = Arrivals()
        self._unreported = self._lowest = self._highest = 0  # how many, and their range
        self._asked = -1  # the highest that asked for an ACK, until all before it have come

    def receive(self, packet: Packet, now: int) -> None:
        if self._claim is not None:
            self._claim.raise_to(packet.cc_state)
            if packet.opcode == CONTROL:
                self._queue.post(self._claim.statement(self._nic), now)
                return
        number = packet.psn
        if self._arrivals.has(number):
            self._nic.counters.duplicate_request += 1
            self._note(packet, now)
            self._acknowledge(packet, now)
        elif packet.syndrome:
            self._hear_trimmed(packet, now)
            if packet.ack_request and self._unreported:
                self._acknowledge(packet, now)
        else:
            self._accept(packet, now)

    def _hear_trimmed(self, packet: Packet, now: int) -> None:
        self._refuse(packet, packet.psn, packet.syndrome, now)

    def _accept(self, packet: Packet, now: int) -> None:
        number, is_first = packet.psn, not self._arrivals.beyond
        self._note(packet, now)
        self._connection.deliver(packet)
        self._arrivals.add(number)
        expected = self._arrivals.expected
        self._connection.reach(expected)
        # A sender that waits for credit sends nothing more that would bring these an ACK.
        is_late = number < self._asked and (self._claim is not None or expected > self._asked)
        if packet.ack_request:
            self._asked = max(self._asked, number)
        if expected > self._asked:
            self._asked = -1
        is_urgent = packet.ack_request or packet.ecn == CONGESTION_EXPERIENCED
        if is_first or is_late or is_urgent or self._unreported >= self._ack_every:
            self._acknowledge(packet, now)

    def _note(self, packet: Packet, now: int) -> None:
        """One ACK must be able to cover all that is unreported."""
        number = packet.psn
        if self._unreported and max(self._highest, number) - min(self._lowest, number) >= SACK_BITS:
            self._acknowledge(packet, now)
        self._lowest = min(self._lowest, number) if self._unreported else number
        self._highest = max(self._highest, number) if self._unreported else number
        self._unreported += 1

    def _acknowledge(self, to: Packet, now: int) -> None:
        ack = self._answer(to, ACK, to.psn, ACK_FRAME)
        first, last = max(self._arrivals.expected, self._highest - SACK_BITS + 1), self._highest
        ack.sack_offset = first - ack.msn
        ack.sack_bitmap = self._arrivals.bitmap(first, last) if first <= last else 0
        ack.cc_state = (
            self._connection.bytes_delivered if self._claim is None else self._claim.granted
        )
        self._unreported = 0
        self._queue.post(ack, now)

    def _refuse(self, to: Packet, number: int, code: int, now: int) -> None:
        nack = self._answer(to, NACK, number, SHORTEST_FRAME)
        nack.syndrome = code
        self._queue.post(nack, now)

    def _answer(self, to: Packet, opcode: int, number: int, size: int) -> Packet:
        answer = self._nic.packets.make(self._connection.answers, opcode, number)
        answer.size, answer.msn = size, self._arrivals.expected
        answer.entropy, answer.again = to.entropy, to.again
        answer.becn = to.ecn == CONGESTION_EXPERIENCED
        return answer


class OrderedTarget(Target):
    """Reliable ordered delivery: it discards what comes early, and reports each gap once."""

    def __init__(self, nic: Nic, connection: Connection, claim: CreditRequest | None) -> None:
        super().__init__(nic, connection, claim)
        self._reported = NEVER

    def _hear_trimmed(self, packet: Packet, now: int) -> None:
        if packet.psn <= self._reported:
            self._reported = packet.psn
            Target._hear_trimmed(self, packet, now)

    def _accept(self, packet: Packet, now: int) -> None:
        expected = self._arrivals.expected
        if packet.psn == expected:
            if self._reported <= packet.psn:
                self._reported = NEVER
            elif self._reported == packet.psn + 1:  # The one that asks for an ACK may be trimmed.
                packet.ack_request = True
            Target._accept(self, packet, now)
            return
        self._nic.counters.out_of_sequence += 1
        if self._reported > expected:
            self._reported = expected
            self._refuse(packet, expected, OUT_OF_ORDER, now)

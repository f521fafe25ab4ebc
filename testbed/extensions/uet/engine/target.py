"""The target of a UET connection: placement, selective ACKs, and NACKs for trimmed packets."""

from testbed.core.units import NEVER
from testbed.core.wire import CONGESTION_EXPERIENCED
from testbed.engine.nic import Nic
from testbed.engine.packet import Packet, Receiver
from testbed.engine.transport.connection import Connection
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

_ONE = _LONG_ONE = 1  # as a C integer, and as one of any length
_ALL_BITS = 0xFFFF_FFFF_FFFF_FFFF


class Target(Receiver):
    """Reliable unordered delivery: each packet is placed as it comes."""

    def __init__(self, nic: Nic, connection: Connection, claim: CreditRequest | None) -> None:
        self._nic, self._connection, self._claim = nic, connection, claim
        self._queue = nic.queue_for(connection.answers.dscp)
        self._ack_every = nic.plan.settings.ack_every
        self._expected = self._beyond = 0  # the first that is missing, and one past the highest
        # A bit for each packet from `_expected` on that has come. The first 64 fit a C integer.
        self._near = self._far = 0
        self._unreported = self._lowest = self._highest = 0  # how many, and their range
        self._asked = -1  # the highest that asked for an ACK, until all before it have come

    def receive(self, packet: Packet, now: int) -> None:
        if self._claim is not None:
            self._claim.raise_to(packet.cc_state)
            if packet.opcode == CONTROL:
                self._queue.post(self._claim.statement(self._nic), now)
                return
        number = packet.psn
        if self._has(number):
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
        number, is_first = packet.psn, not self._beyond
        self._note(packet, now)
        self._connection.deliver(packet)
        self._mark(number)
        self._connection.reach(self._expected)
        # A sender that waits for credit sends nothing more that would bring these an ACK.
        is_late = number < self._asked and (self._claim is not None or self._expected > self._asked)
        if packet.ack_request:
            self._asked = max(self._asked, number)
        if self._expected > self._asked:
            self._asked = -1
        is_urgent = packet.ack_request or packet.ecn == CONGESTION_EXPERIENCED
        if is_first or is_late or is_urgent or self._unreported >= self._ack_every:
            self._acknowledge(packet, now)

    def _has(self, number: int) -> bool:
        if number < self._expected or number >= self._beyond:
            return number < self._expected
        return self._arrived_from(number) & 1 != 0

    def _arrived_from(self, number: int) -> int:
        """Returns a bit for this packet, and for each of the 63 after it."""
        if self._beyond - self._expected <= SACK_BITS:
            return self._near >> number - self._expected
        return (self._far << SACK_BITS | self._near) >> number - self._expected & _ALL_BITS

    def _mark(self, number: int) -> None:
        self._beyond = max(self._beyond, number + 1)
        if number - self._expected < SACK_BITS:
            self._near |= _ONE << number - self._expected
        else:
            self._far |= _LONG_ONE << number - self._expected - SACK_BITS
        while self._near & 1:
            self._near >>= 1
            if self._beyond - self._expected > SACK_BITS:
                self._near |= (self._far & 1) << SACK_BITS - 1
                self._far >>= 1
            self._expected += 1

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
        first, bitmap = max(self._expected, self._highest - SACK_BITS + 1), 0
        if first <= self._highest:
            bitmap = self._arrived_from(first) & _ALL_BITS >> SACK_BITS - 1 - (self._highest - first)
        ack.sack_offset, ack.sack_bitmap = first - ack.msn, bitmap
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
        answer.size, answer.msn = size, self._expected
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
        if packet.psn == self._expected:
            if self._reported <= packet.psn:
                self._reported = NEVER
            elif self._reported == packet.psn + 1:  # The one that asks for an ACK may be trimmed.
                packet.ack_request = True
            Target._accept(self, packet, now)
            return
        self._nic.counters.out_of_sequence += 1
        if self._reported > self._expected:
            self._reported = self._expected
            self._refuse(packet, self._expected, OUT_OF_ORDER, now)

"""Selective repeat, after IRN (Mittal et al., SIGCOMM 2018).

While there is a gap, every arrival brings a NAK. Its PSN is the first that is missing, and its
MSN field holds the PSN that has just come. A path keeps its order, so whatever was sent before
that packet and is still unanswered has been lost, also if it was itself a repair.
"""

from collections import deque

from testbed.core.opcodes import ACK_SYNDROME, SEQUENCE_NAK
from testbed.core.units import NEVER
from testbed.engine.cc.base import RateControl
from testbed.engine.nic import Nic
from testbed.engine.packet import Packet
from testbed.engine.transport.connection import Connection
from testbed.engine.transport.go_back_n import Requester, Responder
from testbed.engine.transport.notifier import Notifier


class SelectiveRequester(Requester):
    def __init__(self, nic: Nic, connection: Connection, control: RateControl) -> None:
        super().__init__(nic, connection, control)
        self._unanswered: deque[int] = deque()  # in the order in which they were last sent
        self._lost: deque[int] = deque()

    def _take_number(self) -> int:
        number = self._lost.popleft() if self._lost else Requester._take_number(self)
        self._unanswered.append(number)
        return number

    def _has_more(self) -> bool:
        return len(self._lost) > 0 or Requester._has_more(self)

    def _in_flight(self) -> int:
        return len(self._unanswered)

    def _acknowledge(self, count: int, now: int) -> None:
        if self._lost:
            self._lost = deque([number for number in self._lost if number >= count])
        Requester._acknowledge(self, count, now)

    def _hear_ack(self, ack: Packet, acked_before: int, now: int) -> None:
        while self._unanswered and self._unanswered[0] < self._acked:
            self._unanswered.popleft()
        Requester._hear_ack(self, ack, acked_before, now)

    def _hear_nak(self, nak: Packet, acked_before: int, now: int) -> None:
        arrived, known = self._connection.number(nak.msn, self._acked), len(self._lost)
        self._retries = None
        if arrived in self._unanswered:
            number = self._unanswered.popleft()
            while number != arrived:
                if number >= self._acked:
                    self._lost.append(number)
                number = self._unanswered.popleft()
        if not self._unanswered:
            self._timeout_at = NEVER
        self._report(nak, arrived, acked_before, now)
        if len(self._lost) > known:
            self.nic.counters.packet_seq_err += 1
            if not known:
                self._delay_repair(now)
            self.control.on_loss(now)
        self._ensure_progress()

    def _start_over(self) -> None:
        self._lost.extend([number for number in self._unanswered if number >= self._acked])
        self._unanswered.clear()
        self._timeout_at = NEVER
        self._asked = None
        self._ensure_progress()

    def _ensure_progress(self) -> None:
        if not self._unanswered and not self._lost and self._acked < self._next:
            self._lost.append(self._acked)


class SelectiveResponder(Responder):
    """Places each packet as it comes, and reports the gaps."""

    def __init__(self, nic: Nic, connection: Connection, notifier: Notifier) -> None:
        super().__init__(nic, connection, notifier)
        self._early: set[int] = set()

    def _sequence(self, packet: Packet, number: int, now: int) -> None:
        had_gap = len(self._early) > 0
        if number < self._expected or number in self._early:
            self._nic.counters.duplicate_request += 1
        elif number > self._expected:
            self._nic.counters.out_of_sequence += 1
            self._early.add(number)
            self._place(packet)
        else:
            self._place(packet)
            self._expected += 1
            while self._expected in self._early:
                self._early.remove(self._expected)
                self._expected += 1
        if self._early:
            self._answer(packet, SEQUENCE_NAK, self._expected, packet.psn, now)
        elif had_gap or packet.ack_request:
            self._answer(packet, ACK_SYNDROME, self._expected - 1, self._messages, now)

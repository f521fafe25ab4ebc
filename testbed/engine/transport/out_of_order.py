"""WRITEs that may arrive in any order, within a window.

Every packet is a WRITE Only with its own address, as under ConnectX's adaptive routing, so it is
placed as it comes. A packet counts as lost once three quarters of a window have overtaken it. The
NAK's PSN is then the first that is missing, and its MSN field holds the one to send again.
"""

from collections import deque

from testbed.core.opcodes import ACK_SYNDROME, SEQUENCE_NAK, WRITE
from testbed.core.units import NEVER
from testbed.core.wire import RETH
from testbed.engine.cc.base import RateControl
from testbed.engine.nic import Nic
from testbed.engine.packet import Packet
from testbed.engine.transport.connection import Connection
from testbed.engine.transport.go_back_n import Requester, Responder
from testbed.engine.transport.notifier import Notifier

_WRITE_FIRST, _WRITE_ONLY = WRITE.first, WRITE.only


class OutOfOrderRequester(Requester):
    """Sends WRITEs that may be reordered. After a timeout it goes back, knowing no better."""

    def __init__(self, nic: Nic, connection: Connection, control: RateControl) -> None:
        super().__init__(nic, connection, control)
        self._window = connection.settings.reorder_window
        self._lost: deque[int] = deque()

    def receive(self, packet: Packet, now: int) -> None:
        # Also a NAK that a later ACK has overtaken names a packet to send.
        if packet.syndrome == SEQUENCE_NAK and self._connection.finished_at == NEVER:
            number = self._connection.number(packet.msn, self._acked)
            if self._acked <= number < self._next:
                self.nic.counters.packet_seq_err += 1
                if not self._lost:
                    self._delay_repair(now)
                self._lost.append(number)
                self.control.on_loss(now)
                self.wake()
        Requester.receive(self, packet, now)

    def _hear_nak(self, nak: Packet, acked_before: int, now: int) -> None:
        self._report(nak, self._acked - 1, acked_before, now)

    def _acknowledge(self, count: int, now: int) -> None:
        if self._lost:
            self._lost = deque([number for number in self._lost if number >= count])
        Requester._acknowledge(self, count, now)

    def _take_number(self) -> int:
        return self._lost.popleft() if self._lost else Requester._take_number(self)

    def _has_more(self) -> bool:
        if self._lost:
            return True
        return self._next - self._acked < self._window and Requester._has_more(self)

    def _window_is_full(self) -> bool:
        return not self._lost and Requester._window_is_full(self)

    def _start_over(self) -> None:
        self._lost.clear()
        Requester._start_over(self)

    def _address(self, packet: Packet, number: int) -> None:
        if packet.opcode != _WRITE_FIRST and packet.opcode != _WRITE_ONLY:
            packet.size += RETH
        packet.opcode, packet.message_length = _WRITE_ONLY, packet.payload
        packet.virtual_address = self._connection.offset(number)


class OutOfOrderResponder(Responder):
    def __init__(self, nic: Nic, connection: Connection, notifier: Notifier) -> None:
        super().__init__(nic, connection, notifier)
        self._tolerance = max(3 * connection.settings.reorder_window // 4, 1)
        self._early: dict[int, bool] = {}  # whether each asked for an ACK
        self._judged = 0  # Every gap below this has been reported.

    def _sequence(self, packet: Packet, number: int, now: int) -> None:
        asked = packet.ack_request
        if number < self._expected or number in self._early:
            self._nic.counters.duplicate_request += 1
        elif number > self._expected:
            self._place(packet)
            self._early[number] = asked
            self._report_gaps(packet, number - self._tolerance + 1, now)
            return
        else:
            self._place(packet)
            self._expected += 1
            while self._expected in self._early:
                asked |= self._early.pop(self._expected)
                self._expected += 1
        if asked:
            self._answer(packet, ACK_SYNDROME, self._expected - 1, self._messages, now)

    def _report_gaps(self, packet: Packet, below: int, now: int) -> None:
        for number in range(max(self._judged, self._expected), below):
            if number not in self._early:
                self._nic.counters.out_of_sequence += 1
                missing = self._connection.psn(number)
                self._answer(packet, SEQUENCE_NAK, self._expected, missing, now)
        self._judged = max(self._judged, below)

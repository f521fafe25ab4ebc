"""The initiator of a UET connection: what to send next, and what its answers mean.

A packet's `psn` is its number from 0. In an answer `msn` counts the packets that have all arrived,
and `syndrome` is the NACK's code or the control packet's type.
"""

from testbed.core.units import NEVER, SECOND
from testbed.core.wire import FRAME_OVERHEAD, TRIMMED_AT_LAST_HOP
from testbed.engine.cc.base import RateControl
from testbed.engine.nic import Nic
from testbed.engine.packet import Packet
from testbed.engine.transport.connection import Connection
from testbed.engine.transport.paced import Paced
from testbed.extensions.uet.engine.entropy import Entropy
from testbed.extensions.uet.engine.nscc import Nscc
from testbed.extensions.uet.engine.scoreboard import Scoreboard
from testbed.extensions.uet.model import (
    ACK,
    MOST_OUTSTANDING,
    NACK,
    OUT_OF_ORDER,
    REQUEST_HEADERS,
    ROD,
    RUD,
)


class Sender(Paced):
    """Sends and retransmits a connection's packets. A subclass adds the congestion control."""

    def __init__(self, nic: Nic, connection: Connection, entropy: Entropy, ordered: bool) -> None:
        uncontrolled = RateControl(nic.plan.port.rate_bps)
        super().__init__(nic, connection.data.dscp, uncontrolled, connection.settings.cap_bps)
        self._connection, self._scoreboard, self._entropy = connection, Scoreboard(), entropy
        self._ordered, self._timeout_ps = ordered, connection.settings.timeout_ps
        self._opcode, self._headers = ROD if ordered else RUD, REQUEST_HEADERS
        self._retries, self._timeouts = nic.plan.settings.retries, 0  # in a row
        # Under `auto` the timeout follows the queues that it meets, whatever they could hold.
        self._least_timeout_ps = (
            0 if nic.plan.settings.timeout_ps else connection.settings.timeout_ps
        )
        self._end, self._stop_at = connection.packets, connection.settings.stop_ps
        self._idle_until = self._asked_at = connection.start_ps
        self._check_at = NEVER  # No packet times out before this.
        self._is_open = False  # The target has answered.

    def ready_at(self) -> int:
        if self._connection.finished_at != NEVER:
            return NEVER
        return min(self._send_at(), self._check_at, self._stop_at)

    def next_packet(self, now: int) -> Packet | None:
        if now >= self._check_at and self._connection.finished_at == NEVER:
            self._check(now)
        if now >= self._stop_at and self._connection.finished_at == NEVER:
            # One more packet asks for the last ACK.
            self._stop_at, self._end = NEVER, min(self._end, self._scoreboard.sent + 1)
            if self._scoreboard.acked == self._scoreboard.sent:
                self._finish(now)
        if self._connection.finished_at != NEVER or now < self._send_at():
            return None
        return self._send(now)

    def receive(self, packet: Packet, now: int) -> None:
        if self._connection.finished_at != NEVER:
            return
        self._is_open, self._timeouts = True, 0
        if packet.opcode == ACK:
            self._hear_ack(packet, now)
        elif packet.opcode == NACK:
            self._hear_nack(packet, now)
        self.wake()

    def _may_send(self) -> bool:
        """As far as congestion control goes."""
        raise NotImplementedError

    def _spend(self, packet: Packet) -> bool:
        """Accounts for a packet not yet in the scoreboard. Says whether it must wait next."""
        raise NotImplementedError

    def _acked(self, size: int, rtt_ps: int, marked: bool, now: int) -> None:
        pass

    def _lost(self, size: int, trimmed: bool, now: int) -> None:
        pass

    def _backlog(self) -> int:
        """In packets."""
        scoreboard = self._scoreboard
        end = min(self._end, self._connection.released, scoreboard.acked + MOST_OUTSTANDING)
        return scoreboard.lost + max(end - scoreboard.sent, 0)

    def _send_at(self) -> int:
        if self._backlog() and self._may_send():
            return max(self._idle_until, self.allowed_at())
        return NEVER

    def _send(self, now: int) -> Packet | None:
        connection, scoreboard = self._connection, self._scoreboard
        again = scoreboard.lost > 0
        number = scoreboard.take_number()
        packet = connection.data_packet(self.nic.packets, number)
        last = connection.ends_message(packet)
        packet.opcode, packet.psn, packet.msn = self._opcode, number, scoreboard.acked
        packet.size = self._headers + packet.payload
        packet.entropy = self._entropy.pick(now)
        packet.again, packet.opens = again, not self._is_open
        then_waits = self._spend(packet)
        # A slow sender must not leave a packet unanswered for as long as its timeout.
        is_slow = now - self._asked_at > self._timeout_ps >> 2
        packet.ack_request = then_waits or again or last or is_slow or not self._backlog()
        if packet.ack_request:
            self._asked_at = now
        scoreboard.record(number, packet.size, packet.ack_request, now)
        connection.retransmitted += again
        self._check_at = min(self._check_at, now + self._patience_ps())
        self.count_sent(packet, now)
        if last and connection.settings.gap_ps and not again:
            sending = int((packet.size + FRAME_OVERHEAD) * 8 / self.control.line_rate_bps * SECOND)
            self._idle_until = now + sending + connection.settings.gap_ps
        return packet

    def _hear_ack(self, ack: Packet, now: int) -> None:
        scoreboard, rtt_ps = self._scoreboard, 0
        if scoreboard.is_flying(ack.psn) and scoreboard.copies(ack.psn) == 1 + ack.again:
            rtt_ps = now - scoreboard.sent_at(ack.psn)
            if self._least_timeout_ps:
                self._timeout_ps = max(self._least_timeout_ps, 2 * rtt_ps)
        size = scoreboard.confirm(ack.msn, ack.msn + ack.sack_offset, ack.sack_bitmap)
        if not ack.becn:
            self._entropy.confirm(ack.entropy)
        self._acked(size, rtt_ps, ack.becn, now)
        if scoreboard.acked == self._end:
            self._finish(now)

    def _hear_nack(self, nack: Packet, now: int) -> None:
        if nack.syndrome == TRIMMED_AT_LAST_HOP and not nack.becn:  # No other path avoids that.
            self._entropy.confirm(nack.entropy)
        self.nic.counters.packet_seq_err += 1
        self._give_up(nack.psn, nack.syndrome != OUT_OF_ORDER, now)

    def _give_up(self, number: int, trimmed: bool, now: int) -> None:
        """In order, the target also discards all that follows."""
        size = self._scoreboard.lose(number)
        if size:
            self._lost(size, trimmed, now)
        if self._ordered and number >= self._scoreboard.acked:
            for later in range(number + 1, self._scoreboard.sent):
                self._scoreboard.lose(later)

    def _patience_ps(self) -> int:
        return min(self._timeout_ps, NEVER >> 10) << self._timeouts

    def _check(self, now: int) -> None:
        scoreboard = self._scoreboard
        if scoreboard.oldest_sent_at() <= now - self._patience_ps():
            # Those sent just after it would each make a timeout of their own.
            before = now - (self._timeout_ps >> 1)
            for number in range(scoreboard.acked, scoreboard.sent):
                if scoreboard.is_flying(number) and scoreboard.sent_at(number) <= before:
                    self._give_up(number, False, now)
            self._entropy.timed_out(now)
            self._time_out(now)
        oldest = scoreboard.oldest_sent_at()
        self._check_at = NEVER if oldest == NEVER else oldest + self._patience_ps()

    def _time_out(self, now: int) -> None:
        self.nic.counters.local_ack_timeout_err += 1
        self._timeouts += 1
        if self._timeouts > self._retries:
            self._connection.failed = True
            self._finish(now)

    def _finish(self, now: int) -> None:
        self._connection.finish(now, self._scoreboard.acked == self._connection.packets)


class WindowSender(Sender):
    def __init__(
        self, nic: Nic, connection: Connection, entropy: Entropy, ordered: bool, nscc: Nscc
    ) -> None:
        super().__init__(nic, connection, entropy, ordered)
        self._nscc, self._frame = nscc, REQUEST_HEADERS + connection.settings.payload

    def _may_send(self) -> bool:
        # A full window lets one more packet go if no ACK is due, or none would ever come.
        return (
            self._scoreboard.in_flight + self._frame <= self._nscc.window
            or not self._scoreboard.asking
        )

    def _spend(self, packet: Packet) -> bool:
        return self._scoreboard.in_flight + packet.size + self._frame > self._nscc.window

    def _acked(self, size: int, rtt_ps: int, marked: bool, now: int) -> None:
        self._nscc.on_ack(now, size, rtt_ps, marked, self._scoreboard.in_flight)

    def _lost(self, size: int, trimmed: bool, now: int) -> None:
        if trimmed:
            self._nscc.on_trim(now, size, self._scoreboard.in_flight)
        else:
            self._nscc.on_loss(size)

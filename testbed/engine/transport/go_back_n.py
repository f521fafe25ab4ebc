"""The two ends of WRITEs and SENDs: segmentation, windows, ACKs, timeouts and go-back-N."""

from collections import deque

from testbed.core.flows import LONGEST_NIC_TIMEOUT_PS
from testbed.core.opcodes import (
    ACK_SYNDROME,
    ACKNOWLEDGE,
    CNP,
    MAX_OUTSTANDING,
    PSN_MASK,
    SEQUENCE_NAK,
)
from testbed.core.qos import NicSettings
from testbed.core.units import NEVER, SECOND
from testbed.core.wire import CONGESTION_EXPERIENCED, TELEMETRY
from testbed.engine.cc.base import RateControl
from testbed.engine.nic import Nic
from testbed.engine.packet import Packet, Receiver
from testbed.engine.transport.connection import Connection
from testbed.engine.transport.notifier import Notifier
from testbed.engine.transport.paced import Paced


class Retries:
    """Counts timeouts in a row. Under `nic.timeout: auto` they double, or follow the model's."""

    def __init__(self, nic: NicSettings, first_ps: int) -> None:
        self.timeout_ps = self._first_ps = first_ps
        self._longest_ps = first_ps if nic.timeout_ps else max(first_ps, LONGEST_NIC_TIMEOUT_PS)
        self._left = self._allowed = nic.retries
        self._series = () if nic.timeout_ps else nic.model.timeouts_ps
        self._in_a_row = 0

    def note_progress(self) -> None:
        self.timeout_ps, self._left, self._in_a_row = self._first_ps, self._allowed, 0

    def note_duplicate(self) -> None:
        """Takes an answer with no news as proof that the peer is there, behind a long queue."""
        self._left = self._allowed

    def spend(self) -> bool:
        """Counts a timeout, and returns whether the queue pair survives it."""
        self._in_a_row += 1
        if self._series:
            step = min(self._in_a_row, len(self._series) - 1)
            self.timeout_ps = self._series[step] + max(self._first_ps - self._series[0], 0)
        else:
            self.timeout_ps = min(2 * self.timeout_ps, self._longest_ps)
        self._left -= 1
        return self._left >= 0


class Requester(Paced):
    """Sends a connection's packets, and goes back to the first that is missing."""

    def __init__(self, nic: Nic, connection: Connection, control: RateControl) -> None:
        super().__init__(nic, connection.data.dscp, control, connection.settings.cap_bps)
        self._connection = connection
        self._retries: Retries | None = None  # from a timeout until the next progress
        self._end = connection.packets  # lowered by `stop`
        self._next = self._sent = self._acked = 0
        self._awaited = 0  # an ACK has been asked for up to here
        self._timeout_at, self._stop_at = NEVER, connection.settings.stop_ps
        self._idle_until = self._message_at = connection.start_ps
        self._asked: deque[tuple[int, int]] | None = None  # numbers and times, to time ACKs by
        self._rtt_ps = 0
        self._ran_dry = True  # It has sent all that was released, so more has yet to be posted.

    def ready_at(self) -> int:
        if self._connection.finished_at != NEVER:
            return NEVER
        return min(self._send_at(), self._timeout_at, self._stop_at, self.control.timer_at)

    def next_packet(self, now: int) -> Packet | None:
        if now >= self.control.timer_at:
            self.control.advance(now)
        if now >= self._timeout_at:
            self._time_out(now)
        if now >= self._stop_at and self._connection.finished_at == NEVER:
            self._stop(now)
        if self._connection.finished_at != NEVER or now < self._send_at():
            return None
        if self._connection.settings.post_ps and self._awaits_post(now):
            return None
        return self._send(self._take_number(), now)

    def receive(self, packet: Packet, now: int) -> None:
        if packet.opcode == CNP:
            self.hear_cnp(now)
            return
        number, before = self._connection.number(packet.psn, self._acked), self._acked
        if self._connection.finished_at != NEVER or not before <= number < self._sent:
            if self._retries is not None:
                self._retries.note_duplicate()
            return
        if packet.syndrome == SEQUENCE_NAK:
            self._acknowledge(number, now)
            self._hear_nak(packet, before, now)
        else:
            self._acknowledge(number + 1, now)
            self._hear_ack(packet, before, now)
        self.wake()

    def _hear_ack(self, ack: Packet, acked_before: int, now: int) -> None:
        self._report(ack, self._acked - 1, acked_before, now)

    def _hear_nak(self, nak: Packet, acked_before: int, now: int) -> None:
        self.nic.counters.packet_seq_err += 1
        self._report(nak, self._acked - 1, acked_before, now)
        self._start_over()
        self._delay_repair(now)
        self.control.on_loss(now)

    def _delay_repair(self, now: int) -> None:
        """Has the queue pair send nothing while its NIC acts on a NAK."""
        if self._connection.settings.repair_ps:
            self._idle_until = max(self._idle_until, now + self._connection.settings.repair_ps)

    def _awaits_post(self, now: int) -> bool:
        """Delays the first message, and any that had to wait for another connection's data."""
        if self._ran_dry and self._next == self._sent < self._connection.released:
            self._ran_dry = False
            self._idle_until = self._message_at = now + self._connection.settings.post_ps
            return True
        return False

    def _take_number(self) -> int:
        self._next += 1
        return self._next - 1

    def _has_more(self) -> bool:
        end = min(self._end, self._connection.released)
        return self._next < end and self._next - self._acked < MAX_OUTSTANDING

    def _in_flight(self) -> int:
        return self._next - self._acked

    def _start_over(self) -> None:
        """Takes all that is not acknowledged for lost."""
        self._next = self._awaited = self._acked
        self._timeout_at = NEVER
        self._asked = None

    def _window_is_full(self) -> bool:
        return self._in_flight() * self._connection.settings.payload >= self.control.window_bytes

    def _send_at(self) -> int:
        # A full window lets one more packet go if no ACK is due, or none would ever come.
        may_block = self.control.window_bytes != NEVER and self._timeout_at != NEVER
        if not self._has_more() or (may_block and self._window_is_full()):
            return NEVER
        return max(self._idle_until, self.allowed_at())

    def _send(self, number: int, now: int) -> Packet:
        connection, settings, count = self._connection, self._connection.settings, number + 1
        packet = connection.data_packet(self.nic.packets, number)
        if self.control.wants_telemetry:
            packet.wants_telemetry = True
            packet.size += TELEMETRY
        connection.retransmitted += number < self._sent
        self._sent = max(self._sent, count)
        last = connection.ends_message(packet)
        self._address(packet, number)
        is_repair = count < self._next
        then_waits = not self._has_more() or self._window_is_full()
        if last or is_repair or then_waits or count % settings.ack_every == 0:
            self._ask_for_ack(packet, number, now)
        self.count_sent(packet, now)
        if last and settings.gap_ps:
            sending = int((packet.size + self._overhead) * 8 / self.control.line_rate_bps * SECOND)
            self._idle_until = now + sending + settings.gap_ps
        if last and settings.message_ps:
            self._message_at = max(self._message_at + settings.message_ps, now)
            self._idle_until = max(self._idle_until, self._message_at)
        if settings.post_ps and count == self._sent:
            self._ran_dry = count == connection.released
        return packet

    def _address(self, packet: Packet, number: int) -> None:
        """In order, only the first packet of a message says where it goes."""

    def _ask_for_ack(self, packet: Packet, number: int, now: int) -> None:
        packet.ack_request = True
        self._awaited = max(self._awaited, number + 1)
        self._timeout_at = min(self._timeout_at, now + self._timeout_ps())
        if self.control.hears_acks and number + 1 == self._next:
            if self._asked is None:
                self._asked = deque()
            self._asked.append((number, now))

    def _timeout_ps(self) -> int:
        if self._retries is None:
            return self._connection.settings.timeout_ps
        return self._retries.timeout_ps

    def _acknowledge(self, count: int, now: int) -> None:
        if count > self._acked:
            self._retries = None
        self._acked = count
        self._next = max(self._next, count)
        self._timeout_at = now + self._timeout_ps() if self._awaited > count else NEVER
        if count == self._end:
            self._finish(now)

    def _report(self, ack: Packet, answered: int, acked_before: int, now: int) -> None:
        """Tells the congestion control. An ACK that cannot be timed repeats the last round trip."""
        while self._asked and self._asked[0][0] <= answered:
            number, sent_at = self._asked.popleft()
            if number == answered or not self._rtt_ps:
                self._rtt_ps = now - sent_at
        if self._rtt_ps:
            acked = self._connection.offset(self._acked) - self._connection.offset(acked_before)
            self.control.on_ack(now, acked, self._rtt_ps, ack.becn, ack.telemetry)

    def _time_out(self, now: int) -> None:
        self.nic.counters.local_ack_timeout_err += 1
        self._start_over()
        self.control.on_loss(now)
        if self._retries is None:
            self._retries = Retries(self.nic.plan.settings, self._connection.settings.timeout_ps)
        if not self._retries.spend():
            self._connection.failed = True
            self._finish(now)

    def _stop(self, now: int) -> None:
        self._stop_at = NEVER
        if self._end > self._sent:
            # One more packet, to ask for the ACK, unless the last one already did.
            self._end = self._sent + (max(self._awaited, self._acked) < self._sent)
        if self._acked == self._end:
            self._finish(now)

    def _finish(self, now: int) -> None:
        self._connection.finish(now, self._acked == self._connection.packets)
        self._timeout_at = NEVER


class Responder(Receiver):
    """Go-back-N: it discards what comes early, and reports each gap once."""

    def __init__(self, nic: Nic, connection: Connection, notifier: Notifier) -> None:
        self._nic, self._connection, self._notifier = nic, connection, notifier
        self._queue = nic.queue_for(connection.answers.dscp)
        self._expected = self._messages = self._answered_at = 0
        self._gap_reported = self._saw_mark = False

    def receive(self, packet: Packet, now: int) -> None:
        if packet.ecn == CONGESTION_EXPERIENCED:
            self._saw_mark = True
            self._notifier.saw_mark(now)
        self._sequence(packet, self._connection.number(packet.psn, self._expected), now)
        self._connection.reach(self._expected)

    def _sequence(self, packet: Packet, number: int, now: int) -> None:
        if number > self._expected:
            self._nic.counters.out_of_sequence += 1
            if not self._gap_reported:
                self._gap_reported = True
                self._answer(packet, SEQUENCE_NAK, self._expected, self._messages, now)
            return
        if number < self._expected:
            self._nic.counters.duplicate_request += 1
        else:
            self._gap_reported = False
            self._expected += 1
            self._place(packet)
        if packet.ack_request:
            self._answer(packet, ACK_SYNDROME, self._expected - 1, self._messages, now)

    def _place(self, packet: Packet) -> None:
        self._connection.deliver(packet)
        self._messages += self._connection.ends_message(packet)

    def _answer(self, to: Packet, syndrome: int, number: int, msn: int, now: int) -> None:
        connection = self._connection
        answer = self._nic.packets.make(connection.answers, ACKNOWLEDGE, connection.psn(number))
        answer.syndrome, answer.msn = syndrome, msn & PSN_MASK
        answer.becn, self._saw_mark = self._saw_mark, False
        if to.wants_telemetry:
            answer.telemetry = to.telemetry
            answer.size += TELEMETRY
        settings = connection.settings
        delay_ps = settings.nak_ps if syndrome == SEQUENCE_NAK else settings.ack_ps
        self._answered_at = max(self._answered_at, now + delay_ps)  # An ACK overtakes no NAK.
        self._queue.post(answer, self._answered_at)

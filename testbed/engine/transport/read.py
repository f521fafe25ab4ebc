"""RDMA READ. The data's receiver asks for it, notices what is missing, and asks again."""

from collections import deque

from testbed.core.opcodes import CNP, MAX_OUTSTANDING, MOST_READS, READ_REQUEST
from testbed.core.units import NEVER, SECOND
from testbed.core.wire import CONGESTION_EXPERIENCED
from testbed.engine.cc.base import RateControl
from testbed.engine.endpoint import Endpoint
from testbed.engine.nic import Nic
from testbed.engine.packet import Packet
from testbed.engine.transport.connection import Connection
from testbed.engine.transport.go_back_n import Retries
from testbed.engine.transport.notifier import Notifier
from testbed.engine.transport.paced import Paced


class _Span:
    """The packets of one READ that are still to come."""

    def __init__(self, first: int, end: int, ready_at: int = 0) -> None:
        self.first, self.end = first, end
        self.ready_at = ready_at  # when the responder can begin to send them


class Reader(Endpoint):
    def __init__(
        self, nic: Nic, connection: Connection, notifier: Notifier, selective: bool
    ) -> None:
        super().__init__(nic.queue_for(connection.answers.dscp))
        self._nic, self._connection, self._notifier = nic, connection, notifier
        self._selective = selective
        self._most_reads = 1 if connection.settings.gap_ps else MOST_READS
        self._awaited: deque[_Span] = deque()  # in the order in which they were asked for
        self._lost: deque[_Span] = deque()
        self._next = self._received = 0
        self._recovering = False
        model = nic.plan.settings.model
        self._nak_ps, self._message_ps = model.read_nak_ps, model.message_interval_ps
        self._idle_until = self._message_at = connection.start_ps + model.post_ps
        self._timeout_at, self._ask_again_at = NEVER, 0
        # The timer runs between responses, so it must allow for the pace that the flow asks for.
        spacing = int(2 * 8 * connection.settings.payload / connection.settings.cap_bps * SECOND)
        self._retries = Retries(nic.plan.settings, connection.settings.timeout_ps + spacing)

    def ready_at(self) -> int:
        if self._connection.finished_at != NEVER:
            return NEVER
        return min(self._ask_at(), self._timeout_at, self._connection.settings.stop_ps)

    def next_packet(self, now: int) -> Packet | None:
        connection = self._connection
        if now >= connection.settings.stop_ps:
            self._finish(connection.settings.stop_ps)
        elif now >= self._timeout_at:
            self._time_out(now)
        if connection.finished_at != NEVER or now < self._ask_at():
            return None
        if self._lost:
            span = self._lost.popleft()
        else:
            span = _Span(
                self._next, min(self._next + connection.settings.per_message, connection.packets)
            )
            self._next = span.end
            if self._message_ps:
                self._message_at = max(self._message_at + self._message_ps, now)
        self._awaited.append(span)
        self._timeout_at = min(self._timeout_at, now + self._retries.timeout_ps)
        request = self._nic.packets.make(
            connection.answers, READ_REQUEST, connection.psn(span.first)
        )
        request.virtual_address = connection.offset(span.first)
        request.message_length = connection.offset(span.end) - request.virtual_address
        return request

    def receive(self, packet: Packet, now: int) -> None:
        connection = self._connection
        if packet.ecn == CONGESTION_EXPERIENCED:
            self._notifier.saw_mark(now)
        if (
            connection.finished_at != NEVER
            or now > connection.settings.stop_ps
            or not self._awaited
        ):
            return
        span = self._awaited[0]
        number = connection.number(packet.psn, span.first)
        if number != span.first and not self._recover(number, now):
            if number < span.first:
                self._retries.note_duplicate()
            self.wake()
            return
        span = self._awaited[0]
        span.first += 1
        connection.deliver(packet)
        self._received += 1
        self._recovering = False
        self._retries.note_progress()
        if span.first == span.end:
            self._awaited.popleft()
            self._idle_until = now + connection.settings.gap_ps
        self._timeout_at = now + self._retries.timeout_ps if self._awaited else NEVER
        if self._received == connection.packets:
            self._finish(now)
        self.wake()

    def _ask_at(self) -> int:
        if self._lost:
            return self._ask_again_at
        if self._next >= self._connection.packets or len(self._awaited) >= self._most_reads:
            return NEVER
        ahead = self._next - self._received + self._connection.settings.per_message
        if self._awaited and ahead > MAX_OUTSTANDING:
            return NEVER
        return max(self._idle_until, self._message_at)

    def _recover(self, number: int, now: int) -> bool:
        """Whether to keep a response that is not the next. If so, it then is the next."""
        holders = [span for span in self._awaited if span.first <= number < span.end]
        if not holders or self._recovering:
            return False
        self._nic.counters.implied_nak_seq_err += 1
        if self._nak_ps and not self._lost:
            self._ask_again_at = now + self._nak_ps
        if not self._selective:
            self._start_over()
            return False
        span = holders[0]
        while self._awaited[0] is not span:
            self._lost.append(self._awaited.popleft())
        if span.first < number:
            self._lost.append(_Span(span.first, number))
            span.first = number
        return True

    def _start_over(self) -> None:
        self._lost.extendleft(reversed(self._awaited))
        self._awaited.clear()
        self._recovering = not self._selective  # What is already on its way shows no new gap.
        self._timeout_at = NEVER

    def _time_out(self, now: int) -> None:
        self._nic.counters.local_ack_timeout_err += 1
        self._start_over()
        if not self._retries.spend():
            self._connection.failed = True
            self._finish(now)

    def _finish(self, now: int) -> None:
        self._connection.finish(now, self._received == self._connection.packets)


class ReadResponder(Paced):
    """Under go-back-N, a request that goes back replaces all that it had yet to send."""

    def __init__(
        self, nic: Nic, connection: Connection, control: RateControl, selective: bool
    ) -> None:
        super().__init__(nic, connection.data.dscp, control, connection.settings.cap_bps)
        self._connection, self._selective = connection, selective
        self._asked: deque[_Span] = deque()
        self._asked_up_to = self._sent = self._asked_at = 0
        model = nic.plan.settings.model
        self._answer_ps, self._repair_ps = model.ack_ps, model.read_repair_ps

    def ready_at(self) -> int:
        if not self._asked:
            return NEVER
        return max(min(self.allowed_at(), self.control.timer_at), self._asked_at)

    def next_packet(self, now: int) -> Packet | None:
        connection = self._connection
        self.control.advance(now)
        if now >= connection.settings.stop_ps:
            self._asked.clear()
        if not self._asked or now < self.allowed_at():
            return None
        span = self._asked[0]
        packet = connection.data_packet(self.nic.packets, span.first)
        connection.retransmitted += span.first < self._sent
        span.first += 1
        self._sent = max(self._sent, span.first)
        if span.first == span.end:
            self._asked.popleft()
            if self._answer_ps and self._asked:
                span = self._asked[0]
                self._asked_at = max(self._asked_at, span.ready_at)
        self.count_sent(packet, now)
        return packet

    def receive(self, packet: Packet, now: int) -> None:
        if packet.opcode == CNP:
            self.hear_cnp(now)
            return
        first = self._connection.number(packet.psn, self._sent)
        ready_at = now + self._answer_ps
        if first < self._asked_up_to:
            ready_at = now + self._repair_ps
            self.nic.counters.duplicate_request += 1
            if not self._selective:
                self._asked.clear()
        self._asked_up_to = (
            first + (packet.message_length - 1) // self._connection.settings.payload + 1
        )
        self._asked_at = max(self._asked_at, now) if self._asked else ready_at
        self._asked.append(_Span(first, self._asked_up_to, ready_at))
        self.wake()

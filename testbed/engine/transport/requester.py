"""The sending half of a reliable connection: segmentation, pacing and go-back-N."""

from collections import Counter

from testbed.engine.cc.base import RateControl
from testbed.engine.endpoint import NEVER, Endpoint
from testbed.engine.packet import Packet
from testbed.engine.transport.connection import Connection, Work
from testbed.model.opcodes import CNP, PSN_MASK, SEQUENCE_NAK, psn_distance
from testbed.model.qos import NicSettings
from testbed.model.units import SECOND
from testbed.model.wire import FRAME_OVERHEAD

_MAX_OUTSTANDING = 1 << 22  # well inside half of the PSN space


class Requester(Endpoint):
    """Packets are numbered from 0 here, and become 24-bit PSNs only on the wire."""

    def __init__(
        self,
        connection: Connection,
        work: Work,
        control: RateControl,
        nic: NicSettings,
        timeout_ps: int,
        counters: Counter[str],
    ) -> None:
        super().__init__(connection.dscp)
        self.finished_at: int | None = None
        self.completed = self.failed = False
        self.retransmitted = 0
        self._connection, self._work, self._control = connection, work, control
        self._nic, self._timeout_ps, self._counters = nic, timeout_ps, counters
        self._per_message = -(-work.message // work.payload)
        self._total = NEVER
        if work.size is not None:
            messages, rest = divmod(work.size, work.message)
            self._total = messages * self._per_message + -(-rest // work.payload)
        self._end = self._total  # lowered by `stop`
        self._next = self._sent = self._acked = 0
        self._awaited = 0  # an ACK has been asked for up to here
        self._timeout_at, self._stop_at = NEVER, work.stop_ps or NEVER
        self._retries_left = nic.retries
        self._idle_until = work.start_ps
        self._last_sent_at = self._last_bits = 0

    def ready_at(self) -> int:
        if self.finished_at is not None:
            return NEVER
        send_at = self._send_at()
        increase_at = self._control.next_increase() if send_at < NEVER else None
        return min(send_at, self._timeout_at, self._stop_at, increase_at or NEVER)

    def next_packet(self, now: int) -> Packet | None:
        self._control.advance(now)
        if now >= self._timeout_at:
            self._time_out(now)
        if now >= self._stop_at and self.finished_at is None:
            self._stop(now)
        if self.finished_at is not None or now < self._send_at():
            return None
        return self._send(now)

    def receive(self, packet: Packet, now: int) -> None:
        if packet.opcode == CNP:
            handled = self._control.on_cnp(now)
            self._counters["rp_cnp_handled" if handled else "rp_cnp_ignored"] += 1
            return
        number = self._acked + psn_distance(packet.psn, self._psn(self._acked))
        if self.finished_at is not None or not self._acked <= number < self._sent:
            return
        if packet.syndrome == SEQUENCE_NAK:
            self._counters["packet_seq_err"] += 1
            self._acknowledge(number, now)
            self._go_back()
        else:
            self._acknowledge(number + 1, now)
        self.wake()

    def _send_at(self) -> int:
        if self._next >= self._end or self._next - self._acked >= _MAX_OUTSTANDING:
            return NEVER
        rate = min(self._control.rate_bps, self._work.rate_bps or NEVER)
        if rate >= self._control.line_rate_bps:
            return self._idle_until  # The port alone sets the pace.
        return max(self._idle_until, self._last_sent_at + int(self._last_bits * SECOND / rate))

    def _send(self, now: int) -> Packet:
        number, work = self._next, self._work
        packet = self._packet(number)
        self._next += 1
        if number < self._sent:
            self.retransmitted += 1
        self._sent = max(self._sent, self._next)
        if packet.ack_request:
            self._awaited = self._next
            self._timeout_at = min(self._timeout_at, now + self._timeout_ps)
        self._control.on_send(now, packet.size)
        self._last_sent_at, self._last_bits = now, (packet.size + FRAME_OVERHEAD) * 8
        if work.gap_ps and packet.opcode in (work.verb.last, work.verb.only):
            on_the_wire = self._last_bits * SECOND // self._control.line_rate_bps
            self._idle_until = now + on_the_wire + work.gap_ps
        return packet

    def _packet(self, number: int) -> Packet:
        work, ends = self._work, self._connection
        message, segment = divmod(number, self._per_message)
        length = work.message
        if work.size is not None:
            length = min(length, work.size - message * work.message)
        left = length - segment * work.payload
        last = left <= work.payload
        if segment:
            opcode = work.verb.last if last else work.verb.middle
        else:
            opcode = work.verb.only if last else work.verb.first
        psn = self._psn(number)
        packet = Packet(
            ends.src, ends.dst, ends.source_port, self.dscp, opcode, ends.responder_qp, psn
        )
        packet.payload = min(left, work.payload)
        packet.virtual_address, packet.message_length = message * work.message, length
        count = number + 1
        packet.ack_request = last or count == self._end or count % self._nic.ack_every == 0
        return packet

    def _psn(self, number: int) -> int:
        return (self._connection.first_psn + number) & PSN_MASK

    def _acknowledge(self, count: int, now: int) -> None:
        if count > self._acked:
            self._retries_left = self._nic.retries
        self._acked = count
        self._next = max(self._next, count)
        self._timeout_at = now + self._timeout_ps if self._awaited > count else NEVER
        if count == self._end:
            self._finish(now)

    def _go_back(self) -> None:
        self._next = self._awaited = self._acked
        self._timeout_at = NEVER

    def _time_out(self, now: int) -> None:
        self._counters["local_ack_timeout_err"] += 1
        self._go_back()
        if self._retries_left == 0:
            self.failed = True
            self._finish(now)
        self._retries_left -= 1

    def _stop(self, now: int) -> None:
        self._stop_at = NEVER
        if self._end > self._sent:
            # One more packet, to ask for the ACK, unless the last one already did.
            self._end = self._sent + (max(self._awaited, self._acked) < self._sent)
        if self._acked == self._end:
            self._finish(now)

    def _finish(self, now: int) -> None:
        self.finished_at = now
        self.completed = self._acked == self._total
        self._timeout_at = NEVER

"""RR CC (Zhang, Qian and Ren, ICPP 2021), by the rules of its first author's simulator.

The receiver makes reports, and the sender hands them to its rate control.
"""

from testbed.core.opcodes import CNP
from testbed.core.units import NEVER, SECOND
from testbed.core.wire import CONGESTION_EXPERIENCED
from testbed.engine.cc.base import RateControl
from testbed.engine.nic import Nic
from testbed.engine.packet import FlowKey, Packet, Receiver
from testbed.engine.transport.paced import Paced
from testbed.extensions.infiniband.controls import RrccSettings


class Rrcc(RateControl):
    def __init__(self, line_rate_bps: int, settings: RrccSettings) -> None:
        super().__init__(line_rate_bps)
        self.target_bps = self.line_rate_bps
        self._backoff = settings.backoff
        self._additive_bps = settings.additive_rate or line_rate_bps * 39 // 3200 or 1
        self._reports_to_increase = settings.reports_to_increase
        self._clear_reports = 0

    def on_report(self, now: int, received_bps: int) -> None:
        if received_bps:
            self.target_bps = self.rate_bps
            self.rate_bps = min(received_bps / self._backoff, self.line_rate_bps)
            self._clear_reports = 0
            return
        self._clear_reports += 1
        if self._clear_reports >= self._reports_to_increase:
            self.target_bps = min(self.target_bps + self._additive_bps, self.line_rate_bps)
        self.rate_bps = (self.rate_bps + self.target_bps) / 2


class Reporter(Receiver):
    """Nearly all of a contributor's packets are marked, and a victim's only between stalls.

    Packets too small to be marked say nothing, or the tails of messages would clear a contributor.
    """

    def __init__(
        self, nic: Nic, settings: RrccSettings, reports: FlowKey, receiver: Receiver
    ) -> None:
        self._nic, self._reports, self._receiver = nic, reports, receiver
        self._queue = nic.queue_for(reports.dscp)
        self._period_ps, self._fraction = settings.period, settings.marked_fraction
        self._line_rate_bps = nic.plan.port.rate_bps
        link = nic.plan.port.qos.credit
        self._smallest = link.fecn.smallest_bytes if link and link.fecn else 0
        self._since = NEVER
        self._packets = self._marked = self._bytes = 0

    def receive(self, packet: Packet, now: int) -> None:
        if self._since == NEVER:
            self._since = now
        else:
            self._packets += packet.size >= self._smallest
            self._marked += packet.ecn == CONGESTION_EXPERIENCED
            self._bytes += packet.size
            if now - self._since >= self._period_ps and self._packets:
                self._report(now)
        self._receiver.receive(packet, now)

    def _report(self, now: int) -> None:
        received_bps = 0
        if self._marked > self._fraction * self._packets:
            received_bps = int(8.0 * self._bytes * SECOND / (now - self._since)) + 1
        if received_bps < self._line_rate_bps:
            report = self._nic.packets.make(self._reports, CNP, 0)
            report.cc_state = received_bps
            self._nic.counters.np_cnp_sent += 1
            self._queue.post(report, now)
        self._since = now
        self._packets = self._marked = self._bytes = 0


class ReportListener(Receiver):
    def __init__(self, sender: Paced) -> None:
        self._sender = sender

    def receive(self, packet: Packet, now: int) -> None:
        self._sender.nic.counters.rp_cnp_handled += 1
        self._sender.control.on_report(now, packet.cc_state)
        self._sender.wake()

"""The retransmission timeout of `nic.timeout: auto`."""

from collections import Counter
from collections.abc import Sequence

from testbed.fabric.graph import Fabric
from testbed.model.flows import Flow
from testbed.model.wire import transmission_ps

_RXE_PACKETS_PER_ACK = 64


class Timeouts:
    """Twice the longest that a sender should wait for an ACK when nothing is lost.

    That is the round trip, a full buffer at the slowest link, and a turn for each rival, who may
    send a burst for one ACK and overrun XOFF by its headroom. Hardware's usual 67 ms would make
    a single lost tail last for minutes in a slowed lab.
    """

    def __init__(self, fabric: Fabric, flows: Sequence[Flow]) -> None:
        self._fabric = fabric
        self._steps = {flow.hosts: fabric.hops(flow.src, flow.dst) for flow in flows if flow.dst}
        self._queue_pairs = Counter(host for flow in flows for host in flow.hosts * flow.qps)
        rates = (p.rate_bps for steps in self._steps.values() for step in steps for p in step)
        self._slowest_in_use = min(rates, default=0)

    def of(self, flow: Flow) -> int:
        nic = self._fabric.hosts[flow.src].nic
        if nic.timeout_ps or flow.dst is None:
            return nic.timeout_ps or 0
        steps = self._steps[flow.hosts]
        ports = [port for step in steps for port in step]
        round_trip = 2 * sum(
            max(port.delay_ps + transmission_ps(port.largest_frame, port.rate_bps) for port in step)
            for step in steps
        )
        rate = min(port.rate_bps for port in ports)
        rivals = sum(self._queue_pairs[host] for host in flow.hosts)
        if any(port.qos.lossless for port in ports):
            # Pauses spread, so any flow can be held up behind any other.
            rate, rivals = self._slowest_in_use, self._queue_pairs.total()
        burst = flow.payload * (_RXE_PACKETS_PER_ACK if flow.uses_rxe else nic.ack_every)
        buffer = max(self._fabric.switches[port.node].buffer for port in ports[1:])
        limits = [port.qos.thresholds for port in ports if port.qos.thresholds]
        overrun = max(limit.headroom_required + limit.xoff - limit.xon for limit in limits)
        return 2 * (round_trip + transmission_ps(buffer + rivals * (burst + overrun), rate))

"""Where hardware would have dropped, and tc has not: it has no headroom and no shared buffer."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from testbed.fabric.graph import Fabric, Port
from testbed.fabric.headroom import lab_allowance
from testbed.model.measurement import PortCounts


@dataclass(frozen=True)
class Overrun:
    of: str  # headroom, at a port's priority; or buffer, at a switch
    where: str
    priority: int | None
    peak_bytes: int
    limit_bytes: int


def overruns(
    fabric: Fabric, ports: Mapping[str, PortCounts], peak_buffers: Mapping[str, int], lag_ps: int
) -> Iterator[Overrun]:
    """Those that a run's findings make errors of."""
    for name, switch in fabric.switches.items():
        for port in switch.ports:
            yield from _of_headroom(port, ports[port.name], lag_ps)
        has_dropped = any(ports[port.name].drops.get("buffer") for port in switch.ports)
        if peak_buffers[name] > switch.buffer and not has_dropped:
            yield Overrun("buffer", name, None, peak_buffers[name], switch.buffer)


def _of_headroom(port: Port, counts: PortCounts, lag_ps: int) -> Iterator[Overrun]:
    for priority, queue in counts.priorities.items():
        group = port.qos.group_of(priority)
        if not (queue.pause_tx and group and (limits := group.thresholds)):
            continue
        peak = (queue.peak_ingress_bytes or 0) - limits.xoff
        slack = lab_allowance(port.rate_bps, lag_ps, port.largest_frame)
        too_small = limits.headroom < limits.headroom_required
        if peak > limits.headroom and (too_small or peak > limits.headroom_required + slack):
            yield Overrun("headroom", port.name, priority, peak, limits.headroom)

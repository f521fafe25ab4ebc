"""Chooses a hybrid run's time scale, and judges afterwards whether the machine kept up.

Only what a real host could notice counts: the model itself is exact, however late it runs.
"""

from collections.abc import Sequence
from dataclasses import replace

from testbed.fabric.graph import Fabric
from testbed.live import pace
from testbed.live.hybrid.pacer import Lateness
from testbed.model import compiled
from testbed.model.flows import Flow
from testbed.model.units import MICROSECOND, SECOND
from testbed.model.wire import FRAME_OVERHEAD, ROCE_HEADERS, transmission_ps

# Costs, in the hops of a kernel lab: of a real frame from program to program, with its share of
# the ACKs, and of a modelled packet on one link.
_REAL_FRAME = 12
_COMPILED_HOP, _INTERPRETED_HOP = 0.08, 2.0
_USUAL_WAKE_UP_PS = 3 * 10**9
_GRAINS_IN_TOLERANCE, _GRAINS_IN_FIGURE = 8, 100
_MOST_LATE_SHARE = 0.05


def real_hosts(flows: Sequence[Flow]) -> set[str]:
    return {host for flow in flows if flow.kind != "roce" for host in flow.hosts}


def tolerance_ps(fabric: Fabric, flows: Sequence[Flow]) -> int:
    return pace.tolerance_ps(fabric.hosts[host].port for host in real_hosts(flows) or fabric.hosts)


def grain_ps(fabric: Fabric, flows: Sequence[Flow]) -> int:
    # What a user's program measures is unknown, and may be a round trip.
    timed = [replace(flow, exchanges=1) if flow.program else flow for flow in _real(flows)]
    by_figure = pace.shortest_figure_ps(fabric, timed) / _GRAINS_IN_FIGURE
    return int(min(tolerance_ps(fabric, flows) / _GRAINS_IN_TOLERANCE, by_figure))


def automatic(fabric: Fabric, flows: Sequence[Flow]) -> int:
    if not (real := _real(flows)):
        return 1
    # A run that proves untrusted is repeated more slowly, unless it has the user's own commands.
    once_only = any(flow.program for flow in real)
    wake_up_ps = pace.WORST_WAKE_UP_PS if once_only else _USUAL_WAKE_UP_PS
    by_jitter = wake_up_ps / tolerance_ps(fabric, flows)
    return pace.scale_for(fabric, real, _peak_hops_per_second(fabric, flows), by_jitter)


def doubts(
    fabric: Fabric, flows: Sequence[Flow], time_scale: int, lateness: Lateness, lost_frames: int
) -> list[str]:
    real, tolerance = _real(flows), tolerance_ps(fabric, flows)
    found = pace.doubts_of_lag(lateness.worst_ns * 1000 / time_scale, tolerance)
    if lost_frames:
        found.append(f"{lost_frames} frames were lost between the programs and the model")
    usual_ps = lateness.total_ns / max(lateness.count, 1) * 1000 / time_scale
    if usual_ps > (figure_ps := pace.shortest_figure_ps(fabric, real)) * _MOST_LATE_SHARE:
        found.append(
            f"frames reached the programs {usual_ps / MICROSECOND:.3g} us late on average, "
            f"where the shortest flow or round trip is {figure_ps / MICROSECOND:.3g} us"
        )
    return found + pace.doubts_of_hosts(fabric, real, time_scale)


def _real(flows: Sequence[Flow]) -> list[Flow]:
    return [flow for flow in flows if flow.kind != "roce"]


def _peak_hops_per_second(fabric: Fabric, flows: Sequence[Flow]) -> float:
    """With each sender as fast as its link allows, and an ACK for every modelled packet."""
    per_link = _COMPILED_HOP if compiled.is_compiled() else _INTERPRETED_HOP
    senders: dict[tuple[str, bool], list[Flow]] = {}
    for flow in flows:
        if flow.dst and not flow.exchanges:
            senders.setdefault((flow.src, flow.kind == "roce"), []).append(flow)
    hops = 0.0
    for (host, synthetic), own in senders.items():
        line_rate = fabric.hosts[host].port.rate_bps
        rate = min(sum(flow.rate_bps or line_rate for flow in own), line_rate)
        payload = min(min(flow.payload, flow.message or flow.payload) for flow in own)
        packets = SECOND / transmission_ps(payload + ROCE_HEADERS + FRAME_OVERHEAD, rate)
        links = len(fabric.hops(host, own[-1].hosts[1]))
        hops += packets * (2 * links * per_link + (0 if synthetic else _REAL_FRAME))
    return hops

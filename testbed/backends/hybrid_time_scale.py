"""Chooses a hybrid lab's time scale, and how finely its model keeps time.

Only what a real host could notice counts: the model itself is exact, however late it runs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from testbed.backends import time_scale as common
from testbed.core import compiled
from testbed.core.flows import Flow
from testbed.core.units import SECOND
from testbed.core.wire import FRAME_OVERHEAD, ROCE_HEADERS, transmission_ps
from testbed.extensions.switchml import model as switchml
from testbed.fabric.graph import Fabric, Port

# Costs, in the hops of a kernel lab: of taking a real frame in, of handing it over and answering
# it, and of a modelled packet on one link. A congestion control asks for more ACKs.
_TAKING_IN, _HANDING_OVER, _WITH_CONTROL = 2.0, 4.0, 1.5
_COMPILED_TCP = 0.5  # of those costs
_COMPILED_HOP, _INTERPRETED_HOP = 0.08, 2.0
# A queue pair that goes back refills its whole queue at once, and nothing can interrupt it.
_RXE_BURST, _MOST_BURSTS = 95, 8
_AGGREGATING, _INTERPRETED_AGGREGATING = 2.0, 10.0  # a SwitchML packet, and 1 for each 256 B
_USUAL_WAKE_UP_PS = 3 * 10**9
_GRAINS_IN_TOLERANCE, _GRAINS_IN_FIGURE = 8, 100
_CUSHIONS_IN_LAG_BUDGET = 5
_RESTS_IN_CUSHION = 8
# On the wall clock. BBR paces by timers, each of which takes a virtual machine some 30 us.
_SHORTEST_PACED_PS = 100 * 10**6
MOST_GSO_SEGMENTS = 32


class Timing(NamedTuple):
    cushion_ps: int  # A NIC takes in enough frames to keep its link busy for this long.
    grain_ps: int
    rest_ns: int
    gso_segments: int = 1  # that TCP may hand to a NIC at once


def real_hosts(flows: Sequence[Flow]) -> set[str]:
    return {host for flow in flows if not flow.synthetic for host in flow.hosts_used}


def tolerance_ps(fabric: Fabric, flows: Sequence[Flow]) -> int:
    return common.tolerance_ps(_real_ports(fabric, flows))


def _real_ports(fabric: Fabric, flows: Sequence[Flow]) -> Iterator[Port]:
    hosts = real_hosts(flows) or fabric.hosts
    return (nic.port for host in hosts for nic in fabric.hosts[host].nics)


def timing(fabric: Fabric, flows: Sequence[Flow], time_scale: int, lag_budget_ps: int) -> Timing:
    tolerance, grain = tolerance_ps(fabric, flows), _grain_ps(fabric, flows)
    cushion = min(lag_budget_ps // _CUSHIONS_IN_LAG_BUDGET, _USUAL_WAKE_UP_PS // time_scale)
    if cushion <= tolerance:
        return Timing(tolerance, grain, 0)
    # An ACK also lets a segment out, so TCP gains from more and smaller batches of them.
    rests = _RESTS_IN_CUSHION * (2 if outruns_timers(fabric, flows, time_scale) else 1)
    # A gate is refilled once half of it is spent, so the other half must hold a whole burst.
    frame_ps = max(common.frame_ps(port) for port in _real_ports(fabric, flows))
    segments = max(min(cushion // 2 // frame_ps, MOST_GSO_SEGMENTS), 1)
    return Timing(cushion, grain, cushion * time_scale // 1000 // rests, segments)


def outruns_timers(fabric: Fabric, flows: Sequence[Flow], time_scale: int) -> bool:
    """Says whether late timers could keep TCP from filling a link, which no lag would show."""
    uncapped = (flow for flow in flows if flow.kind == "iperf3" and not flow.rate_bps)
    ports = (fabric.nics_of(flow)[0].port for flow in uncapped)
    return any(common.frame_ps(port) * time_scale < _SHORTEST_PACED_PS for port in ports)


def _grain_ps(fabric: Fabric, flows: Sequence[Flow]) -> int:
    # What a user's program measures is unknown, and may be a round trip.
    timed = [replace(flow, exchanges=1) if flow.program else flow for flow in _real(flows)]
    by_figure = common.shortest_fct_ps(fabric, timed) / _GRAINS_IN_FIGURE
    return int(min(tolerance_ps(fabric, flows) / _GRAINS_IN_TOLERANCE, by_figure))


def automatic(fabric: Fabric, flows: Sequence[Flow], lag_budget_ps: int = 0) -> int:
    if not (real := _real(flows)):
        return 1
    # A run that proves untrusted is repeated more slowly, unless it has the user's own commands.
    once_only = any(flow.program for flow in real)
    wake_up_ps = common.WORST_WAKE_UP_PS if once_only else _USUAL_WAKE_UP_PS
    resending = sum(flow.qps for flow in real if flow.uses_rxe and _may_lose(fabric, flow))
    burst_ps = min(resending, _MOST_BURSTS) * _RXE_BURST * common.seconds_per_hop() * SECOND
    by_jitter = max(wake_up_ps, burst_ps) / tolerance_ps(fabric, flows)
    if lag_budget_ps:
        by_jitter = min(
            by_jitter, common.WORST_WAKE_UP_PS * _CUSHIONS_IN_LAG_BUDGET / lag_budget_ps
        )
    return common.scale_for(fabric, real, _peak_hops_per_second(fabric, flows), by_jitter)


def _real(flows: Sequence[Flow]) -> list[Flow]:
    return [flow for flow in flows if not flow.synthetic]


def _may_lose(fabric: Fabric, flow: Flow) -> bool:
    qos = fabric.nics_of(flow)[0].port.qos
    return bool(fabric.faults) or qos.dscp_priorities[flow.dscp] not in qos.pfc_tx


def _peak_hops_per_second(fabric: Fabric, flows: Sequence[Flow]) -> float:
    """Returns the load with each NIC at its link's rate, and an ACK for every modelled packet."""
    per_link = _COMPILED_HOP if compiled.is_compiled() else _INTERPRETED_HOP
    streams = common.streams_by_nic(fabric, flows)
    hops = 0.0
    for flow, packets in _packet_rates(fabric, streams, 0):
        hops += packets * per_link * 2 * len(fabric.hops(*flow.nic_pairs[0]))
    for end, cost in enumerate((_TAKING_IN, _HANDING_OVER)):
        for flow, packets in _packet_rates(fabric, _real(streams), end):
            hops += packets * cost * _weight(fabric, flow)
    return hops + sum(_aggregating(fabric, flow) for flow in flows if flow.dst is None)


def _weight(fabric: Fabric, flow: Flow) -> float:
    if flow.uses_rxe:
        return _WITH_CONTROL if fabric.nics_of(flow)[0].settings.congestion_control else 1
    return _COMPILED_TCP if flow.kind == "iperf3" and compiled.is_compiled() else 1


def _aggregating(fabric: Fabric, flow: Flow) -> float:
    job = fabric.switchml_job(flow.src)
    if job is None or job.group != flow.group:
        return 0.0
    cost = _AGGREGATING if compiled.is_compiled() else _INTERPRETED_AGGREGATING
    cost += job.payload / switchml.WRITTEN + (0 if flow.synthetic else _TAKING_IN + _HANDING_OVER)
    frame = job.payload + switchml.HEADERS + FRAME_OVERHEAD
    return cost * SECOND / transmission_ps(frame, fabric.nics_of(flow)[0].port.rate_bps)


def _packet_rates(fabric: Fabric, flows: Sequence[Flow], end: int) -> Iterator[tuple[Flow, float]]:
    """Yields, for each NIC at one end of the flows, one of them and their packets a second."""
    by_nic: dict[str, list[Flow]] = {}
    for flow in flows:
        by_nic.setdefault(flow.nic_pairs[0][end], []).append(flow)
    for nic, own in by_nic.items():
        offered = sum(flow.rate_bps or fabric.nics_of(flow)[0].port.rate_bps for flow in own)
        rate = min(offered, fabric.nics[nic].port.rate_bps)
        payload = min(min(flow.payload, flow.message or flow.payload) for flow in own)
        yield own[-1], SECOND / transmission_ps(payload + ROCE_HEADERS + FRAME_OVERHEAD, rate)

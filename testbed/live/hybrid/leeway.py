"""How much lateness a hybrid run can bear, where that is more than a pause's response time.

A long transfer that has its links to itself meets no queue, pause or mark whose timing a hiccup
could upset. All that it can lose is the time in which its NIC had nothing to send.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from testbed.fabric.graph import Fabric
from testbed.live import pace
from testbed.live.lateness import Lateness
from testbed.model.flows import Flow
from testbed.model.measurement import Measurement

_SMALLEST_MESSAGE = 1024  # Smaller ones could pass for acknowledgements.


def leeway_ps(
    fabric: Fabric, flows: Sequence[Flow], duration_ps: int, edges_ps: Sequence[int]
) -> int:
    """The time that a flow may lose in all, or 0. `edges_ps` are those of the windows."""
    real = [flow for flow in flows if not flow.synthetic]
    if not real or not all(_is_bulk(fabric, flow) for flow in real):
        return 0
    if fabric.faults or _contend(fabric, flows):
        return 0
    spans = [min(flow.stop_ps or duration_ps, duration_ps) - flow.start_ps for flow in real]
    spans += (end - start for start, end in pairwise(edges_ps))
    return int(max(min(pace.shortest_figure_ps(fabric, real), *spans), 0) * pace.MOST_LATE_SHARE)


def most_lost_ns(model: Lateness, programs: Lateness, dry_ns: int) -> int:
    """A hiccup costs nothing while the NIC has frames, except one that holds up the last ACK."""
    stalled_ns = model.stalled_ns + programs.stalled_ns
    return min(stalled_ns, dry_ns) + max(model.worst_ns, programs.worst_ns)


def late_start_ps(flows: Sequence[Flow], measurement: Measurement, edges_ps: Sequence[int]) -> int:
    """What a window can have lost to a program's set-up. Other figures count from its end."""
    latest = 0
    for flow in flows:
        if edges_ps and not flow.synthetic:
            start = measurement.flows[flow.index].start_ps or measurement.end_ps
            if flow.size or edges_ps[0] < start:
                latest = max(latest, start - flow.start_ps)
    return latest


def was_calm(measurement: Measurement) -> bool:
    """Otherwise the burst after a hiccup, or a timeout in it, may have been the cause."""
    ports = measurement.ports.values()
    signals = any(port.drops or port.ecn_marks or port.pause_tx for port in ports)
    return not signals and not measurement.retransmitted_packets


def _is_bulk(fabric: Fabric, flow: Flow) -> bool:
    if flow.exchanges or flow.program or (flow.message or _SMALLEST_MESSAGE) < _SMALLEST_MESSAGE:
        return False
    return not (flow.uses_rxe and fabric.hosts[flow.src].nic.congestion_control)


def _contend(fabric: Fabric, flows: Sequence[Flow]) -> bool:
    """Whether any port could be offered more than its rate, whichever paths the flows take."""
    offered: Counter[str] = Counter()
    for flow in flows:
        if flow.dst is None:
            return True
        for step in fabric.hops(flow.src, flow.dst):
            for port in step:
                # Even a paced flow catches up at its link's rate.
                offered[port.name] += fabric.hosts[flow.src].port.rate_bps
                if offered[port.name] > port.rate_bps:
                    return True
    return False

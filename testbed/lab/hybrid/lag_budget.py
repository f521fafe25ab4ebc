"""How much lateness a hybrid run can bear, where that is more than a pause's response time.

A long transfer that has its links to itself meets no queue, pause or mark whose timing a hiccup
could upset. All that it can lose is the time in which its NIC had nothing to send.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from testbed.backends.job import Job
from testbed.backends.time_scale import MOST_LATE_SHARE, shortest_fct_ps
from testbed.core.flows import Flow
from testbed.core.measurement import Measurement
from testbed.fabric.graph import Fabric
from testbed.lab.health import Lag

_SMALLEST_MESSAGE = 1024  # Smaller ones could pass for acknowledgements.


def of_job(job: Job) -> int:
    """Returns the time that a flow may lose in all, in picoseconds. It is usually 0."""
    fabric, flows, duration_ps = job.fabric, job.flows, job.duration_ps
    real = [flow for flow in flows if not flow.synthetic]
    if not real or not all(_is_bulk(fabric, flow) for flow in real):
        return 0
    if fabric.faults or _contend(fabric, flows):
        return 0
    spans = [min(flow.stop_ps or duration_ps, duration_ps) - flow.start_ps for flow in real]
    spans += (end - start for start, end in pairwise(job.sampling.edges_ps))
    return int(max(min(shortest_fct_ps(fabric, real), *spans), 0) * MOST_LATE_SHARE)


def most_lost_ns(model: Lag, programs: Lag, nic_idle_ns: int, timers_lag: bool) -> int:
    """Bounds a flow's loss. A hiccup costs nothing while the NIC has frames, save at the end."""
    stalled_ns = nic_idle_ns if timers_lag else model.stalled_ns + programs.stalled_ns
    return min(stalled_ns, nic_idle_ns) + max(model.worst_ns, programs.worst_ns)


def late_start_ps(flows: Sequence[Flow], measurement: Measurement, edges_ps: Sequence[int]) -> int:
    """Returns what a window can have lost to a program's set-up, which other figures omit."""
    latest = 0
    for flow in flows:
        if edges_ps and not flow.synthetic:
            start = measurement.flows[flow.index].start_ps or measurement.end_ps
            if flow.size or edges_ps[0] < start:
                latest = max(latest, start - flow.start_ps)
    return latest


def was_calm(measurement: Measurement) -> bool:
    """Says whether there was no congestion, which the burst after a hiccup could have caused."""
    ports = measurement.ports.values()
    signals = any(port.drops or port.ecn_marks or port.pause_tx for port in ports)
    return not signals and not measurement.retransmitted_packets


def _is_bulk(fabric: Fabric, flow: Flow) -> bool:
    if flow.exchanges or flow.program or (flow.message or _SMALLEST_MESSAGE) < _SMALLEST_MESSAGE:
        return False
    return not (flow.uses_rxe and fabric.nics_of(flow)[0].settings.congestion_control)


def _contend(fabric: Fabric, flows: Sequence[Flow]) -> bool:
    """Says whether any port could be offered more than its rate, whichever paths the flows take."""
    offered: Counter[str] = Counter()
    for flow in flows:
        if flow.dst is None or any(fabric.nics[n].bond for pair in flow.nic_pairs for n in pair):
            return True
        for src, dst in flow.nic_pairs:
            for port in (port for step in fabric.hops(src, dst) for port in step):
                # Even a paced flow catches up at its link's rate.
                offered[port.name] += fabric.nics[src].port.rate_bps
                if offered[port.name] > port.rate_bps:
                    return True
    return False

"""Estimates how long a flow's packets can have waited on their path, and where."""

from typing import NamedTuple

from testbed.core.faults import SlowReceiver
from testbed.core.flows import Flow
from testbed.core.wire import transmission_ps
from testbed.results.findings.evidence import Evidence, Queue


class Wait(NamedTuple):
    time_ps: int
    queue: Queue


def queues_of(evidence: Evidence, flow: Flow) -> list[Queue]:
    """Returns the queues that its data and its ACKs went into, those of its hosts included."""
    ports = (nic.port for pair in evidence.nic_pairs(flow) for nic in pair)
    queues = [(port.name, port.qos.dscp_priorities[flow.dscp]) for port in ports]
    crossings = evidence.crossings_of(flow)
    return list(dict.fromkeys(queues + [(c.egress, c.priority) for c in crossings if c.egress]))


def paused_to_the_end(evidence: Evidence, flow: Flow) -> Wait | None:
    """Finds the queue on its path whose last pause had lasted longest when the run ended."""
    pauses = ((evidence.pauses.get(queue), queue) for queue in queues_of(evidence, flow))
    return max((Wait(p.last_ps, queue) for p, queue in pauses if p and p.lasts), default=None)


def longest_pause(evidence: Evidence, flow: Flow) -> Wait | None:
    """Finds the longest pause of a queue on its path, as far as it can have met that pause."""
    life = evidence.life(flow)
    pauses = ((evidence.pauses.get(queue), queue) for queue in queues_of(evidence, flow))
    waits = (Wait(min(p.longest_ps, p.within(*life)), queue) for p, queue in pauses if p)
    return max(waits, default=None)


def queueing(evidence: Evidence, flow: Flow) -> list[Wait]:
    """Returns how long each queue on its path took to drain from its deepest, without pauses."""
    fabric, waits = evidence.fabric, []
    for queue in queues_of(evidence, flow):
        port, counts = fabric.ports[queue[0]], evidence.counts(queue[0])
        depth = evidence.queue(queue).peak_queue_bytes or 0
        if depth and evidence.measurement.voqs and port.peer in fabric.hosts:
            depth += evidence.bytes_in_voqs
        # Other priorities take their turns meanwhile.
        sharing = sum(bool(other.peak_queue_bytes) for other in counts.priorities.values())
        waits.append(Wait(transmission_ps(depth * sharing, port.rate_bps), queue))
    for fault in fabric.faults:
        if isinstance(fault, SlowReceiver) and fabric.ports[fault.port].node in flow.hosts:
            for priority, held in evidence.counts(fault.port).priorities.items():
                drain_ps = transmission_ps(held.peak_ingress_bytes or 0, fault.rate_bps)
                waits.append(Wait(drain_ps, (fault.port, priority)))
    return waits


def paused_ps(evidence: Evidence, flow: Flow) -> int:
    """Adds up the time for which the queues on its path were paused during its life."""
    life = evidence.life(flow)
    pauses = map(evidence.pauses.get, queues_of(evidence, flow))
    return sum(own.within(*life) for own in pauses if own)


def lost_packets(evidence: Evidence, flow: Flow) -> tuple[int, str, str] | None:
    """Returns the count, port and cause of the most drops at one port of its path."""
    names = {name for name, _ in queues_of(evidence, flow)}
    names |= {evidence.far_end(name).name for name in names}
    drops = ((n, name, cause) for name in names for cause, n in evidence.counts(name).drops.items())
    return max(drops, default=None)

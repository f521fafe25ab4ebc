"""Flows that ECMP put on one link, while a parallel one had room."""

import statistics
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

from testbed.fabric.graph import Port
from testbed.model.faults import LinkDown
from testbed.model.flows import Flow
from testbed.model.measurement import Crossing
from testbed.model.units import about_size
from testbed.model.wire import bytes_in, transmission_ps
from testbed.results.findings.evidence import Evidence
from testbed.results.findings.finding import Finding, flows_of, listed

# Of the time that its flows ran. Congestion control keeps a bottleneck emptier than pauses do.
_BUSY, _BUSY_IF_MARKING = 0.7, 0.4
_CLEARLY = 1.2  # times as much


class _Collision(NamedTuple):
    port: Port
    crossings: list[Crossing]
    slowed: list[Flow]
    parallel: tuple[Port, ...]
    imbalance: float  # its demand over the mean of the parallel ports


def collisions(evidence: Evidence) -> Iterator[Finding]:
    switches = evidence.fabric.switches
    trunks = (port for s in switches.values() for port in s.ports if port.peer in switches)
    demands = cache(partial(_demands, evidence))
    found = []
    for port in trunks:
        crossings, slowed = _slowed_at(evidence, port)
        parallel = _parallel(evidence, port, slowed[0]) if slowed else ()
        if len(parallel) < 2:
            continue
        loads = [sum(demands(other.name)) / other.rate_bps for other in parallel]
        own = demands(port.name)
        load, typical = sum(own) / port.rate_bps, statistics.median_high(own)
        # Three flows over two links are uneven however they are placed.
        relieved = min(x + typical / p.rate_bps for x, p in zip(loads, parallel, strict=True))
        if load > _CLEARLY * max(relieved, statistics.fmean(loads)):
            imbalance = load / statistics.fmean(loads)
            found.append(_Collision(port, crossings, slowed, parallel, imbalance))
    if found:
        yield _finding(evidence, sorted(found, key=lambda collision: -collision.imbalance))


def _slowed_at(evidence: Evidence, port: Port) -> tuple[list[Crossing], list[Flow]]:
    """Its data, and the flows for which it, and not a host's link, was the bottleneck."""
    counts, hosts = evidence.counts(port.name), evidence.fabric.hosts
    if (counts.peak_queue_bytes or 0) < 4 * port.largest_frame:
        return [], []
    crossings = _data(evidence, port.name)
    if len(crossings) < 2:
        return [], []
    crossings.sort(key=lambda crossing: -crossing.bytes)
    flows = [evidence.flows[index] for index in dict.fromkeys(c.flow or 0 for c in crossings)]
    starts, stops = zip(*map(evidence.life, flows), strict=True)
    busy_ps = _sending_ps(evidence, port)
    if busy_ps < (_BUSY_IF_MARKING if counts.ecn_marks else _BUSY) * (max(stops) - min(starts)):
        return [], []

    def is_slowed(flow: Flow, span_ps: int) -> bool:
        assert flow.dst
        ends = hosts[flow.src].port, evidence.fabric.opposite(hosts[flow.dst].port)
        at_ends = max(_sending_ps(evidence, end) for end in ends)
        return busy_ps > _CLEARLY * at_ends and span_ps > _CLEARLY * evidence.unhindered_ps(flow)

    lives = zip(flows, starts, stops, strict=True)
    return crossings, [f for f, start, stop in lives if f.dst and is_slowed(f, stop - start)]


def _data(evidence: Evidence, port: str) -> list[Crossing]:
    """Without connections that only set a program up."""
    bulk = 4 * evidence.fabric.ports[port].largest_frame
    crossings = (c for c in evidence.leaving(port) if c.bytes > bulk and c.flow is not None)
    return list(filter(evidence.is_data, crossings))


def _demands(evidence: Evidence, port: str) -> list[int]:
    """The bytes of each connection, or those that one without a size had time to offer."""
    demands = []
    for crossing in _data(evidence, port):
        flow = evidence.flows[crossing.flow or 0]
        if flow.size or flow.program or flow.gap_ps:
            demands.append(crossing.bytes)
        else:
            start, stop = evidence.life(flow)
            rate = flow.rate_bps or evidence.fabric.hosts[flow.src].port.rate_bps
            demands.append(bytes_in(stop - start, rate) // flow.qps)
    return demands


def _parallel(evidence: Evidence, port: Port, flow: Flow) -> tuple[Port, ...]:
    """The ports that the flow might have taken at that step. None where a link failed."""
    assert flow.dst
    fabric = evidence.fabric
    steps = fabric.hops(flow.src, flow.dst)
    failed = {fault.port for fault in fabric.faults if isinstance(fault, LinkDown)}
    failed |= {evidence.far_end(name).name for name in failed}
    if failed and any(other.name in failed for step in steps for other in step):
        return ()
    return next((step for step in steps if any(other is port for other in step)), ())


def _sending_ps(evidence: Evidence, port: Port) -> int:
    return transmission_ps(evidence.counts(port.name).tx_bytes, port.rate_bps)


def _finding(evidence: Evidence, found: list[_Collision]) -> Finding:
    worst, names = found[0], [collision.port.name for collision in found]
    idlest = min(worst.parallel, key=lambda port: sum(_demands(evidence, port.name)))
    flow = worst.slowed[0]
    start, stop = evidence.life(flow)
    sent = [about_size(evidence.counts(port.name).tx_bytes) for port in (worst.port, idlest)]
    others = f" Flows also collided on {listed(names[1:])}." if names[1:] else ""
    slowdown = (stop - start) / evidence.unhindered_ps(flow)
    message = (
        f"ECMP put {len(worst.crossings)} connections on {worst.port.name} "
        f"({flows_of(worst.crossings)}) and {len(_data(evidence, idlest.name))} on {idlest.name}. "
        f"They carried {sent[0]} and {sent[1]}; the first was asked for {worst.imbalance:.1f} "
        f"times the mean of {len(worst.parallel)} parallel links, and {flow.src} to {flow.dst} was "
        f"{slowdown:.1f} times slower than alone.{others} Spread each flow over more queue pairs "
        "(qps), or pin paths with topology.routes."
    )
    return Finding("ecmp_collision", "warning", names, message)

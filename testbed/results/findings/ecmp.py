"""Finds flows that ECMP or a bond put on one link while a parallel one had room."""

import heapq
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from testbed.core.crossings import CrossingTable
from testbed.core.finding import Finding, explain
from testbed.core.flows import Flow
from testbed.core.units import about_size
from testbed.core.wire import bytes_in
from testbed.fabric.graph import Fabric, Nic, Port
from testbed.fabric.routing import Reachability
from testbed.results.findings.evidence import Evidence
from testbed.results.findings.phrases import flow_name, flows_of, listed

# Of a slowed flow's time. Congestion control keeps a bottleneck emptier than pauses do.
_BUSY, _BUSY_IF_MARKING = 0.7, 0.4
_CLEARLY = 1.2  # times as much
_FEW_FRAMES = 4
_MOST_LINKS, _MOST_FLOWS = 64, 3  # that are looked into, and on each of them


class _Load(NamedTuple):
    """Of one link, while one flow ran."""

    port: Port
    table: CrossingTable
    rows: list[int]  # one for each connection
    carried: float  # bytes
    demands: list[float]  # of each connection, as shares of the link

    def busy(self, span_ps: int) -> float:
        return self.carried / max(bytes_in(span_ps, self.port.rate_bps), 1)


class _Collision(NamedTuple):
    flow: Flow
    crowded: _Load
    idlest: _Load
    links: int
    imbalance: float  # the crowded link's demand over the mean


def collisions(evidence: Evidence) -> Iterator[Finding]:
    """Reports the links on which colliding flows slowed one another, in one finding."""
    switches = evidence.fabric.switches
    trunks = (port for s in switches.values() for port in s.ports if port.peer in switches)
    queued = evidence.busiest_first(p for p in trunks if evidence.peak_frames(p) > _FEW_FRAMES)
    suspects = [*queued[:_MOST_LINKS], *_busiest_bond_links(evidence)]
    found = [hit for port in suspects if (hit := _collision(evidence, port))]
    if found:
        yield _finding(evidence, sorted(found, key=lambda collision: -collision.imbalance))


def _busiest_bond_links(evidence: Evidence) -> list[Port]:
    """Lists ports at either end of a bond's links. A host has no queue that would show a clash."""
    fabric = evidence.fabric
    members = [nic.port for nic in fabric.nics.values() if nic.bond]
    ports = {port.name: port for own in members for port in (own, fabric.opposite(own))}
    return evidence.busiest_first(ports.values())[:_MOST_LINKS]


def _collision(evidence: Evidence, port: Port) -> _Collision | None:
    on_bond = _is_host_link(evidence, port)
    table, rows = evidence.rows_sent_by(port)
    pinned = (row for row in rows if on_bond or not table.sprayed[table.direction[row]])
    heaviest = map(table.crossing, heapq.nlargest(_MOST_FLOWS, pinned, key=table.bytes.__getitem__))
    suspects = {c.flow: c for c in heaviest if evidence.is_data(c)}
    for index, crossing in suspects.items():
        sender, receiver = evidence.sender(crossing), evidence.receiver(crossing)
        if index is None or sender is None or receiver is None:
            continue
        flow, nics = evidence.flows[index], (sender, receiver)
        own = _load(evidence, port, flow)
        if len(own.demands) < 2 or not _is_bottleneck(evidence, own, flow, nics):
            continue
        loads = [_load(evidence, other, flow) for other in _parallel(evidence, port, nics)]
        if len(loads) < 2:
            continue
        idlest = min(loads, key=lambda load: sum(load.demands))
        mean = statistics.fmean(sum(load.demands) for load in loads)
        # No placement splits one connection, or makes three even over two links.
        moved = sum(idlest.demands) + statistics.median_high(own.demands)
        if sum(own.demands) > _CLEARLY * max(mean, moved, *own.demands):
            return _Collision(flow, own, idlest, len(loads), sum(own.demands) / mean)
    return None


def _is_host_link(evidence: Evidence, port: Port) -> bool:
    return port.node in evidence.fabric.hosts or port.peer in evidence.fabric.hosts


def _is_bottleneck(evidence: Evidence, load: _Load, flow: Flow, nics: tuple[Nic, Nic]) -> bool:
    """Tells whether this link was busy, busier than those of the flow's hosts, and slowed it."""
    start, stop = evidence.life(flow)
    span, ends = stop - start, [nics[0].port, evidence.fabric.opposite(nics[1].port)]
    least = _BUSY_IF_MARKING if evidence.counts(load.port.name).ecn_marks else _BUSY
    if load.busy(span) < least:
        return False
    if _is_host_link(evidence, load.port):  # Another hash would change the member at both ends.
        ends = [end for end, nic in zip(ends, nics, strict=True) if not nic.bond]
    elif span < _CLEARLY * evidence.unhindered_ps(flow):
        return False
    return all(load.busy(span) > _CLEARLY * _load(evidence, end, flow).busy(span) for end in ends)


def _load(evidence: Evidence, port: Port, during: Flow) -> _Load:
    """Estimates a link's load during a flow, taking each connection to have sent evenly."""
    first, last = evidence.life(during)
    capacity = max(bytes_in(last - first, port.rate_bps), 1)
    counted, carried, demands = [], 0.0, []
    bulk = _FEW_FRAMES * port.largest_frame  # unlike ACKs, or a program's set-up
    table, rows = evidence.rows_sent_by(port)
    for row in [row for row in rows if table.bytes[row] > bulk]:
        index = table.flow[table.direction[row]]
        if index < 0 or not evidence.row_is_data(table, row):
            continue
        flow, (start, stop) = evidence.flows[index], evidence.lives[index]
        if (overlap := min(stop, last) - max(start, first)) > 0:
            sent = offered = table.bytes[row] * overlap / (stop - start)
            if not (flow.size or flow.program or flow.gap_ps):  # It would have taken any more.
                own = evidence.fabric.bond_of(evidence.source(flow))[: flow.qps]
                rate = flow.rate_bps or sum(nic.port.rate_bps for nic in own)
                offered = bytes_in(overlap, rate) / flow.qps
            counted.append(row)
            carried += sent * (1 - table.dropped.get(row, 0) / table.packets[row])
            demands.append(offered / capacity)
    return _Load(port, table, counted, carried, demands)


def _parallel(evidence: Evidence, port: Port, nics: tuple[Nic, Nic]) -> tuple[Port, ...]:
    """Returns the ports that the flow might have taken at that step, or none if a link failed."""
    fabric, failed = evidence.fabric, evidence.failed_ports
    steps = fabric.hops(nics[0].name, nics[1].name)
    if _is_host_link(evidence, port):
        steps = _bond_links(fabric, nics)
    if failed and any(other.name in failed for step in steps for other in step):
        return ()
    return next((step for step in steps if any(other is port for other in step)), ())


def _bond_links(fabric: Fabric, nics: tuple[Nic, Nic]) -> list[tuple[Port, ...]]:
    """Lists the first and the last ports of all the paths between two NICs' bonds."""
    reachability, firsts, lasts = Reachability(fabric), [], dict[str, Port]()
    for sender in fabric.bond_of(nics[0]):
        if receivers := reachability.nearest(sender, fabric.bond_of(nics[1])):
            firsts.append(sender.port)
            lasts |= {nic.name: fabric.opposite(nic.port) for nic in receivers}
    return [tuple(firsts), tuple(lasts.values())]


def _finding(evidence: Evidence, found: list[_Collision]) -> Finding:
    flow, crowded, idlest, links, imbalance = found[0]
    names = [collision.crowded.port.name for collision in found]
    start, stop = evidence.life(flow)
    sent = [about_size(load.carried) for load in (crowded, idlest)]
    others = f" Flows also collided on {listed(names[1:])}." if names[1:] else ""
    colliding = flows_of(map(crowded.table.crossing, crowded.rows))
    placed = (
        f"{len(crowded.rows)} connections on {names[0]} ({colliding}) and "
        f"{len(idlest.rows)} on {idlest.port.name}"
    )
    carried = f"two links carried about {sent[0]} and {sent[1]}"
    spread = "Spread each flow over more queue pairs with 'qps' in its traffic entry"
    if _is_host_link(evidence, crowded.port):
        message = explain(
            f"The bond's hash put {placed}. A queue pair keeps to one member of a bond",
            f"The {carried}.{others}",
            f"{spread}, or name the members in 'from' and 'to', as in HOST:PORT",
        )
    else:
        slowdown = (stop - start) / evidence.unhindered_ps(flow)
        message = explain(
            f"ECMP put {placed}",
            f"{flow_name(flow)} took {slowdown:.1f} times as long as it would alone. Meanwhile "
            f"the {carried}, and {names[0]} had {imbalance:.1f} times the mean load of {links} "
            f"parallel links.{others}",
            f"{spread}, pin paths with topology.routes, or set 'switch.load_balancing: spray' and "
            "'nic.recovery: out_of_order'",
        )
    return Finding("ecmp_collision", "warning", names, message)

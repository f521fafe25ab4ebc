"""Reconstructs the paths that each flow's queue pairs took, from the switches' records."""

from collections.abc import Hashable
from functools import cache, partial
from itertools import islice, repeat
from operator import attrgetter, eq
from typing import NamedTuple

from testbed.core.crossings import Crossing
from testbed.core.flows import Flow
from testbed.core.units import SECOND
from testbed.core.wire import VLAN_TAG
from testbed.fabric.graph import Fabric
from testbed.results.findings.evidence import Evidence, grouped


class Hop(NamedTuple):
    port: str
    ps_per_byte: float
    delay_ps: int
    tag_bytes: int
    peer: str
    far_port: str


Path = list[Hop]


class FlowPaths(NamedTuple):
    busiest: Path
    onward: list[Path]  # in the order of the queue pairs
    back: list[Path]


class Paths:
    def __init__(self, evidence: Evidence) -> None:
        self._fabric, self._crossings_of = evidence.fabric, evidence.crossings_of
        self._hop = cache(partial(_describe, evidence.fabric))

    def of(self, flow: Flow) -> FlowPaths | None:
        """Returns None if no connection got all the way."""
        if flow.dst is None:
            return None
        crossings = self._crossings_of(flow)
        taken = self._taken(flow, flow.dst, crossings)
        if (flow.nics or not taken) and (direct := self._back_to_back(flow)):
            onward, back = (taken.onward, taken.back) if taken else ([], [])
            return FlowPaths(direct[0], onward + direct, back + list(map(self._reversed, direct)))
        if not taken or not any(crossing.sprayed for crossing in crossings):
            return taken
        return FlowPaths(
            self._pooled(taken.busiest), [self._pooled(p) for p in taken.onward], taken.back
        )

    def _back_to_back(self, flow: Flow) -> list[Path]:
        """Returns the paths of the queue pairs that cross no switch, which nothing records."""
        senders = (self._fabric.nics_of(flow, number)[0].port for number in range(flow.qps))
        return [[self._hop(port.name)] for port in senders if port.peer == flow.dst]

    def _pooled(self, path: Path) -> Path:
        """Gives a sprayed flow's path the rate of all parallel links, up to its hosts' rate."""
        at_hosts = max(path[0].ps_per_byte, path[-1].ps_per_byte)
        if all(hop.ps_per_byte <= at_hosts for hop in path):
            return path
        ends = (self._fabric.ports[name] for name in (path[0].port, path[-1].far_port))
        steps = self._fabric.hops(*(self._fabric.nic_at(port).name for port in ends))
        if len(steps) != len(path):  # It went round a failed link.
            return path
        pooled = (max(8 * SECOND / sum(p.rate_bps for p in ports), at_hosts) for ports in steps)
        return [
            hop._replace(ps_per_byte=min(hop.ps_per_byte, per_byte))
            for hop, per_byte in zip(path, pooled, strict=True)
        ]

    def _taken(self, flow: Flow, dst: str, crossings: list[Crossing]) -> FlowPaths | None:
        if not flow.synthetic or flow.qps > 1:
            return self._of_several(flow, dst, crossings)
        src = flow.src
        path = self._follow(src, dst, [c for c in crossings if c.src == src])
        back = self._follow(dst, src, [c for c in crossings if c.src == dst])
        return FlowPaths(path, [path], [back or self._reversed(path)]) if path else None

    def _of_several(self, flow: Flow, dst: str, crossings: list[Crossing]) -> FlowPaths | None:
        exits = grouped(crossings, attrgetter("src", "connection"))
        onward: dict[int, Path] = {}
        back: dict[int, Path] = {}
        # A real program also has a connection to set the others up, which carries less.
        for key in sorted(exits, key=lambda key: -exits[key][0].packets):
            if key[0] == flow.src:
                if len(onward) < flow.qps and (path := self._follow(flow.src, dst, exits[key])):
                    onward[key[1]] = path
            elif len(back) < flow.qps and (path := self._follow(dst, flow.src, exits[key])):
                back[key[1]] = path
        if not onward:
            return None
        there = [onward[connection] for connection in sorted(onward)]
        if len(back) == len(there):
            returning = [back[connection] for connection in sorted(back)]
        else:
            returning = [self._reversed(path) for path in there]
        return FlowPaths(next(iter(onward.values())), there, returning)

    def _reversed(self, path: Path) -> Path:
        return [self._hop(hop.far_port) for hop in reversed(path)]

    def _follow(self, src: str, dst: str, crossings: list[Crossing]) -> Path | None:
        """Follows a path. Where it forked, as after a reroute, takes the busiest that arrived."""
        if unforked := self._in_order(src, dst, crossings):
            return unforked
        exits: dict[str, list[str]] = {}
        for crossing in sorted(crossings, key=attrgetter("packets")):
            if crossing.egress:
                exits.setdefault(crossing.ingress, []).append(crossing.egress)
        entries = map(self._fabric.ports.__getitem__, reversed(exits))
        for first in [port.peer_port for port in entries if port.peer == src]:
            path = [self._hop(first)]
            while path and path[-1].peer != dst:
                if untried := exits.get(path[-1].far_port):
                    path.append(self._hop(untried.pop()))
                else:
                    path.pop()
            if path:
                return path
        return None

    def _in_order(self, src: str, dst: str, crossings: list[Crossing]) -> Path | None:
        """Returns the path if each crossing leads to the next, as most flows' do."""
        if not crossings or (entry := self._hop(crossings[0].ingress)).peer != src:
            return None
        path = [self._hop(entry.far_port)]
        for crossing in crossings:
            if not crossing.egress or crossing.ingress != path[-1].far_port:
                return None
            path.append(self._hop(crossing.egress))
        return path if path[-1].peer == dst else None


class PlainPaths:
    """Reads paths straight from the table, for flows that kept to one each way, as most do."""

    def __init__(self, evidence: Evidence) -> None:
        self._fabric, self._directions_of = evidence.fabric, evidence.directions_of
        self._table = table = evidence.measurement.crossings
        ports = evidence.fabric.ports
        sorts: dict[object, int] = {}
        nics = {nic.port.name: id(nic.settings) for nic in evidence.fabric.nics.values()}
        self._sorts: dict[str | None, int] = {
            name: sorts.setdefault((id(p.qos), p.rate_bps, p.delay_ps, nics.get(name)), len(sorts))
            for name, p in ports.items()
        }
        # By row: where it leads, what sort of port it leaves by, and whether the next row follows.
        peers: dict[str | None, str] = {name: port.peer for name, port in ports.items()}
        entries: dict[str | None, str] = {name: port.peer_port for name, port in ports.items()}
        self._nodes = list(map(peers.get, table.egress, repeat("")))
        self._exit_sorts = tuple(map(self._sorts.get, table.egress))
        next_entries = islice(table.ingress, 1, None)
        self._follows = bytes(map(eq, map(entries.get, table.egress), next_entries))

    def of(self, flow: Flow) -> tuple[list[str], Hashable] | None:
        """Returns the flow's nodes, and a key that flows over like NICs and links have too."""
        table, directions, nodes = self._table, self._directions_of(flow), self._nodes
        if len(directions) != 2 or flow.qps > 1 or not flow.synthetic:
            return None
        there, back = directions
        if back != there + 1 or table.sprayed[there] or table.sprayed[back]:
            return None
        first, middle, end = table.starts[there : there + 3]
        ports, follows = self._fabric.ports, self._follows
        entry, far_entry = ports[table.ingress[first]], ports[table.ingress[middle]]
        is_plain = (
            table.src[there] == entry.peer == nodes[end - 1] == flow.src
            and table.src[back] == far_entry.peer == nodes[middle - 1] == flow.dst
            and follows.find(0, first, middle - 1) == follows.find(0, middle, end - 1) == -1
            and (not flow.nics or flow.nics[0] == (table.src_nic[there], table.dst_nic[there]))
        )
        if not is_plain:
            return None
        ends = self._sorts[entry.peer_port], self._sorts[far_entry.peer_port], middle - first
        path = [flow.src, entry.node, *nodes[first:middle]]
        return path, (ends, self._exit_sorts[first:end])


def _describe(fabric: Fabric, name: str) -> Hop:
    port = fabric.ports[name]
    tag = VLAN_TAG if port.qos.trust == "pcp" else 0
    per_byte = 8 * SECOND / port.rate_bps
    return Hop(port.name, per_byte, port.transit_ps, tag, port.peer, port.peer_port)

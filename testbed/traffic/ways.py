"""The worst that a packet can meet between two hosts, over all the paths of ECMP."""

from collections.abc import Iterable
from functools import cache, reduce
from typing import NamedTuple

from testbed.fabric.graph import Fabric, Port
from testbed.model.wire import bytes_in, transmission_ps

Switches = frozenset[str]


class Way(NamedTuple):
    crossing_ps: int  # of a full frame
    rate_bps: int
    lossless: bool
    buffer: int
    overrun: int  # of XON, by one sender


class Ways:
    """Edge switches with the same neighbours share all of a way but its last two steps."""

    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        self._routed = {host for s in fabric.switches.values() for host in s.static_routes}
        self._known: dict[Switches, Switches] = {}
        for name in ("_port", "_ends", "_join", "_approach", "_enter", "_by_static_routes"):
            setattr(self, name, cache(getattr(self, name)))
        self._neighbours = {
            name: self._set_of(port.peer for port in switch.ports if port.peer in fabric.switches)
            for name, switch in fabric.switches.items()
        }
        self._one_edge = {self._neighbours[h.port.peer]: h.port.peer for h in fabric.hosts.values()}

    def between(self, src: str, dst: str) -> Way:
        first, _, start, src_edge = self._ends(src)
        _, last, _, dst_edge = self._ends(dst)
        if dst in self._routed:
            return self._join(first, self._by_static_routes(start, dst))
        way = self._join(first, last)
        if src_edge == dst_edge:
            return way
        middle, arrived = self._approach(start, self._neighbours[dst_edge])
        way = self._join(way, self._enter(arrived, dst_edge))
        return self._join(way, middle) if middle else way

    def _set_of(self, names: Iterable[str]) -> Switches:
        """Equal sets become one object, which the caches then compare at once."""
        switches = frozenset(names)
        return self._known.setdefault(switches, switches)

    def _ends(self, host: str) -> tuple[Way, Way, Switches, str]:
        port = self._fabric.hosts[host].port
        back = self._fabric.opposite(port)
        return self._step([port]), self._step([back]), self._set_of([port.peer]), port.peer

    def _approach(self, reached: Switches, goal: Switches) -> tuple[Way | None, Switches]:
        """As far as `goal`, the neighbours of an edge switch."""
        if reached <= goal:
            return None, reached
        switches, edge = self._fabric.switches, self._one_edge[goal]
        if edge in reached:  # It has no route to itself, and its twins are behind all neighbours.
            ports = [port for port in switches[edge].ports if port.peer in goal]
        else:
            ports = [port for name in reached for port in switches[name].routes[edge]]
        rest, arrived = self._approach(self._set_of([port.peer for port in ports]), goal)
        step = self._step(ports)
        return self._join(step, rest) if rest else step, arrived

    def _enter(self, reached: Switches, edge: str) -> Way:
        return self._step([self._fabric.switches[name].routes[edge][0] for name in reached])

    def _by_static_routes(self, reached: Switches, dst: str) -> Way:
        ports = [port for name in reached for port in self._fabric.next_hops(name, dst)]
        step, onward = self._step(ports), self._set_of(p.peer for p in ports if p.peer != dst)
        return self._join(step, self._by_static_routes(onward, dst)) if onward else step

    def _step(self, ports: list[Port]) -> Way:
        return reduce(_worse, {self._port(port.node, port.peer) for port in ports})

    def _port(self, node: str, peer: str) -> Way:
        port, switch = self._fabric.ports[f"{node}:{peer}"], self._fabric.switches.get(node)
        limits, link = port.qos.thresholds, port.qos.credit
        overrun = limits.headroom_required + limits.xoff - limits.xon if limits else 0
        if link:  # Each rival may fill a buffer, and then wait for its credits.
            overrun = link.buffer_bytes + bytes_in(link.interval_ps, port.rate_bps)
        return Way(
            port.delay_ps + transmission_ps(port.largest_frame, port.rate_bps),
            port.rate_bps,
            bool(port.qos.lossless),
            switch.buffer if switch else 0,
            overrun,
        )

    def _join(self, one: Way, other: Way) -> Way:
        return _worse(one, other)._replace(crossing_ps=one.crossing_ps + other.crossing_ps)


def _worse(one: Way, other: Way) -> Way:
    return Way(
        max(one.crossing_ps, other.crossing_ps),
        min(one.rate_bps, other.rate_bps),
        one.lossless or other.lossless,
        max(one.buffer, other.buffer),
        max(one.overrun, other.overrun),
    )

"""Shortest paths among the switches, and the static routes that override them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from testbed.core.errors import SettingError, suggest
from testbed.fabric.graph import Fabric, Nic, Port, Routes, Switch

_Trunks = dict[str, tuple[Port, ...]]  # a switch's ports to each neighbouring switch


def shortest_routes(fabric: Fabric, down: Collection[str] = ()) -> dict[str, Routes]:
    """Finds each switch's routes without the ports in `down`, leaving out what it cannot reach."""
    trunks = {name: _trunks(fabric, switch, down) for name, switch in fabric.switches.items()}
    in_order = {name: _interleaved(own) for name, own in trunks.items()}
    neighbours = {name: frozenset(own) for name, own in trunks.items()}

    @cache  # Most of a switch's routes are equal, and share one tuple.
    def ports_to(name: str, peers: frozenset[str]) -> tuple[Port, ...]:
        return tuple(port for port in in_order[name] if port.peer in peers)

    pods: dict[frozenset[str], list[str]] = {}  # by their neighbours, so that they share a search
    for edge in fabric.edge_switches:
        pods.setdefault(neighbours[edge], []).append(edge)
    numbers = {edge: pod for pod, edges in enumerate(pods.values()) for edge in edges}
    routes = {name: Routes(name, numbers) for name in trunks}
    for pod, (nearest, edges) in enumerate(pods.items()):
        for name in nearest:
            routes[name].to_neighbours.update({edge: trunks[name][edge] for edge in edges})
        for nearer, farther in pairwise(_rings(neighbours, nearest)):
            # A switch that is alone in its pod needs no route to it.
            for name in farther if edges[1:] else farther.difference(edges):
                routes[name].to_pods[pod] = ports_to(name, neighbours[name] & nearer)
    return routes


def _trunks(fabric: Fabric, switch: Switch, down: Collection[str]) -> _Trunks:
    trunks: _Trunks = {}
    ports = [p for p in switch.ports if p.peer in fabric.switches and p.name not in down]
    # ECMP picks by position, which must not follow the order of the scenario's links.
    for port in sorted(ports, key=lambda p: (len(p.peer), p.peer, len(p.label), p.label)):
        trunks[port.peer] = (*trunks.get(port.peer, ()), port)
    return trunks


def _interleaved(trunks: _Trunks) -> list[Port]:
    """Lists each neighbour's first link, then each one's second, as D-mod-k routing needs."""
    most = max(map(len, trunks.values()), default=0)
    return [ports[n] for n in range(most) for ports in trunks.values() if n < len(ports)]


def _rings(neighbours: dict[str, frozenset[str]], ring: frozenset[str]) -> Iterator[frozenset[str]]:
    """Yields these switches, then those that are one link from them, then two, and so on."""
    seen: set[str] = set()
    while ring:
        yield ring
        seen |= ring
        ring = frozenset[str]().union(*(neighbours[name] for name in ring)) - seen


class Reachability:
    """Tells which NICs have a path between them while the ports in `down` are down."""

    def __init__(self, fabric: Fabric, down: Collection[str] = ()) -> None:
        """`down` has both ends of each failed link."""
        usual = {name: switch.routes for name, switch in fabric.switches.items()}
        self.routes = shortest_routes(fabric, down) if down else usual
        self._down = down

    def distance(self, src: Nic, dst: Nic) -> int | None:
        """Counts the links on the shortest path, or returns None if there is no path."""
        if self._down and (src.port.name in self._down or dst.port.name in self._down):
            return None
        node, edge, links = src.port.peer, dst.port.peer, 2
        if node not in self.routes:  # It is a host, and hosts do not forward.
            return 1 if src.port.peer_port == dst.port.name else None
        while node != edge:
            if edge not in self.routes[node]:
                return None
            node, links = self.routes[node][edge][0].peer, links + 1
        return links

    def nearest(self, src: Nic, members: Iterable[Nic]) -> list[Nic]:
        """Returns the members of a bond that switches would deliver to, which are the nearest."""
        reached = [(links, nic) for nic in members if (links := self.distance(src, nic))]
        least = min((links for links, _ in reached), default=0)
        return [nic for links, nic in reached if links == least]


def add_static_routes(fabric: Fabric, routes: Mapping[str, Mapping[str, str]]) -> None:
    routed: dict[str, str] = {}  # by NIC, how the scenario names it
    for name, own in routes.items():
        where = ("topology", "routes", name)
        if name not in fabric.switches:
            hint = suggest(name, fabric.switches)
            raise SettingError(where, f"there is no switch '{name}': {hint}")
        switch = fabric.switches[name]
        # A route to one NIC wins over a route to its host.
        for target in sorted(own, key=lambda target: target not in fabric.hosts):
            nics = _reachable_nics(fabric, switch, target, (*where, target))
            port = _next_hop(fabric, switch, own[target], nics, (*where, target))
            for nic in nics:
                if port.peer in fabric.switches or port.peer_port == nic.port.name:
                    switch.static_routes[nic.name], routed[nic.name] = port, target
    for nic_name, target in routed.items():
        _refuse_loop(fabric, fabric.nics[nic_name], target)


def _reachable_nics(
    fabric: Fabric, switch: Switch, target: str, where: tuple[str, ...]
) -> list[Nic]:
    port = fabric.find_port(target)
    if target in fabric.hosts:
        nics = fabric.hosts[target].nics
    elif port and port.node in fabric.hosts:
        nics = (fabric.nic_at(port),)
    else:
        hint = suggest(target, [*fabric.hosts, *fabric.nics])
        raise SettingError(where, f"there is no host '{target}': {hint}")
    if reachable := [nic for nic in nics if _reaches(switch, nic)]:
        return reachable
    raise SettingError(where, f"no path joins {switch.name} and {target}: add a link")


def _reaches(switch: Switch, nic: Nic) -> bool:
    return nic.port.peer == switch.name or nic.port.peer in switch.routes


def _next_hop(
    fabric: Fabric, switch: Switch, name: str, nics: list[Nic], where: tuple[str, ...]
) -> Port:
    """Finds the port that a route names, by its own name or by its peer's."""
    last_hops = {nic.port.peer_port for nic in nics}
    onward = [p for p in switch.ports if p.peer in fabric.switches or p.name in last_hops]
    found = [p for p in onward if name in (p.label, p.name)] or [
        p for p in onward if p.peer == name
    ]
    if not found:
        hint = suggest(name, [port.label for port in onward])
        raise SettingError(where, f"'{name}' is no next hop of {switch.name}: {hint}")
    if found[1:]:
        labels = ", ".join(port.label for port in found[:8])
        message = f"{len(found)} links join {switch.name} and {name}: name one of {labels}"
        raise SettingError(where, message)
    return found[0]


def _refuse_loop(fabric: Fabric, nic: Nic, target: str) -> None:
    onward = {
        name: [port.peer for port in fabric.next_hops(name, nic.name)]
        for name, switch in fabric.switches.items()
        if _reaches(switch, nic)
    }
    try:
        TopologicalSorter(onward).prepare()
    except CycleError as error:
        loop = error.args[1][::-1]
        culprit = next(name for name in loop if nic.name in fabric.switches[name].static_routes)
        message = f"packets for {target} would loop through {' -> '.join(loop)}: change a next hop"
        raise SettingError(("topology", "routes", culprit, target), message) from None

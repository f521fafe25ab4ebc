"""Shortest paths among the switches, and the static routes that override them."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

from testbed.fabric.graph import Fabric, Port, Routes
from testbed.model.errors import SettingError, suggest
from testbed.model.wire import AETH, FRAME_OVERHEAD, ROCE_HEADERS, bytes_in, transmission_ps


def shortest_routes(fabric: Fabric, down: Collection[str] = ()) -> dict[str, Routes]:
    """By switch, without the ports in `down`. What cannot be reached is left out."""
    trunks = {
        name: {p.peer: p for p in switch.ports if p.peer in fabric.switches and p.name not in down}
        for name, switch in fabric.switches.items()
    }
    # Edge switches with the same neighbours, such as a pod's, share one search.
    twins: dict[frozenset[str], list[str]] = {}
    for edge in dict.fromkeys(host.port.peer for host in fabric.hosts.values()):
        twins.setdefault(frozenset(trunks[edge]), []).append(edge)
    routes: dict[str, Routes] = {name: {} for name in trunks}
    for neighbours, edges in twins.items():
        distance = _distances(trunks, neighbours)
        for name, steps in distance.items():
            own = trunks[name]
            if steps:
                nearer = tuple(port for peer, port in own.items() if distance[peer] < steps)
                routes[name].update(dict.fromkeys(edges, nearer))
                routes[name].pop(name, None)
            else:
                routes[name].update({edge: (own[edge],) for edge in edges})
    return routes


def _distances(trunks: dict[str, dict[str, Port]], origins: frozenset[str]) -> dict[str, int]:
    distances: dict[str, int] = {}
    frontier, steps = set(origins), 0
    while frontier:
        distances |= dict.fromkeys(frontier, steps)
        frontier = set().union(*(trunks[name] for name in frontier)) - distances.keys()
        steps += 1
    return distances


def add_static_routes(fabric: Fabric, routes: Mapping[str, Mapping[str, str]]) -> None:
    for name, own in routes.items():
        where = ("topology", "routes", name)
        if name not in fabric.switches:
            hint = suggest(name, fabric.switches)
            raise SettingError(where, f"there is no switch '{name}': {hint}")
        switch = fabric.switches[name]
        for host, peer in own.items():
            if host not in fabric.hosts:
                hint = suggest(host, fabric.hosts)
                raise SettingError((*where, host), f"there is no host '{host}': {hint}")
            onward = {
                p.peer: p for p in switch.ports if p.peer in fabric.switches or p.peer == host
            }
            if peer not in onward:
                hint = suggest(peer, onward)
                raise SettingError((*where, host), f"'{peer}' is no next hop of {name}: {hint}")
            switch.static_routes[host] = onward[peer]
    for host in dict.fromkeys(host for own in routes.values() for host in own):
        _refuse_loop(fabric, host)


def _refuse_loop(fabric: Fabric, host: str) -> None:
    onward = {
        name: [port.peer for port in fabric.next_hops(name, host)] for name in fabric.switches
    }
    try:
        TopologicalSorter(onward).prepare()
    except CycleError as error:
        loop = error.args[1][::-1]
        culprit = next(name for name in loop if host in fabric.switches[name].static_routes)
        message = f"packets for {host} would loop through {' -> '.join(loop)}: change a next hop"
        raise SettingError(("topology", "routes", culprit, host), message) from None


def longest_round_trip_ps(fabric: Fabric) -> int:
    """Of a full frame and its ACK in the idle fabric, between the hosts farthest apart.

    Found by going to the farthest node twice, which is exact in a tree or a Clos.
    """
    scheduled = {name for name, switch in fabric.switches.items() if switch.scheduling}

    def farthest(origin: Port) -> tuple[int, Port]:
        times, frontier, ends = {origin.node: 0}, [origin], []
        for port in frontier:
            if port.peer not in times:
                frames = port.largest_frame + 2 * FRAME_OVERHEAD + ROCE_HEADERS + AETH
                both_ways = 2 * port.delay_ps + transmission_ps(frames, port.rate_bps)
                if port.node in scheduled and port.peer in scheduled:
                    both_ways += 4 * port.delay_ps  # a request and a grant, before each of the two
                times[port.peer] = times[port.node] + both_ways
                if port.peer in fabric.switches:
                    frontier += fabric.switches[port.peer].ports
                else:
                    ends.append(port)
        last = max(ends, key=lambda port: times[port.peer], default=origin)
        return times[last.peer], fabric.opposite(last)

    first = next(port for port in fabric.ports.values() if port.node not in fabric.switches)
    return farthest(farthest(first)[1])[0]


def trim_threshold(port: Port, round_trip_ps: int) -> int:
    """Unless it is given, what the port sends in the fabric's longest round trip."""
    return port.qos.trim_threshold or bytes_in(round_trip_ps, port.rate_bps)

"""The routes around failed links. Each set is a table, made before the run and chosen by a rule."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from testbed.fabric.graph import Fabric
from testbed.fabric.routing import shortest_routes
from testbed.linux import namespaces
from testbed.linux.lab import GATEWAY, Lab
from testbed.model.commands import output_of
from testbed.model.faults import LinkDown

_FIRST_TABLE = 1000


@dataclass(frozen=True)
class Reroute:
    time_ps: int
    table: int
    switches: tuple[str, ...]


def install(lab: Lab, deadline_ps: int) -> list[Reroute]:
    fabric = lab.fabric
    changes = [(time, down) for time, down in _changes(fabric) if time < deadline_ps]
    tables = {down: n for n, down in enumerate(dict.fromkeys(d for _, d in changes), _FIRST_TABLE)}
    views = {table: _without(fabric, down) for down, table in tables.items()}
    affected = []
    for switch in fabric.switches:
        if commands := "".join(_commands(lab, switch, views)):
            affected.append(switch)
            with namespaces.inside(lab.namespace(switch)):
                output_of(["ip", "-batch", "-"], stdin=commands)
    return [Reroute(time, tables[down], tuple(affected)) for time, down in changes]


def _changes(fabric: Fabric) -> Iterator[tuple[int, frozenset[str]]]:
    """Each time that the routes change, with the ports that they avoid from then on."""
    spans = []
    for fault in fabric.faults:
        if isinstance(fault, LinkDown) and (lag := fault.reroute_ps) is not None:
            ends = {fault.port, fabric.opposite(fabric.ports[fault.port]).name}
            spans.append((fault.start_ps + lag, fault.stop_ps and fault.stop_ps + lag, ends))
    for time in sorted({time for span in spans for time in span[:2] if time is not None}):
        down = (ends for start, stop, ends in spans if start <= time < (stop or time + 1))
        yield time, frozenset[str]().union(*down)


def _without(fabric: Fabric, down: frozenset[str]) -> Fabric:
    """A switch that has no way left to a host keeps its usual one."""
    detours = shortest_routes(fabric, down)
    switches = {
        name: replace(switch, routes=switch.routes | detours[name])
        for name, switch in fabric.switches.items()
    }
    return replace(fabric, switches=switches)


def _commands(lab: Lab, switch: str, views: Mapping[int, Fabric]) -> Iterator[str]:
    """A host whose route ever changes is in every table, since the older ones stay behind it."""
    for host, address in lab.addresses.items():
        ways = {table: view.next_hops(switch, host) for table, view in views.items()}
        if any(ports != lab.fabric.next_hops(switch, host) for ports in ways.values()):
            for table, ports in ways.items():
                hops = (f"nexthop via {GATEWAY} dev {lab.veth(port)} onlink" for port in ports)
                yield f"route add {address}/32 table {table} {' '.join(hops)}\n"

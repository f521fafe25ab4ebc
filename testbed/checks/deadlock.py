"""Finds routes whose buffers depend on each other in a circle."""

from collections.abc import Collection, Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

from testbed.core.finding import Command, Finding, Message, Severity, explain
from testbed.fabric.graph import Fabric
from testbed.fabric.routing import Reachability
from testbed.scenario.names import as_step


def deadlocks(fabric: Fabric, used: Collection[tuple[str, str]]) -> Iterator[Finding]:
    """Finds a circle that PFC could lock. `used` has the two NICs of each flow."""
    edges = {nic.port.peer: name for name, nic in fabric.nics.items()}
    routed = {nic for switch in fabric.switches.values() for nic in switch.static_routes}
    pairs = ((src, dst) for dst in {*edges.values(), *routed} for src in edges.values())
    distance = Reachability(fabric).distance
    anywhere = ((src, dst) for src, dst in pairs if distance(fabric.nics[src], fabric.nics[dst]))
    severity: Severity
    if cycle := waiting_cycle(fabric, used):
        severity, whose = "error", "This traffic's routes"
    elif cycle := waiting_cycle(fabric, sorted(anywhere)):
        severity, whose = "warning", "Routes that this traffic does not all use"
    else:
        return
    static = [
        "--set " + _quoted(f"topology.routes.{as_step(port.node)}={{}}")
        for port in map(fabric.ports.__getitem__, cycle)
        if port in fabric.switches[port.node].static_routes.values()
    ]
    message = explain_cycle(whose, cycle)
    yield Finding("pfc_deadlock", severity, cycle, message, [], tuple(map(Command, static)))


def explain_cycle(routes: str, cycle: list[str]) -> Message:
    return explain(
        f"{routes} make {' -> '.join([*cycle, cycle[0]])} each wait for the next",
        "PFC can lock these ports for good",
        f"Route around {cycle[-1]}, or turn on the PFC watchdog, which breaks the circle",
    )


def _quoted(assignment: str) -> str:
    return f"'{assignment}'" if '"' in assignment else assignment


def waiting_cycle(fabric: Fabric, pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Returns ports that can each wait for the next, on the paths between these pairs of NICs."""
    waits_for: dict[str, dict[str, None]] = {}
    seen: set[tuple[str, str]] = set()
    for src, dst in pairs:
        frontier = [fabric.nics[src].port]
        for port in frontier:
            if port.peer in fabric.switches and (port.name, dst) not in seen:
                seen.add((port.name, dst))
                onward = fabric.next_hops(port.peer, dst)
                frontier += onward
                if fabric.opposite(port).qos.pfc_tx & port.qos.pfc_rx:
                    waits_for.setdefault(port.name, {}).update({p.name: None for p in onward})
    try:
        TopologicalSorter(waits_for).prepare()
    except CycleError as error:
        return list(error.args[1][:0:-1])
    return []

"""What `check` finds in an InfiniBand fabric. No setting there can lose a packet."""

from collections.abc import Iterable, Iterator

from testbed.checks.deadlock import waiting_cycle
from testbed.checks.hooks import CheckHooks
from testbed.core.finding import Finding, explain
from testbed.core.flows import Flow
from testbed.fabric.graph import Fabric


def credit_loops(fabric: Fabric, flows: Iterable[Flow]) -> Iterator[Finding]:
    """Warns of a circle among all shortest paths, of which a switch takes only one."""
    by_lane: dict[int, list[tuple[str, str]]] = {}
    for flow in flows if fabric.is_infiniband else ():
        for src, dst in flow.nic_pairs:
            lane = fabric.nics[src].port.qos.dscp_priorities[flow.dscp]
            by_lane.setdefault(lane, []).append((src, dst))
    for lane, pairs in by_lane.items():
        if cycle := waiting_cycle(fabric, pairs):
            message = explain(
                f"On lane {lane}, {' -> '.join([*cycle, cycle[0]])} can each wait for the next "
                "one's credits",
                "These ports can stand still for good",
                f"Route around {cycle[-1]} with topology.routes, or change a flow's lane with 'sl'",
            )
            yield Finding("credit_loop", "warning", cycle, message)


HOOKS = CheckHooks(credit_loops, ["credit_loop"], harmless=frozenset({"credit_loop"}))

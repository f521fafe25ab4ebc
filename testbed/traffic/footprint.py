"""Whether a run will fit in memory. docs/scenario.md says how the figures were measured."""

import logging

from testbed.model import memory
from testbed.model.errors import CannotRun
from testbed.model.units import about_size
from testbed.scenario.size import Counts

_log = logging.getLogger(__name__)

_FLOW_BYTES, _QUEUE_PAIR_BYTES = 2500, 4500  # Even a flow that never starts takes the first.
_PLANNED_PORT_BYTES, _RUNNING_PORT_BYTES = 500, 2000
_ROUTE_BYTES = 20  # Each switch has one to each switch with hosts.
_SURELY_FREE = 200_000_000


def check_before_building(counts: Counts, flows: float) -> None:
    """It gives no warning, since `check_before_running` will."""
    ports = 2 * counts.links
    routes = counts.switches * counts.edge_switches
    least = _least_bytes(ports, flows) + ports * _PLANNED_PORT_BYTES + routes * _ROUTE_BYTES
    if least > _SURELY_FREE and least > (free := memory.free_bytes()):
        raise CannotRun(_shortage(ports, flows, f"at least {about_size(least)}", free))


def check_before_running(ports: int, flows: float, queue_pairs: float) -> None:
    least = _least_bytes(ports, flows)
    most = least + queue_pairs * _QUEUE_PAIR_BYTES
    if most > _SURELY_FREE and most > (free := memory.free_bytes()):
        message = _shortage(ports, flows, f"{about_size(least)} to {about_size(most)}", free)
        if least > free:
            raise CannotRun(message)
        _log.warning("this run may be killed: %s", message)


def _least_bytes(ports: int, flows: float) -> float:
    return ports * _RUNNING_PORT_BYTES + flows * _FLOW_BYTES


def _shortage(ports: int, flows: float, needed: str, free: float) -> str:
    return (
        f"a run of {ports:,} ports and {flows:,.0f} flow{'s' * (flows != 1)} needs {needed} of "
        f"memory, and {about_size(free)} is free: use a smaller fabric, fewer flows or 'qps', "
        "or a larger machine"
    )

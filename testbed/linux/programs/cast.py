"""Chooses the driver for each flow that a real program carries."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

from testbed.linux.programs.crowding import Crowding
from testbed.linux.programs.driver import Driver
from testbed.linux.programs.iperf3 import Iperf3
from testbed.linux.programs.perftest import Perftest
from testbed.linux.programs.ping import Ping
from testbed.linux.programs.process import Stage
from testbed.linux.programs.user import UserCommand
from testbed.model.flows import Flow

# The program whose presence shows that a kind can run.
_NEEDS = {"rxe": "ib_write_bw", "iperf3": "iperf3", "ping": "ping"}


def programs_needed(kinds: Collection[str], uses_rxe: bool) -> list[str]:
    tools = ["ip", "tc", "rdma"] if uses_rxe else ["ip", "tc"]
    return tools + [program for kind, program in _NEEDS.items() if kind in kinds]


def drivers_for(stage: Stage, flows: Sequence[Flow]) -> list[Driver]:
    makers: dict[str, Callable[[Stage, Flow], Driver]] = {
        "rxe": Perftest,
        "iperf3": Iperf3,
        "ping": Ping,
        "exec": partial(UserCommand, servers={}, crowding=Crowding(stage)),
    }
    return [makers[flow.kind](stage, flow) for flow in flows if flow.kind in makers]

"""What a scenario uses, and ways to find a setting in it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from testbed.core.flows import Flow
from testbed.core.measurement import Backend
from testbed.core.qos import NicSettings
from testbed.scenario.document import KeyPath
from testbed.scenario.schema import Scenario

KERNEL: tuple[Backend, ...] = ("kernel",)
LIVE: tuple[Backend, ...] = ("kernel", "hybrid")
MODELLED: tuple[Backend, ...] = ("sim", "hybrid")
BOTH_ENDS = (0, -1)  # of a flow: its source and its destination


@dataclass(frozen=True)
class Usage:
    """A scenario, with what only its fabric and flows can tell."""

    scenario: Scenario
    flows: Sequence[Flow]
    nics: Mapping[str, NicSettings]  # by NIC
    switches: int
    links: int
    shadowed: Sequence[str]
    has_bonds: bool = False
    jobs: Sequence[str] = ()  # the traffic entries that are training jobs

    @cached_property
    def examples(self) -> list[Flow]:
        """Lists the first flow of each entry between each two sorts of NIC."""
        sorts = {name: id(settings) for name, settings in self.nics.items()}
        firsts: dict[object, Flow] = {}
        for f in self.flows:
            firsts.setdefault((f.group, f.nics or (sorts[f.src], sorts[f.dst or f.src])), f)
        return list(firsts.values())


def has_kind(*kinds: str) -> Callable[[Usage], bool]:
    def has(usage: Usage) -> bool:
        stated = (entry.kind for entry in usage.scenario.traffic.values())
        return any(kind in kinds for kind in (*stated, *(flow.kind for flow in usage.examples)))

    return has


def where_flow(
    test: Callable[[Flow, NicSettings], object], ends: Sequence[int] = (0,)
) -> Callable[[Usage], KeyPath | None]:
    """Finds the traffic entry of a flow that meets the test, with its sender's NIC or `ends`."""

    def find(usage: Usage) -> KeyPath | None:
        ends_of = ((f, pair[end]) for f in usage.examples for pair in f.nic_pairs for end in ends)
        found = next((flow for flow, nic in ends_of if test(flow, usage.nics[nic])), None)
        return ("traffic", found.group, "kind") if found else None

    return find


def controlled_by(*kinds: type) -> Callable[[Usage], KeyPath | None]:
    return where_flow(lambda f, nic: f.kind == "roce" and isinstance(nic.congestion_control, kinds))


resequenced = where_flow(lambda flow, nic: flow.uses_rxe and nic.reorder_window, BOTH_ENDS)

"""A run's set-up beside what was measured in it."""

from dataclasses import dataclass
from functools import cached_property

from testbed.fabric.graph import Fabric
from testbed.model.flows import Flow
from testbed.model.measurement import Crossing, FlowOutcome, Measurement, PortCounts, Reordering


@dataclass(frozen=True)
class Observed:
    fabric: Fabric
    flows: list[Flow]
    measurement: Measurement

    def outcome(self, flow: Flow) -> FlowOutcome:
        return self.measurement.flows.get(flow.index) or FlowOutcome()

    def counts(self, port: str) -> PortCounts:
        return self.measurement.ports.get(port) or PortCounts()

    @cached_property
    def groups(self) -> dict[str, list[Flow]]:
        grouped: dict[str, list[Flow]] = {}
        for flow in self.flows:
            grouped.setdefault(flow.group, []).append(flow)
        return grouped

    @cached_property
    def crossings_by_flow(self) -> dict[int | None, list[Crossing]]:
        grouped: dict[int | None, list[Crossing]] = {}
        for crossing in self.measurement.crossings:
            grouped.setdefault(crossing.flow, []).append(crossing)
        return grouped

    def reorderings_of(self, flow: Flow) -> list[Reordering]:
        """Of its data. A real program has those of all real traffic between its hosts."""
        return self._reorderings.get((flow.index if flow.synthetic else -1, flow.src, flow.dst), [])

    @cached_property
    def reorderings_by_host(self) -> dict[str | None, list[Reordering]]:
        """By receiver, without the ACKs of synthetic traffic."""
        grouped: dict[str | None, list[Reordering]] = {}
        for seen in self.measurement.reorderings:
            if seen.flow < 0 or seen.src == self.flows[seen.flow].src:
                grouped.setdefault(seen.dst, []).append(seen)
        return grouped

    @cached_property
    def _reorderings(self) -> dict[tuple[int, str | None, str | None], list[Reordering]]:
        grouped: dict[tuple[int, str | None, str | None], list[Reordering]] = {}
        for seen in self.measurement.reorderings:
            grouped.setdefault((seen.flow, seen.src, seen.dst), []).append(seen)
        return grouped

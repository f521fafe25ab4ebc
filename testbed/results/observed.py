"""A run's set-up beside what was measured in it."""

from dataclasses import dataclass
from functools import cached_property

from testbed.fabric.graph import Fabric
from testbed.model.flows import Flow
from testbed.model.measurement import Crossing, FlowOutcome, Measurement, PortCounts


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

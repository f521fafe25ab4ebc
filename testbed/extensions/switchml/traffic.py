"""The flows of a SwitchML job: one for each worker, synthetic or a real program."""

from collections.abc import Iterator
from dataclasses import replace

from testbed.core.flows import Flow, UserProgram
from testbed.core.units import SECOND
from testbed.extensions.switchml.schema import AllReduce
from testbed.extensions.switchml.timing import automatic_timeout_ps
from testbed.traffic.kinds import TrafficKind
from testbed.traffic.patterns import Transfer


class SwitchmlTraffic(TrafficKind):
    def flows(self, group: str, transfers: list[Transfer], first_index: int) -> Iterator[Flow]:
        fabric, entry = self.fabric, self.scenario.traffic[group]
        assert isinstance(entry, AllReduce)
        automatic_ps = automatic_timeout_ps(fabric, transfers[0].src)
        for index, transfer in enumerate(transfers, first_index):
            flow = Flow(
                index,
                group,
                "switchml",
                transfer.src,
                None,
                entry.effective_dscp,
                entry.start,
                size=transfer.size,
                payload=entry.payload,
                timeout_ps=fabric.nics[transfer.src].settings.timeout_ps or automatic_ps,
            )
            if entry.command:
                seconds = entry.timeout / SECOND
                program = UserProgram(entry.command, None, None, None, False, False, seconds)
                flow = replace(flow, kind="exec", program=program)
            yield flow


HOOKS = {"switchml": SwitchmlTraffic}

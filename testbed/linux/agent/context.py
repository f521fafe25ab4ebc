"""What all parts of the pause agent share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from testbed.linux.agent.flow_trackers import FlowTrackers
from testbed.linux.agent.trace import Trace
from testbed.linux.layout import Layout
from testbed.linux.loop import Loop
from testbed.linux.netlink import Netlink


@dataclass
class AgentLag:
    """Sums up how the agent and Linux kept up, in wall-clock nanoseconds."""

    worst_lag_ns: int = 0  # of the agent, behind a packet or a pause
    lost_frames: int = 0
    forwarding_ns: int = 0  # in total, from arrival to departure at an idle port
    forwarded: int = 0
    worst_idle_share: float = 0.0  # of a link's busy time, lost while packets were waiting
    frozen: bool = False  # Blocking every plug at the end takes a while, and harms nothing.

    def take(self) -> "AgentLag":
        """Returns a copy, and starts counting again."""
        taken = replace(self)
        vars(self).update(vars(AgentLag(frozen=self.frozen)))
        return taken

    def lagged(self, late_ns: int) -> None:
        if late_ns > self.worst_lag_ns and not self.frozen:
            self.worst_lag_ns = late_ns


@dataclass
class AgentContext:
    layout: Layout
    loop: Loop
    netlinks: Mapping[str | None, Netlink]  # by namespace
    lag: AgentLag = field(default_factory=AgentLag)
    trace: Trace = field(default_factory=Trace)
    trackers: FlowTrackers = field(default_factory=dict)
    rest_ns: int = 0  # after reading a switch's frames, so that the next ones come in a batch
    deadline_ns: int = 0  # What reaches a host after it does not count for its flow.

    def netlink(self, node: str) -> Netlink:
        return self.netlinks[self.layout.namespace(node)]

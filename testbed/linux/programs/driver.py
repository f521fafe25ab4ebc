"""What the worker needs from whatever runs a flow with real programs."""

from collections.abc import Iterable

from testbed.linux.agent.conversations import Conversations, Key
from testbed.linux.loop import Clock
from testbed.linux.programs.crowding import Watched
from testbed.linux.programs.process import Stage
from testbed.model.flows import Flow
from testbed.model.measurement import FlowOutcome

# A receiving host, and its port or queue pair. Each host numbers its own.
Connection = tuple[str, int]


class Driver:
    """Making one starts its servers. The clock starts when all drivers are ready."""

    def __init__(self, stage: Stage, flow: Flow) -> None:
        self.stage, self.flow = stage, flow

    def ready(self) -> bool:
        """Also true once it has failed. Polled, and may take the set-up a step further."""
        return True

    def start(self, clock: Clock) -> None:
        """At the flow's start time."""
        raise NotImplementedError

    def finished(self) -> bool:
        raise NotImplementedError

    def halt(self) -> None:
        """At the flow's stop time, and at the end of the run."""
        raise NotImplementedError

    def connections(self) -> list[Connection]:
        """What tells its packets from others'."""
        return []

    def is_overhead(self, key: Key) -> bool:
        """Whether the tool only talks to itself there, and so carries none of the traffic."""
        return False

    def longest_wait_ns(self) -> int:
        """For a CPU, where that adds to a latency and nothing else would show it."""
        return 0

    def watched(self) -> list[Watched]:
        """A user's client, and then its server."""
        return []

    def outcome(self, clock: Clock, conversations: Conversations) -> FlowOutcome:
        raise NotImplementedError

    def steps(self, conversations: Conversations) -> Iterable[tuple[int, int]] | None:
        """The wall-clock time and size of each delivery. None where nothing measures them."""
        return None


def split_evenly(size: int, largest: int, fewest: int) -> tuple[int, int]:
    """A count and a piece size that make `size`, exactly if a count near the least allows."""
    least = max(fewest, -(-size // largest))
    count = next((n for n in range(least, min(2 * least, least + 5000)) if size % n == 0), least)
    return count, -(-size // count)

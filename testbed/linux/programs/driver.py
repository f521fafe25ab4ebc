"""What the worker needs from whatever runs a flow with real programs."""

from collections.abc import Iterable

from testbed.core.flows import Flow
from testbed.core.measurement import FlowOutcome
from testbed.linux.agent.flow_trackers import FlowKey, FlowTrackers
from testbed.linux.loop import Clock
from testbed.linux.programs.process import Program, RunContext
from testbed.linux.programs.runqueue_delay import ProgramDelay

# A receiving NIC or bond, and its port or queue pair. Each numbers its own.
Connection = tuple[str, int]


class Driver:
    """Runs one flow. Making it starts its servers. The clock starts when all drivers are ready."""

    def __init__(self, context: RunContext, flow: Flow) -> None:
        self.context, self.flow = context, flow
        self.nics = context.layout.devices_for(flow)  # as in `flow.hosts`
        self.client: Program | None = None
        self.server: Program | None = None
        # Of its client and then its server, where they run at a low priority and are timed.
        self.delays: list[ProgramDelay] = []

    def ready(self) -> bool:
        """Says whether it is ready or has failed. It is polled, and may advance the set-up."""
        return True

    def start(self, clock: Clock) -> None:
        """Starts the client, at the flow's start time."""
        raise NotImplementedError

    def finished(self) -> bool:
        has_ended = self.client and not self.client.running
        return bool(has_ended or (self.server and self.server.failed))

    def halt(self) -> None:
        """Stops the programs, at the flow's stop time and at the end of the run."""
        if self.client:
            self.client.halt()

    def connections(self) -> list[Connection]:
        """Returns what tells its packets from others'."""
        return []

    def is_overhead(self, key: FlowKey) -> bool:
        """Says whether the tool only talks to itself there, and carries none of the traffic."""
        return False

    def outcome(self, clock: Clock, trackers: FlowTrackers) -> FlowOutcome:
        raise NotImplementedError

    def steps(self, trackers: FlowTrackers) -> Iterable[tuple[int, int]] | None:
        """Returns each delivery's wall-clock time and size, or None if nothing measures them."""
        return None

    def _exits(self, tool: str) -> FlowOutcome:
        """Returns an outcome that says how the programs ended, and why the first one failed."""
        client, server = self.client, self.server
        failed = next((program for program in (client, server) if program and program.failed), None)
        return FlowOutcome(
            client=client.exit() if client else None,
            server=server.exit() if server else None,
            failure=failed.complaint(tool) if failed else None,
        )

    def _name(self, role: str) -> str:
        """Names the files that a program's output goes to."""
        return f"{self.flow.group}.{'-'.join(self.flow.hosts)}.{role}"

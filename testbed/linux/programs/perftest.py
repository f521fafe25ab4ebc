"""perftest's bandwidth and latency tests over rxe."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path

from testbed.core.commands import require
from testbed.core.flows import Flow
from testbed.core.measurement import FlowOutcome
from testbed.core.wire import transmission_ps
from testbed.fabric.graph import Nic
from testbed.linux import preload, rxe
from testbed.linux.agent.flow_trackers import FlowKey, FlowTracker, FlowTrackers
from testbed.linux.loop import Clock
from testbed.linux.programs import outputs, perftest_command
from testbed.linux.programs.driver import Connection, Driver
from testbed.linux.programs.process import Program, RunContext
from testbed.linux.programs.relay import Relay
from testbed.linux.programs.runqueue_delay import RunqueueMonitor
from testbed.linux.programs.sockets import free_port, is_listening

_PACKETS_IN_NAP = 8  # A bandwidth test has a whole window posted, so it need not poll meanwhile.


class Perftest(Driver):
    def __init__(
        self, context: RunContext, flow: Flow, monitor: RunqueueMonitor, library: Path | None
    ) -> None:
        super().__init__(context, flow)
        self._library = library
        self._tool = perftest_command.tool(flow)
        self._iterations, self._message = perftest_command.workload(flow)
        if note := perftest_command.rounding_note(flow):
            context.approximations.append(note)
        # The client issues the verb, and the data must go from `src` to `dst`.
        self._client_nic, server_nic = self.nics[:: -1 if flow.verb == "read" else 1]
        self._near, self._far = (
            context.layout.namespace(n.host) for n in (self._client_nic, server_nic)
        )
        self._port = free_port(self._far)
        self.server = self._launch(server_nic, "server", self._port)
        self._relay = Relay(context.loop, self._near, self._far, self._port, self._is_connected)
        self._monitor = monitor

    def ready(self) -> bool:
        if not self.client and is_listening(self._far, self._port):
            self.client = self._launch(self._client_nic, "client", self._relay.port, "127.0.0.1")
        return self._relay.holding or self.finished()

    def start(self, clock: Clock) -> None:
        self._relay.release()
        if self.flow.exchanges and self.client:
            self.delays = self._monitor.watch(self.client, self.server)

    def connections(self) -> list[Connection]:
        return [(nic.name, qp) for nic in self.nics for qp in self._queue_pairs(nic)]

    def outcome(self, clock: Clock, trackers: FlowTrackers) -> FlowOutcome:
        src, dst = self.nics
        data, answers = (self._between(trackers, *way) for way in ((src, dst), (dst, src)))
        starts = [c.first_sent_ns for c in data + answers if c.first_sent_ns]
        ends = [c.last_progress_ns for c in data + answers if c.last_progress_ns]
        outcome = self._exits(self._tool)
        outcome.start_ps = clock.scenario_ps(min(starts)) if starts else None
        outcome.bytes_delivered = sum(c.bytes for c in data)
        outcome.retransmitted_packets = sum(c.retransmitted for c in data + answers)
        failed = bool(outcome.failure)
        if not failed and self.client and self.client.exit_status == 0:
            self._read_report(self.client, outcome)
        if self.flow.size:
            whole = self._iterations * self._message * self.flow.qps
            outcome.completed = not outcome.failure and outcome.bytes_delivered == whole
        if ends and (outcome.completed or failed or self.flow.stop_ps):
            outcome.finish_ps = clock.scenario_ps(max(ends))
        return outcome

    def steps(self, trackers: FlowTrackers) -> Iterable[tuple[int, int]]:
        data = self._between(trackers, *self.nics)
        return (step for tracker in data for step in tracker.steps())

    def _between(self, trackers: FlowTrackers, src: Nic, dst: Nic) -> list[FlowTracker]:
        keys = (FlowKey(src.name, dst.name, 0, queue_pair) for queue_pair in self._queue_pairs(dst))
        return [trackers[key] for key in keys if key in trackers]

    def _read_report(self, client: Program, outcome: FlowOutcome) -> None:
        try:
            row = outputs.perftest_result(client.stdout())
            if self.flow.exchanges:
                latencies = outputs.perftest_latencies_us(client.stdout())
                scale = self.context.layout.time_scale
                outcome.latencies_us = {key: us / scale for key, us in latencies.items()}
                outcome.completed = True
        except outputs.UnreadableOutput as error:
            outcome.failure = f"{self._tool} on {client.host} ended well, but {error}"
            return
        reported = int(row["#bytes"] * row["#iterations"])
        if self.flow.size and (outcome.bytes_delivered or 0) < min(reported, self.flow.size) // 2:
            crossed = f"only {outcome.bytes_delivered} B crossed the fabric"
            outcome.failure = f"{self._tool} on {client.host} reported {reported} B, but {crossed}"

    def _launch(self, nic: Nic, role: str, port: int, *target: str) -> Program:
        flow, layout = self.flow, self.context.layout
        device = layout.rdma_device(nic), rxe.gid_index(layout, nic)
        timeout = rxe.qp_timeout(layout, flow.timeout_ps)
        flags = perftest_command.options(flow, nic, *device, timeout, port)
        if not flow.exchanges:
            # Enough to fill rxe's window, and little more, since `stop` cannot take any back.
            depth = rxe.WINDOW_PACKETS // -(-self._message // flow.payload) + 2
            flags.append(f"--tx-depth={depth}")
        argv = [require("stdbuf"), "-oL", require(self._tool), *flags, *target]
        environment = {**os.environ, "LC_ALL": "C"}
        packet_ps = transmission_ps(min(self._message, flow.payload), nic.port.rate_bps)
        napping = preload.napping(layout.wall_ns(_PACKETS_IN_NAP * packet_ps))
        if self._library and napping and not flow.exchanges:
            environment |= napping | preload.preloading(_without_spaces(self._library))
        return Program(self.context, nic.host, self._name(role), argv, environment)

    def _is_connected(self) -> bool:
        return bool(self._queue_pairs(self._client_nic))

    def _queue_pairs(self, nic: Nic) -> list[int]:
        program = self.client if nic is self._client_nic else self.server
        return outputs.perftest_queue_pairs(program.stdout()) if program else []


@functools.cache
def _without_spaces(file: Path) -> str:
    """Returns a path that LD_PRELOAD can hold, whatever the file is called."""
    return f"/proc/{os.getpid()}/fd/{os.open(file, os.O_RDONLY)}"

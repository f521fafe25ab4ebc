"""perftest's bandwidth and latency tests over rxe."""

from collections.abc import Iterable

from testbed.linux import rxe
from testbed.linux.agent.conversations import Conversation, Conversations, Key
from testbed.linux.loop import Clock
from testbed.linux.programs import outputs
from testbed.linux.programs.driver import Connection, Driver, split_evenly
from testbed.linux.programs.process import Program, Stage
from testbed.linux.programs.relay import Relay
from testbed.linux.programs.sockets import free_port, is_listening
from testbed.linux.programs.turns import Turns
from testbed.model.commands import require
from testbed.model.flows import Flow
from testbed.model.measurement import FlowOutcome
from testbed.model.wire import ECT

_MESSAGE = 65536
_ITERATIONS = (5, 100_000_000)  # perftest's bounds
_RXE_WINDOW_PACKETS = 128
_RECEIVES = 500  # The usual 512, on 64 queue pairs, is one more than rxe's completion queue holds.


class Perftest(Driver):
    def __init__(self, stage: Stage, flow: Flow) -> None:
        super().__init__(stage, flow)
        self._tool = f"ib_{flow.verb}_{'lat' if flow.exchanges else 'bw'}"
        self._iterations, self._message = self._workload()
        # The client issues the verb, and the data must go from `src` to `dst`.
        self._client_host, server_host = flow.hosts[:: -1 if flow.verb == "read" else 1]
        self._port = free_port(None)
        self._server = self._launch(server_host, "server", self._port)
        self._client: Program | None = None
        self._relay = Relay(stage.loop, self._port, self._is_connected)
        self._turns: list[Turns] = []

    def ready(self) -> bool:
        if not self._client and is_listening(None, self._port):
            self._client = self._launch(self._client_host, "client", self._relay.port, "127.0.0.1")
        return self._relay.holding or self.finished()

    def start(self, clock: Clock) -> None:
        self._relay.release()
        if self.flow.exchanges and self._client:
            lab, loop = self.stage.lab, self.stage.loop
            ports = (step[0] for step in lab.fabric.hops(*self.flow.hosts))
            trip_ns = lab.wall_ns(2 * sum(port.delay_ps for port in ports))
            self._turns = [Turns(p, loop, trip_ns) for p in (self._client, self._server)]

    def finished(self) -> bool:
        return self._server.failed or bool(self._client and not self._client.running)

    def halt(self) -> None:
        if self._client:
            self._client.halt()

    def connections(self) -> list[Connection]:
        return [(host, qp) for host in self.flow.hosts for qp in self._queue_pairs(host)]

    def longest_wait_ns(self) -> int:
        return max((turns.longest_wait_ns for turns in self._turns), default=0)

    def outcome(self, clock: Clock, conversations: Conversations) -> FlowOutcome:
        src, dst = self.flow.hosts
        data, answers = (self._between(conversations, *way) for way in ((src, dst), (dst, src)))
        starts = [c.first_sent_ns for c in data + answers if c.first_sent_ns]
        ends = [c.last_progress_ns for c in data + answers if c.last_progress_ns]
        outcome = FlowOutcome(
            start_ps=clock.scenario_ps(min(starts)) if starts else None,
            bytes_delivered=sum(c.bytes for c in data),
            retransmitted_packets=sum(c.retransmitted for c in data + answers),
            client=self._client.exit() if self._client else None,
            server=self._server.exit(),
        )
        failed = next((p for p in (self._client, self._server) if p and p.failed), None)
        if failed:
            outcome.failure = failed.complaint(self._tool)
        elif self._client and self._client.exit_status == 0:
            self._read_report(self._client, outcome)
        if self.flow.size:
            whole = self._iterations * self._message * self.flow.qps
            outcome.completed = not outcome.failure and outcome.bytes_delivered == whole
        if ends and (outcome.completed or failed or self.flow.stop_ps):
            outcome.finish_ps = clock.scenario_ps(max(ends))
        return outcome

    def steps(self, conversations: Conversations) -> Iterable[tuple[int, int]]:
        data = self._between(conversations, *self.flow.hosts)
        return (step for conversation in data for step in conversation.steps())

    def _between(self, conversations: Conversations, src: str, dst: str) -> list[Conversation]:
        keys = (Key(src, dst, 0, queue_pair) for queue_pair in self._queue_pairs(dst))
        return [conversations[key] for key in keys if key in conversations]

    def _read_report(self, client: Program, outcome: FlowOutcome) -> None:
        try:
            row = outputs.perftest_result(client.stdout())
            if self.flow.exchanges:
                latencies = outputs.perftest_latencies_us(client.stdout())
                scale = self.stage.lab.time_scale
                outcome.latencies_us = {key: us / scale for key, us in latencies.items()}
                outcome.completed = True
        except outputs.UnreadableOutput as error:
            outcome.failure = f"{self._tool} on {client.host} ended well, but {error}"
            return
        reported = int(row["#bytes"] * row["#iterations"])
        if self.flow.size and (outcome.bytes_delivered or 0) < min(reported, self.flow.size) // 2:
            crossed = f"only {outcome.bytes_delivered} B crossed the fabric"
            outcome.failure = f"{self._tool} on {client.host} reported {reported} B, but {crossed}"

    def _workload(self) -> tuple[int, int]:
        """Iterations for each queue pair, and the size of a message."""
        flow, (fewest, most) = self.flow, _ITERATIONS
        if flow.exchanges or flow.size is None:
            return flow.exchanges or most // flow.qps, flow.message or _MESSAGE
        share = -(-flow.size // flow.qps)
        count, message = split_evenly(share, _MESSAGE, fewest)
        if flow.message:
            count, message = max(-(-share // flow.message), fewest), flow.message
        if (whole := count * message * flow.qps) != flow.size:
            self.stage.approximations.append(
                f"traffic.{flow.group}.size: perftest sends five or more equal messages on each "
                f"queue pair, so each flow is {whole} B."
            )
        return count, message

    def _launch(self, host: str, role: str, port: int, *target: str) -> Program:
        flow, lab = self.flow, self.stage.lab
        options: dict[str, object] = {
            "ib-dev": lab.rdma_device(host),
            "gid-index": rxe.gid_index(lab, host),
            "tclass": flow.dscp << 2 | ECT * lab.fabric.hosts[host].nic.ect,
            "mtu": flow.payload,
            "size": self._message,
            "iters": self._iterations,
            "qp-timeout": rxe.qp_timeout(lab, flow.timeout_ps),
            "port": port,
        }
        flags = ["--CPU-freq"]
        if flow.verb == "send":
            options["rx-depth"] = _RECEIVES
        if flow.exchanges:
            flags.append("--report-unsorted")
        else:
            # Enough to fill rxe's window, and little more, since `stop` cannot take any back.
            depth = _RXE_WINDOW_PACKETS // -(-self._message // flow.payload) + 2
            options |= {"qp": flow.qps, "tx-depth": depth, "cq-mod": 1}
            flags.append("--noPeak")
        flags += (f"--{name}={value}" for name, value in options.items())
        argv = [require("stdbuf"), "-oL", require(self._tool), *flags, *target]
        return Program(self.stage, host, f"{flow.group}.{'-'.join(flow.hosts)}.{role}", argv)

    def _is_connected(self) -> bool:
        return bool(self._queue_pairs(self._client_host))

    def _queue_pairs(self, host: str) -> list[int]:
        program = self._client if host == self._client_host else self._server
        return outputs.perftest_queue_pairs(program.stdout()) if program else []

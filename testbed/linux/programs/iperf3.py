"""One TCP connection, by iperf3.

The client runs at the receiver, in reverse mode. A sending client would end the test when it had
written the last byte, and the server would discard what had yet to arrive.
"""

import functools
import itertools
import re
from collections.abc import Iterable

from testbed.core.commands import output_of, require
from testbed.core.errors import CannotRun
from testbed.core.flows import Flow
from testbed.core.measurement import FlowOutcome
from testbed.fabric.graph import Nic
from testbed.linux import namespaces
from testbed.linux.agent.flow_trackers import FlowKey, FlowTracker, FlowTrackers
from testbed.linux.loop import Clock, now_ns
from testbed.linux.programs.driver import Connection, Driver
from testbed.linux.programs.perftest_command import split_evenly
from testbed.linux.programs.process import Program, RunContext
from testbed.linux.programs.sockets import free_port, is_listening

_BLOCK = 32768
_LONGEST_S = 86400
_OLDEST = (3, 10)  # Before it, a test in reverse ignores --bytes, and there is no --bind-dev.
_THREADED = (3, 16)


@functools.cache
def _release() -> tuple[int, ...]:
    found = re.match(r"iperf (\d+)\.(\d+)", output_of([require("iperf3"), "--version"]))
    return tuple(map(int, found.groups())) if found else _THREADED


class Iperf3(Driver):
    def __init__(self, context: RunContext, flow: Flow) -> None:
        super().__init__(context, flow)
        if _release() < _OLDEST:
            raise CannotRun("this iperf3 is too old: install 3.10 or later")
        self._src, self._dst = (nic.name for nic in self.nics)
        self._port, self._data_port = (free_port(context.layout.namespace(h)) for h in flow.hosts)
        self.server = self._launch(self.nics[0], "server", ["--server", "--one-off"])
        self._whole: int | None = None
        with context.layout.inside(self.flow.src):
            control = namespaces.sysctl("net/ipv4/tcp_congestion_control").read_text().strip()
        context.approximations.append(
            f"traffic.{flow.group}: TCP uses {control}, the default of the kernel that ran it."
        )

    def ready(self) -> bool:
        namespace = self.context.layout.namespace(self.flow.src)
        return is_listening(namespace, self._port) or self.finished()

    def start(self, clock: Clock) -> None:
        flow, layout = self.flow, self.context.layout
        options = ["--client", str(layout.addresses[self._src]), "--reverse"]
        options += ["--cport", str(self._data_port), "--tos", str(flow.dscp << 2)]
        options += ["--rcv-timeout", str(_LONGEST_S * 1000)]  # A pause may outlast its two minutes.
        block = flow.payload if flow.rate_bps else _BLOCK
        bitrate = str(max(layout.wall_bps(flow.rate_bps), 8) if flow.rate_bps else 0)
        if flow.size:
            count, block = split_evenly(flow.size, block, 1)
            self._whole = count * block
            options += ["--bytes", str(self._whole)]
            if _release() >= _THREADED:
                # It checks --bytes before each block of a burst but the last, and would send on.
                bitrate += f"/{next(n for n in itertools.count(2) if (count + 1) % n)}"
            if self._whole != flow.size:
                self.context.approximations.append(
                    f"traffic.{flow.group}.size: iperf3 sends equal blocks, "
                    f"so each flow is {self._whole} B."
                )
        else:
            seconds = (clock.wall_ns(clock.deadline_ps) - now_ns()) // 10**9 + 10
            options += ["--time", str(min(seconds, _LONGEST_S))]
        options += ["--bitrate", bitrate, "--length", str(block)]
        self.client = self._launch(self.nics[1], "client", options)

    def halt(self) -> None:
        if self.server:
            self.server.halt()
        super().halt()

    def connections(self) -> list[Connection]:
        return [(self._src, self._port), (self._dst, self._data_port)]

    def is_overhead(self, key: FlowKey) -> bool:
        """TCP sends a control message again if the program that should answer waits for a CPU."""
        ends = (key.src, key.source_port), (key.dst, key.connection)
        return bool(key.source_port) and (self._src, self._port) in ends and key != self._data_key()

    def outcome(self, clock: Clock, trackers: FlowTrackers) -> FlowOutcome:
        outcome = self._exits("iperf3")
        outcome.bytes_delivered = outcome.retransmitted_packets = 0
        data = trackers.get(self._data_key())
        acks = self._acknowledgements(trackers)
        if data and acks and data.first_sent_ns and acks.last_progress_ns:
            outcome.start_ps = clock.scenario_ps(data.first_sent_ns)
            outcome.bytes_delivered = min(acks.bytes, self._whole or acks.bytes)
            outcome.retransmitted_packets = data.retransmitted
            outcome.completed = outcome.bytes_delivered == self._whole
            if outcome.completed or outcome.failure or self.flow.stop_ps:
                outcome.finish_ps = clock.scenario_ps(acks.reached_ns(outcome.bytes_delivered))
        return outcome

    def steps(self, trackers: FlowTrackers) -> Iterable[tuple[int, int]]:
        acks = self._acknowledgements(trackers)
        return acks.steps() if acks else ()

    def _data_key(self) -> FlowKey:
        return FlowKey(self._src, self._dst, self._port, self._data_port)

    def _acknowledgements(self, trackers: FlowTrackers) -> FlowTracker | None:
        return trackers.get(FlowKey(self._dst, self._src, self._data_port, self._port))

    def _launch(self, nic: Nic, role: str, options: list[str]) -> Program:
        device = self.context.layout.interface(nic)
        argv = [require("iperf3"), "-4", "--port", str(self._port), "--bind-dev", device]
        argv += [*options, "--forceflush"]
        return Program(self.context, nic.host, self._name(role), argv, may_poll=False)

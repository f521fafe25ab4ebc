"""Runs one flow's programs, and says how they did."""

import math
import os
import time
from collections.abc import Mapping, Sequence

from testbed.core.commands import require
from testbed.core.flows import Flow, UserProgram
from testbed.core.measurement import FlowOutcome
from testbed.core.units import NEVER, SECOND
from testbed.core.wire import ECT
from testbed.linux.programs import mpirun, outputs, perftest_command
from testbed.linux.programs.placeholders import EXPORTED, filled, installed
from testbed.verbs import abi
from testbed.verbs.device import IPV4_GID_INDEX, Device
from testbed.verbs.machines import Machines, Program
from testbed.verbs.process import Launch
from testbed.verbs.timeline import Group

_SERVER_GRACE_PS = SECOND  # for a server to end by itself, after its client
_LONGEST_START_PS = SECOND  # that a server may sleep for, if nothing else shows that it is ready
_PERFTEST_PORT = 18515
_SET_UP_BYTES, _MUCH_BYTES = 32_000, 1_000_000  # over sockets


class Driver:
    def __init__(self, machines: Machines, flow: Flow, group: Group) -> None:
        self.machines, self.flow, self.group = machines, flow, group
        self.devices = machines.devices_for(flow)  # as in `flow.hosts`
        self.client: Program | None = None
        self.server: Program | None = None
        self.title = "the command"
        self.wall_deadline = math.inf
        self.why_halted: str | None = None
        self._timeline = machines.scheduler.timeline
        self._tallies = machines.wiring.tallies[flow.index]

    def start_server(self) -> None:
        """Starts the server, if it has one."""

    def is_ready(self) -> bool:
        return True

    def start_client(self) -> None:
        raise NotImplementedError

    def ends_at(self) -> int:
        """Returns when the flow is over on the timeline, or NEVER while its client runs."""
        if not self.client:
            return 0
        if self.server and self.server.exit_status and self.client.ended_at is None:
            return (self.server.ended_at or 0) + _SERVER_GRACE_PS
        if self.client.ended_at is None:
            return NEVER
        lingers = self.server and self.server.ended_at is None
        return self.client.ended_at + (_SERVER_GRACE_PS if lingers else 0)

    def halt(self, why: str | None) -> None:
        """Ends the programs. Without a reason, that is no failure."""
        if self.client and self.client.ended_at is None:
            self.why_halted = why
            self.machines.halt(self.client, timed_out=bool(why))
        if self.server:
            self.machines.halt(self.server)

    def delivered(self) -> int:
        return sum(tally.received for tally in self._tallies.values())

    def outcome(self) -> FlowOutcome:
        client, server, tallies = self.client, self.server, self._tallies.values()
        first = min((tally.first_ps for tally in tallies), default=NEVER)
        outcome = FlowOutcome(
            start_ps=None if first == NEVER else first,
            completed=bool(client and client.exit_status == 0),
            bytes_delivered=self.delivered(),
            retransmitted_packets=sum(tally.retransmitted for tally in tallies),
            client=client.exit() if client else None,
            server=server.exit() if server else None,
            reliable_bytes=sum(tally.reliable for tally in tallies),
            message_rates={nic: tally.message_rate for nic, tally in self._tallies.items()},
        )
        if client and client.exit_status:
            outcome.failure = _complaint(client, self.title)
        elif server and server.exit_status:
            outcome.failure = _complaint(server, "the server")
        elif not client and server:
            outcome.failure = f"the server on {server.host} never became ready: check 'ready'"
        elif client and self.why_halted:
            outcome.failure = f"{self.title} on {client.host} {self.why_halted}"
        mishaps = [p.launch.mishap for p in (client, server) if p and p.launch.mishap]
        if outcome.failure and mishaps:
            outcome.failure = (
                f"{outcome.failure.rstrip('.')}. Before that, {', and '.join(mishaps)}"
            )
        if client and (client.exit_status is not None or self.flow.stop_ps):
            outcome.finish_ps = max((tally.last_ps for tally in tallies), default=0) or None
        return outcome

    def _start(
        self, device: Device, name: str, argv: Sequence[str], variables: Mapping[str, str]
    ) -> Program:
        launches = self.machines.scheduler.launches
        launches.append(Launch(len(launches), self.group, [self.flow]))
        return self.machines.start(device, launches[-1], name, argv, variables)

    def _name(self, role: str) -> str:
        return f"{self.flow.group}.{'-'.join(self.flow.hosts)}.{role}"


class Perftest(Driver):
    def __init__(self, machines: Machines, flow: Flow, group: Group) -> None:
        super().__init__(machines, flow, group)
        self.title = perftest_command.tool(flow)
        self._workload = perftest_command.workload(flow)
        if note := perftest_command.rounding_note(flow):
            machines.wiring.approximations[note] = None
        # The client issues the verb, and the data must go from `src` to `dst`.
        self._near, self._far = self.devices[:: -1 if flow.verb == "read" else 1]
        self._arrivals = self._tallies[self.devices[1].nic.name]
        self._port = _PERFTEST_PORT + 1 + group.index

    def start_server(self) -> None:
        self.server = self._launch(self._far, "server")

    def is_ready(self) -> bool:
        return self.machines.listens(self._far, self._port)

    def start_client(self) -> None:
        self.client = self._launch(self._near, "client", str(self._far.address))

    def halt(self, why: str | None) -> None:
        super().halt(None)  # It shows as a flow that did not finish, or that had no end.

    def delivered(self) -> int:
        return self._arrivals.received

    def outcome(self) -> FlowOutcome:
        outcome, flow = super().outcome(), self.flow
        if outcome.completed and flow.exchanges and self.client:
            try:
                outcome.latencies_us = outputs.perftest_latencies_us(self.client.text(0))
            except outputs.UnreadableOutput as error:
                outcome.failure = f"{self.title} on {self.client.host} ended well, but {error}"
        outcome.completed &= not outcome.failure
        return outcome

    def _launch(self, device: Device, role: str, *target: str) -> Program:
        timeout = qp_timeout(self.flow)
        options = perftest_command.options(
            self.flow, device.nic, device.name, IPV4_GID_INDEX, timeout, self._port
        )
        argv = [require(self.title), *options, *target]
        return self._start(device, self._name(role), argv, {**os.environ, "LC_ALL": "C"})


class UserCommand(Driver):
    def __init__(self, machines: Machines, flow: Flow, group: Group, sharer: Driver | None) -> None:
        """`sharer` is an earlier flow with the same server."""
        super().__init__(machines, flow, group)
        assert flow.program
        self._spec: UserProgram = flow.program
        self._sharer, self._started_at = sharer, 0
        self.title = filled(self._spec.command[0], installed())

    def start_server(self) -> None:
        self._started_at = self._timeline.now
        self.wall_deadline = time.monotonic() + self._spec.timeout_s
        if self._sharer and self._sharer.server:
            self.server = self._sharer.server
            self.server.launch.flows.append(self.flow)
        elif self._spec.server:
            name = f"{self.flow.group}.{self.flow.dst}.server"
            self.server = self._launch(self._spec.server, self.devices[::-1], name)

    def is_ready(self) -> bool:
        spec, server = self._spec, self.server
        if not server:
            return True
        if spec.ready_output:
            return any(spec.ready_output in server.text(stream) for stream in (0, 1))
        if spec.ready_port:
            return self.machines.listens(self.devices[1], spec.ready_port)
        has_slept_long = self._timeline.now > self._started_at + _LONGEST_START_PS
        is_waiting = has_slept_long or not self.machines.scheduler.is_sleeping(server.launch)
        return is_waiting and not server.exit_status

    def start_client(self) -> None:
        self.wall_deadline = time.monotonic() + self._spec.timeout_s
        self.client = self._launch(self._spec.command, self.devices, self._name("client"))

    def outcome(self) -> FlowOutcome:
        """Also judges what went over the hosts' own sockets, which take no time."""
        outcome, host = super().outcome(), self.flow.src
        outside = self.machines.hosts.bytes_outside_fabric(host)
        if outside is None or self._spec.ranks:
            return outcome
        inside = outcome.bytes_delivered or 0
        if outside < _SET_UP_BYTES:  # So its datagrams were data, and no library's greetings.
            outcome.reliable_bytes = inside
        elif outcome.reliable_bytes and outside > max(inside, _MUCH_BYTES):
            why = f"{host} moved more over TCP or UDP, which take no time, than over RDMA"
            self.machines.scheduler.doubts[why] = None
        return outcome

    def _launch(self, words: Sequence[str], devices: Sequence[Device], name: str) -> Program:
        """Starts a command at the first of the devices. Any second one is its peer."""
        values, launcher = self._values(devices[0], devices[-1]), self.machines.hosts.launcher
        variables = {
            **mpirun.ucx_settings(devices[0].name, IPV4_GID_INDEX, self.flow.dscp << 2 | ECT),
            **(mpirun.environment(launcher, True) if launcher else {}),
            **os.environ,
            **{f"TESTBED_{key.upper()}": str(values[key]) for key in EXPORTED},
            "PYTHONUNBUFFERED": "1",
        }
        return self._start(devices[0], name, [filled(word, values) for word in words], variables)

    def _values(self, device: Device, peer: Device) -> dict[str, object]:
        port = device.nic.port
        return {
            "address": device.address,
            "peer": peer.address,
            "interface": self.machines.hosts.interface(device),
            "gateway_mac": self.machines.fabric.ports[port.peer_port].mac.hex(":"),
            "tos": self.flow.dscp << 2 | ECT,
            "device": device.name,
            "gid_index": IPV4_GID_INDEX,
            "qp_timeout": qp_timeout(self.flow),
            **installed(),
        }


class Mpi(UserCommand):
    def start_client(self) -> None:
        if not self.machines.can_run(self.title):  # Started alone, it gets a plainer error.
            super().start_client()
            return
        launcher, ranks = self.machines.hosts.launcher, []
        assert launcher
        for rank in self._spec.ranks:
            device = self.machines.devices[rank.nic]
            argv = [filled(word, self._values(device, device)) for word in self._spec.command]
            tos = self.flow.dscp << 2 | ECT
            ranks.append(mpirun.RankCommand(rank.host, device.name, IPV4_GID_INDEX, tos, argv))
        self.wall_deadline = time.monotonic() + self._spec.timeout_s
        # Open MPI chooses the syntax of its remote commands by this shell.
        variables = {**os.environ, "PYTHONUNBUFFERED": "1", "SHELL": "/bin/sh"}
        argv = mpirun.mpirun_command(ranks, launcher)
        self.client = self._start(self.devices[0], self._name("client"), argv, variables)


def make_drivers(machines: Machines, flows: Sequence[Flow]) -> list[Driver]:
    """Gives each flow a clock of its own, unless it shares its server."""
    drivers: list[Driver] = []
    by_server: dict[tuple[str, str], Driver] = {}
    for flow, group in zip(flows, machines.scheduler.timeline.groups, strict=True):
        if not flow.program:
            drivers.append(Perftest(machines, flow, group))
            continue
        server = flow.group, machines.devices_for(flow)[-1].nic.name
        sharer = by_server.get(server) if flow.program.server else None
        make = Mpi if flow.kind == "mpi" else UserCommand
        drivers.append(make(machines, flow, sharer.group if sharer else group, sharer))
        by_server.setdefault(server, drivers[-1])
    # One command without a server may be another's, and must not wait for it on a running clock.
    lone = [
        d.group
        for d in drivers
        if d.flow.kind == "exec" and not (d.flow.program and d.flow.program.server)
    ]
    for group in lone:
        group.stops_with = lone
    return drivers


def qp_timeout(flow: Flow) -> int:
    """Returns the exponent that verbs take for the flow's timeout, rounded up."""
    return min(max(math.ceil(math.log2(flow.timeout_ps / abi.TIMEOUT_UNIT_PS)), 1), 31)


def _complaint(program: Program, title: str) -> str:
    said = program.text(1) or program.text(0)
    return outputs.complaint(title, program.host, program.exit_status, said)

"""The engine's NICs on a lab's veths, which carry all synthetic traffic."""

import contextlib
import socket
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from testbed.backends.job import Job
from testbed.backends.users_class import flushing_users_files
from testbed.core.measurement import FlowOutcome
from testbed.core.series import Curve
from testbed.core.wire import ROCE_PORT
from testbed.engine import codec
from testbed.engine.packet import Packet
from testbed.engine.workload import Workload
from testbed.fabric.graph import Nic
from testbed.lab.curves import Deliveries
from testbed.lab.socket_port import SocketPort
from testbed.linux import bpf
from testbed.linux.bonds import members_to_avoid
from testbed.linux.helper import give_up_root
from testbed.linux.layout import Layout
from testbed.linux.loop import Clock, Loop, now_ns
from testbed.linux.rerouting import Reroute
from testbed.linux.tap import Tap, attach_filter, frame_sender
from testbed.system.sudo_caller import Caller

_IPV4 = 0x0800
_HEADERS = 96
_SLOTS = 2048


@dataclass
class NicReport:
    flows: dict[int, FlowOutcome]
    counters: dict[str, dict[str, int]]
    group_curves: dict[str, Curve]
    flow_curves: dict[int, Curve]


class SyntheticNics:
    def __init__(
        self,
        job: Job,
        layout: Layout,
        reroutes: Sequence[Reroute],
        user: Caller | None,
        loop: Loop,
    ) -> None:
        self._fabric, self._loop = layout.fabric, loop
        flows = [flow for flow in job.started if flow.synthetic]
        dscps: dict[str, set[int]] = defaultdict(set)  # by host
        for flow in flows:
            for host in flow.hosts:
                dscps[host].add(flow.dscp)
        nics = (nic for host in dscps for nic in layout.fabric.hosts[host].nics)
        self._sockets = {nic.name: _Sockets(layout, nic, dscps[nic.host]) for nic in nics}
        if user:
            give_up_root(user)
        addresses = {nic: int(address) for nic, address in layout.addresses.items()}
        self._workload = Workload(layout.fabric, flows, addresses, job.seed)
        self._clock: Clock | None = None
        self._worst_lag_ns = 0
        self._ports: dict[tuple[str, int], SocketPort] = {}  # by NIC and priority
        self._deliveries = Deliveries(flows, job.sampling)
        self._ends = {
            (direction.dst, direction.dest_qp): (direction.receiver, connection, flow)
            for flow in flows
            for connection in self._workload.connections_of(flow)
            for direction in (connection.data, connection.answers)
        }
        of_hosts: dict[str, list[SocketPort]] = defaultdict(list)
        for name, own in self._sockets.items():
            nic = self._workload.nics[name]
            # What one NIC receives may give work to the host's others.
            ports = of_hosts[nic.plan.host]
            for priority, queue in nic.queues.items():
                port = SocketPort(
                    layout, nic.plan.port, own.senders[priority], queue, loop, self._lagged
                )
                self._ports[name, priority] = port
                ports.append(port)
            loop.watch(own.tap.fileno(), partial(self._receive, own.tap, ports))
        self._detours = [
            (reroute.time_ps, members_to_avoid(layout, reroute.down)) for reroute in reroutes
        ]

    def start(self, clock: Clock) -> None:
        self._clock = clock
        self.follow(self._detours)
        for port in self._ports.values():
            port.start(clock)

    def follow(self, detours: list[tuple[int, set[str]]]) -> None:
        """Avoids these members of bonds from these times on, in place of any earlier plan."""
        self._detours = detours
        for time_ps, avoided in detours:
            if time_ps and self._clock:
                self._loop.at(
                    self._clock.wall_ns(time_ps), partial(self._fail_over, time_ps, avoided)
                )
            else:
                self._fail_over(time_ps, avoided)

    def finished(self) -> bool:
        return self._workload.finished()

    def halt(self) -> None:
        self._clock = None

    def take_lag(self) -> tuple[int, int]:
        """Returns the worst lag and the number of lost frames, since the last call."""
        lag_ns, self._worst_lag_ns = self._worst_lag_ns, 0
        return lag_ns, sum(own.tap.missed() for own in self._sockets.values())

    def report(self, end_ps: int) -> NicReport:
        with flushing_users_files(self._fabric):
            flows, counters = self._workload.outcomes(), self._workload.counters()
        return NicReport(flows, counters, *self._deliveries.curves(end_ps))

    def _fail_over(self, time_ps: int, avoided: set[str]) -> None:
        """Has the bond choose a member for the queue pairs of those that have lost a path."""
        if (time_ps, avoided) not in self._detours:
            return
        for (name, priority), port in self._ports.items():
            own = self._sockets[name]
            port.send_through((own.bond_senders if name in avoided else own.senders)[priority])

    def _receive(self, tap: Tap, ports: list[SocketPort]) -> None:
        for at_ns, _, _, _, frame in tap.read():
            if not self._clock or (now := self._clock.scenario_ps(at_ns)) > self._clock.deadline_ps:
                continue
            with contextlib.suppress(codec.MalformedFrame):  # from a user's program
                if packet := codec.decode(frame):
                    self._hand_over(packet, now)
            for port in ports:
                port.pump(now)
            self._lagged(now_ns() - at_ns)

    def _hand_over(self, packet: Packet, now: int) -> None:
        # Other queue pairs belong to rxe, which may share the port.
        if end := self._ends.get((packet.flow_key.dst, packet.flow_key.dest_qp)):
            receiver, connection, flow = end
            before = connection.bytes_delivered
            receiver.receive(packet, now)
            if gain := connection.bytes_delivered - before:
                self._deliveries.add(flow, gain, now)

    def _lagged(self, late_ns: int) -> None:
        # Freezing the fabric at the deadline holds everything up, and harms nothing.
        if late_ns > self._worst_lag_ns and self._clock:
            overtime_ns = max(now_ns() - self._clock.wall_ns(self._clock.deadline_ps), 0)
            self._worst_lag_ns = max(self._worst_lag_ns, late_ns - overtime_ns)


class _Sockets:
    """Opens what a host needs, while the process still has root."""

    def __init__(self, layout: Layout, nic: Nic, dscps: set[int]) -> None:
        if nic.settings.cnp_interval_ps is not None:
            dscps = {*dscps, nic.settings.cnp_dscp}
        priorities = {nic.port.qos.dscp_priorities[dscp] for dscp in dscps}
        with layout.inside(nic.host):
            self.senders = {p: frame_sender(layout.veth(nic.port)) for p in priorities}
            self.bond_senders = {
                p: frame_sender(layout.interface(nic)) for p in priorities if nic.bond
            }
            self.tap = Tap(layout.wire(nic.port), _HEADERS, _SLOTS, _IPV4)
            is_first = nic == layout.fabric.hosts[nic.host].nics[0]
            self._sink = _sink() if is_first and nic.host not in layout.rdma_hosts else None


def _sink() -> socket.socket:
    """Keeps the host's own stack from answering RoCE with 'port unreachable'."""
    sink = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    attach_filter(sink, [bpf.MISS])
    sink.bind(("", ROCE_PORT))
    return sink

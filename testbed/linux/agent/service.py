"""The agent of a whole lab: a gate for every port, and a monitor on every switch."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from testbed.core import pause
from testbed.core.crossings import Crossing
from testbed.core.faults import Fault, SlowReceiver
from testbed.core.measurement import PortCounts
from testbed.linux import namespaces
from testbed.linux.agent.context import AgentContext, AgentLag
from testbed.linux.agent.faults import Faults
from testbed.linux.agent.flow_trackers import FlowTrackers
from testbed.linux.agent.gate import Gate
from testbed.linux.agent.host_tap import HostTap
from testbed.linux.agent.switch import SwitchMonitor
from testbed.linux.bonds import Failover
from testbed.linux.layout import Layout
from testbed.linux.loop import Clock, Loop, now_ns
from testbed.linux.netlink import ForgivingNetlink, Netlink
from testbed.linux.rerouting import Reroute
from testbed.linux.tap import Tap
from testbed.linux.tc.install import TcPlan
from testbed.linux.tc.losses import DropFilter

_RESTS_IN_RESPONSE = 8


@dataclass
class AgentReport:
    ports: dict[str, PortCounts]
    control_frames: dict[str, int]  # received, by port
    crossings: list[Crossing]
    trackers: FlowTrackers


class Agent:
    def __init__(
        self,
        layout: Layout,
        tc: TcPlan,
        reroutes: Sequence[Reroute],
        rerouted: Sequence[str],
        stays_up: bool,
        tolerable_lag_ns: int,
        loop: Loop,
    ) -> None:
        """`rerouted` are the switches whose routes ever change."""
        self._loop, self._reroutes, self._rerouted = loop, reroutes, rerouted
        self._clock: Clock | None = None
        self._table: int | None = None  # of the routes in force
        self._early_faults: list[Fault] = []  # those that were scheduled before the start
        kind = ForgivingNetlink if stays_up else Netlink
        netlinks = {
            namespace: _netlink_in(namespace, kind) for namespace in layout.ports_by_namespace
        }
        self._context = context = AgentContext(layout, loop, netlinks)
        self._lag = context.lag
        self._gates: dict[str, Gate] = {}
        self._pause_taps: dict[Gate, Tap] = {}
        for namespace, ports in layout.ports_by_namespace.items():
            with namespaces.inside(namespace):
                for port in ports:
                    gate = self._gates[port.name] = Gate(context, tc.queues[port.name])
                    if port.node in layout.fabric.hosts:
                        self._pause_taps[gate] = Tap(layout.wire(port), 60, 256, pause.ETHERTYPE)
                        loop.watch(
                            self._pause_taps[gate].fileno(), partial(self._read_pauses, gate)
                        )
        # A pause can wait for two rests, to be sent and to be read. Both come out of the response.
        quickest_ns = min(gate.response_ns for gate in self._gates.values())
        context.rest_ns = min(quickest_ns, tolerable_lag_ns) // _RESTS_IN_RESPONSE
        self._faults = Faults(context, tc.drop_filters, self._gates)
        self._failover = Failover(layout, netlinks)
        self._host_taps: dict[str, HostTap] = {}  # by port
        faulty = {name for d in tc.drop_filters for name in (d.sender.name, d.sender.peer_port)}
        for gate in self._pause_taps:
            port, rx_buffers = gate.port, self._faults.rx_buffers
            if port.name in rx_buffers or port.name in faulty or port.peer in layout.fabric.hosts:
                with layout.inside(port.node):
                    self._host_taps[port.name] = HostTap(context, gate, rx_buffers)
        self._switches: dict[str, SwitchMonitor] = {}
        for name, switch in layout.fabric.switches.items():
            with layout.inside(name):
                self._switches[name] = SwitchMonitor(context, switch, self._gates, self._host_taps)
            self._faults.pausers |= self._switches[name].pausers

    def schedule_fault(self, fault: Fault) -> None:
        if self._clock:
            self._faults.schedule(fault, self._clock)
        else:
            self._early_faults.append(fault)

    def equip(self, fault: Fault, drop_filters: list[DropFilter]) -> None:
        """Readies the agent for a fault that the scenario did not have."""
        self._faults.equip(fault, drop_filters)
        ends = {name for drop in drop_filters for name in (drop.sender.name, drop.sender.peer_port)}
        ends |= {fault.port} if isinstance(fault, SlowReceiver) else set()
        for gate in self._pause_taps:
            if gate.port.name in ends and gate.port.name not in self._host_taps:
                with self._context.layout.inside(gate.port.node):
                    tap = HostTap(self._context, gate, self._faults.rx_buffers)
                self._host_taps[gate.port.name] = tap
        for monitor in self._switches.values():
            monitor.forget_flows()

    def end_fault(self, fault: Fault) -> None:
        self._faults.turn(fault, False, now_ns())

    def replace_reroutes(self, reroutes: Sequence[Reroute]) -> None:
        """Follows these from now on, at every switch. Of those that are past, the last holds."""
        assert self._clock
        self._reroutes, self._rerouted = reroutes, list(self._switches)
        now_ps = self._clock.scenario_ps(now_ns())
        for reroute in [reroute for reroute in reroutes if reroute.time_ps <= now_ps][-1:]:
            self._reroute(reroute, now_ns())
        for reroute in (reroute for reroute in reroutes if reroute.time_ps > now_ps):
            self._faults.by(self._clock, reroute.time_ps, partial(self._reroute, reroute))

    def start(self, clock: Clock) -> None:
        self._clock = clock
        self._context.deadline_ns = deadline_ns = clock.wall_ns(clock.deadline_ps)
        self._lag.worst_lag_ns = 0
        # Even a run with no packets at all shows whether timers are kept.
        self._loop.at(clock.epoch_ns, lambda: self._lag.lagged(now_ns() - clock.epoch_ns))
        self._loop.at(deadline_ns, self.freeze)
        for fault in self._early_faults:
            self.schedule_fault(fault)
        for reroute in self._reroutes:
            self._faults.by(clock, reroute.time_ps, partial(self._reroute, reroute))

    def take_notes(self) -> "array[int]":
        return self._context.trace.take()

    def bytes_received(self, *, by_hosts: bool = False) -> int:
        gates = self._pause_taps if by_hosts else self._gates.values()
        return sum(queue.rx_bytes for gate in gates for queue in gate.counts.priorities.values())

    def peak_buffer_bytes(self) -> dict[str, int]:
        return {name: monitor.buffer.peak for name, monitor in self._switches.items()}

    def read_port(self, name: str) -> tuple[PortCounts, dict[int | None, int], set[int]]:
        """Returns a port's counts so far, its queues' depths, and its paused priorities."""
        assert self._clock
        gate, queued = self._gates[name], dict[int | None, int]()
        self._faults.count_drops(gate, self._clock)
        if monitor := self._switches.get(gate.port.node):
            egress = monitor.egress_of(gate)
            monitor.note_peaks(egress)
            queued = {priority: queue.occupancy.bytes for priority, queue in egress.queues.items()}
            queued[None] = egress.occupancy.bytes
        return gate.counts_so_far(), queued, set(gate.paused)

    def take_lag(self) -> AgentLag:
        """Returns how the agent and Linux have kept up since the last call."""
        for monitor in self._switches.values():
            monitor.update_lag()
        self._read_host_taps()
        return self._lag.take()

    def forget_history(self) -> None:
        for monitor in self._switches.values():
            monitor.forget_flows()
        for gate in self._gates.values():
            for edges in gate.pause_edges_ns.values():
                edges.clear()
        self._context.trace.clear()
        self._context.trackers.clear()

    def freeze(self) -> None:
        if self._lag.frozen:
            return
        self._lag.frozen = True
        for monitor in self._switches.values():
            monitor.freeze()
        for gate in self._gates.values():
            gate.freeze()
        self._faults.freeze()

    def report(self) -> AgentReport:
        """Returns all that the agent saw, once it is frozen."""
        clock = self._clock
        assert clock
        crossings = [one for monitor in self._switches.values() for one in monitor.finish()]
        self._read_host_taps()
        for gate in self._gates.values():
            self._faults.count_drops(gate, clock)
            gate.counts.firsts_ps = {k: clock.scenario_ps(ns) for k, ns in gate.firsts_ns.items()}
            for priority, edges in gate.pause_edges_ns.items():
                gate.counts.priorities[priority].pause_edges_ps = [*map(clock.scenario_ps, edges)]
        return AgentReport(
            {name: gate.counts for name, gate in self._gates.items()},
            {name: gate.control_frames for name, gate in self._gates.items()},
            crossings,
            self._context.trackers,
        )

    def abandon(self) -> None:
        """Frees rxe's packets when the worker has died, in case their sender is killed next."""
        for gate in self._gates.values():
            gate.release()

    def _reroute(self, reroute: Reroute, due_ns: int) -> None:
        if reroute not in self._reroutes or reroute.table == self._table:
            return
        self._table = reroute.table
        for name in self._rerouted:
            self._switches[name].reroute(reroute.table)
        self._failover.select(reroute.table)

    def _read_host_taps(self) -> None:
        for gate, tap in self._pause_taps.items():
            self._read_pauses(gate)
            self._lag.lost_frames += tap.missed()
        self._lag.lost_frames += sum(tap.catch_up() for tap in self._host_taps.values())

    def _read_pauses(self, gate: Gate) -> None:
        for at_ns, _, _, _, frame in self._pause_taps[gate].read_all():
            gate.on_frame(frame, at_ns)


def _netlink_in(namespace: str | None, kind: type[Netlink]) -> Netlink:
    with namespaces.inside(namespace):
        return kind()

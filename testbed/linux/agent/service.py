"""The agent of a whole lab: a gate for every port, and a watch on every switch."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from testbed.linux import namespaces
from testbed.linux.agent.conversations import Conversations
from testbed.linux.agent.doorstep import Doorstep
from testbed.linux.agent.faults import Faults
from testbed.linux.agent.gate import Gate
from testbed.linux.agent.switch import SwitchWatch
from testbed.linux.agent.timeliness import Timeliness
from testbed.linux.agent.trace import Trace
from testbed.linux.lab import Lab
from testbed.linux.loop import Clock, Loop, now_ns
from testbed.linux.netlink import Netlink
from testbed.linux.rerouting import Reroute
from testbed.linux.tap import Tap
from testbed.linux.tc.install import TcPlan
from testbed.model import pause
from testbed.model.measurement import Crossing, PortCounts


@dataclass
class AgentReport:
    ports: dict[str, PortCounts]
    control_frames: dict[str, int]  # received, by port
    peak_buffer_bytes: dict[str, int]
    crossings: list[Crossing]
    conversations: Conversations
    timeliness: Timeliness


class Agent:
    def __init__(self, lab: Lab, tc: TcPlan, reroutes: Sequence[Reroute], loop: Loop) -> None:
        self._loop, self._reroutes = loop, reroutes
        self._trace = trace = Trace()
        self._timeliness = timeliness = Timeliness()
        self._conversations: Conversations = {}
        self._gates: dict[str, Gate] = {}
        self._host_taps: dict[Gate, Tap] = {}
        netlinks = {}
        for namespace, ports in lab.ports_by_namespace.items():
            with namespaces.inside(namespace):
                netlinks[namespace] = netlink = Netlink()
                for port in ports:
                    gate = Gate(lab, tc.queues[port.name], netlink, loop, timeliness, trace)
                    self._gates[port.name] = gate
                    if port.node in lab.fabric.hosts:
                        tap = self._host_taps[gate] = Tap(lab.wire(port), 60, 256, pause.ETHERTYPE)
                        loop.watch(tap.fileno(), partial(self._read_pauses, gate))
        self._faults = Faults(lab, tc.droppers, self._gates, netlinks, loop, timeliness)
        self._doorsteps: dict[str, Doorstep] = {}
        faulty = {node for d in tc.droppers for node in (d.sender.node, d.sender.peer)}
        for gate in self._host_taps:
            intake, name = self._faults.intakes.get(gate.port.name), gate.port.node
            if intake or name in faulty:
                with namespaces.inside(lab.namespace(name)):
                    doorstep = Doorstep(lab, gate, intake, loop, self._conversations, trace)
                    self._doorsteps[name] = doorstep
        self._watches: list[SwitchWatch] = []
        shared = (loop, timeliness, self._conversations, self._doorsteps, trace)
        for name, switch in lab.fabric.switches.items():
            with namespaces.inside(lab.namespace(name)):
                watch = SwitchWatch(
                    lab, switch, self._gates, netlinks[lab.namespace(name)], *shared
                )
            self._watches.append(watch)
            self._faults.pausers |= watch.pausers

    def start(self, clock: Clock) -> None:
        deadline_ns = clock.wall_ns(clock.deadline_ps)
        for watch in self._watches:
            watch.deadline_ns = deadline_ns
        for doorstep in self._doorsteps.values():
            doorstep.deadline_ns = deadline_ns
        self._timeliness.worst_lag_ns = 0
        # Even a run with no packets at all shows whether timers are kept.
        self._loop.at(clock.epoch_ns, lambda: self._timeliness.lagged(now_ns() - clock.epoch_ns))
        self._loop.at(deadline_ns, self.freeze)
        self._faults.start(clock)
        for reroute in self._reroutes:
            self._faults.by(clock, reroute.time_ps, partial(self._reroute, reroute))

    def take_notes(self) -> "array[int]":
        return self._trace.take()

    def bytes_to_hosts(self) -> int:
        counts = (c for gate in self._host_taps for c in gate.counts.priorities.values())
        return sum(queue.rx_bytes for queue in counts)

    def freeze(self) -> None:
        if self._timeliness.frozen:
            return
        self._timeliness.frozen = True
        for watch in self._watches:
            watch.freeze()
        for gate in self._gates.values():
            gate.freeze()
        self._faults.freeze()

    def report(self, clock: Clock) -> AgentReport:
        crossings = [crossing for watch in self._watches for crossing in watch.finish()]
        for gate, tap in self._host_taps.items():
            self._read_pauses(gate)
            self._timeliness.missed_sightings += tap.missed()
        self._timeliness.missed_sightings += sum(d.finish() for d in self._doorsteps.values())
        self._faults.count_drops(clock)
        for gate in self._gates.values():
            gate.counts.firsts_ps = {k: clock.scenario_ps(ns) for k, ns in gate.firsts_ns.items()}
            for priority, edges in gate.pause_edges_ns.items():
                gate.counts.priorities[priority].pause_edges_ps = [*map(clock.scenario_ps, edges)]
        return AgentReport(
            {name: gate.counts for name, gate in self._gates.items()},
            {name: gate.control_frames for name, gate in self._gates.items()},
            {watch.switch.name: watch.buffer.peak for watch in self._watches},
            crossings,
            self._conversations,
            self._timeliness,
        )

    def abandon(self) -> None:
        """The worker has died. Leave no rxe packet held, in case its sender is killed next."""
        for gate in self._gates.values():
            gate.release()

    def _reroute(self, reroute: Reroute, due_ns: int) -> None:
        for watch in self._watches:
            if watch.switch.name in reroute.switches:
                watch.reroute(reroute.table)

    def _read_pauses(self, gate: Gate) -> None:
        for at_ns, _, _, _, frame in self._host_taps[gate].read_all():
            gate.on_frame(frame, at_ns)

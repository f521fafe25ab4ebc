"""The agent of a whole lab: a gate for every port, and a watch on every switch."""

from dataclasses import dataclass
from functools import partial

from testbed.linux import namespaces
from testbed.linux.agent.conversations import Conversations
from testbed.linux.agent.gate import Gate
from testbed.linux.agent.switch import SwitchWatch
from testbed.linux.agent.timeliness import Timeliness
from testbed.linux.lab import Lab
from testbed.linux.loop import Clock, Loop, now_ns
from testbed.linux.netlink import Netlink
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
    def __init__(self, lab: Lab, tc: TcPlan, loop: Loop) -> None:
        self._loop = loop
        self._timeliness = timeliness = Timeliness()
        self._conversations: Conversations = {}
        self._gates: dict[str, Gate] = {}
        self._host_taps: dict[Gate, Tap] = {}
        netlinks = {}
        for namespace, ports in lab.ports_by_namespace.items():
            with namespaces.inside(namespace):
                netlinks[namespace] = netlink = Netlink()
                for port in ports:
                    gate = Gate(lab, tc.queues[port.name], netlink, loop, timeliness)
                    self._gates[port.name] = gate
                    if port.node in lab.fabric.hosts:
                        tap = self._host_taps[gate] = Tap(lab.wire(port), 60, 256, pause.ETHERTYPE)
                        loop.watch(tap.fileno(), partial(self._read_pauses, gate))
        self._watches = []
        for name, switch in lab.fabric.switches.items():
            with namespaces.inside(lab.namespace(name)):
                shared = (netlinks[lab.namespace(name)], loop, timeliness, self._conversations)
                self._watches.append(SwitchWatch(lab, switch, self._gates, *shared))

    def start(self, clock: Clock) -> None:
        deadline_ns = clock.wall_ns(clock.deadline_ps)
        for watch in self._watches:
            watch.deadline_ns = deadline_ns
        self._timeliness.worst_lag_ns = 0
        # Even a run with no packets at all shows whether timers are kept.
        self._loop.at(clock.epoch_ns, lambda: self._timeliness.lagged(now_ns() - clock.epoch_ns))
        self._loop.at(deadline_ns, self.freeze)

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

    def report(self, clock: Clock) -> AgentReport:
        crossings = [crossing for watch in self._watches for crossing in watch.finish()]
        for gate, tap in self._host_taps.items():
            self._read_pauses(gate)
            self._timeliness.missed_sightings += tap.missed()
        for gate in self._gates.values():
            gate.counts.firsts_ps = {k: clock.scenario_ps(ns) for k, ns in gate.firsts_ns.items()}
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

    def _read_pauses(self, gate: Gate) -> None:
        for at_ns, _, _, _, frame in self._host_taps[gate].read_all():
            gate.on_frame(frame, at_ns)

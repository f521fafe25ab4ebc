"""Starts and stops a scenario's faults on time, and counts what they dropped."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from testbed.linux import namespaces
from testbed.linux.agent.gate import Gate
from testbed.linux.agent.ingress import Pauser
from testbed.linux.agent.intake import Intake
from testbed.linux.agent.timeliness import Timeliness
from testbed.linux.lab import Lab
from testbed.linux.loop import Clock, Loop, now_ns
from testbed.linux.netlink import Netlink
from testbed.linux.quick_requests import switch_request
from testbed.linux.tc.losses import Dropper
from testbed.model.faults import Fault, LinkDown, PauseDelay, PauseStorm, SlowReceiver


class Faults:
    def __init__(
        self,
        lab: Lab,
        droppers: Sequence[Dropper],
        gates: Mapping[str, Gate],
        netlinks: Mapping[str | None, Netlink],
        loop: Loop,
        timeliness: Timeliness,
    ) -> None:
        self.intakes: dict[str, Intake] = {}  # by port
        self.pausers: dict[str, Pauser] = {}  # of the hosts that pause, and of every switch
        self._lab, self._droppers, self._gates = lab, droppers, gates
        self._netlinks, self._loop, self._timeliness = netlinks, loop, timeliness
        for fault in lab.fabric.faults:
            if isinstance(fault, SlowReceiver | PauseStorm):
                self._equip(fault)

    def start(self, clock: Clock) -> None:
        faults = self._lab.fabric.faults
        # Stops come first, for a fault that begins where another ends.
        for fault in faults:
            if fault.stop_ps:
                self.by(clock, fault.stop_ps, partial(self._set, fault, False))
        for fault in faults:
            if isinstance(fault, PauseStorm):  # Its first frame must not be early.
                self._at(clock.wall_ns(fault.start_ps), partial(self._set, fault, True))
            else:
                self.by(clock, fault.start_ps, partial(self._set, fault, True))

    def by(self, clock: Clock, time_ps: int, change: Callable[[int], None]) -> None:
        """What is due at the start is done at once, or the first packet might beat it."""
        if time_ps:
            self._at(clock.wall_ns(time_ps), change)
        else:
            change(clock.epoch_ns)

    def freeze(self) -> None:
        for pauser in self.pausers.values():
            pauser.silenced = True
        for intake in self.intakes.values():
            intake.freeze()

    def count_drops(self, clock: Clock) -> None:
        for dropper in self._droppers:
            gate, fault = self._gates[dropper.sender.name], dropper.fault
            for priority, counter in dropper.counters.items():
                use = self._far_end(dropper).action_use(counter)
                if use.packets:
                    gate.count_drops(priority, fault.kind, use.packets)
                    first_ns = max(now_ns() - use.since_first_ns, clock.wall_ns(fault.start_ps))
                    firsts = gate.firsts_ns
                    firsts["first_drop"] = min(firsts.get("first_drop", first_ns), first_ns)

    def drops_so_far(self) -> Counter[tuple[str, int, str]]:
        """By port, priority and cause."""
        drops: Counter[tuple[str, int, str]] = Counter()
        for dropper in self._droppers:
            for priority, counter in dropper.counters.items():
                use = self._far_end(dropper).action_use(counter)
                drops[dropper.sender.name, priority, dropper.fault.kind] += use.packets
        return +drops

    def _at(self, due_ns: int, change: Callable[[int], None]) -> None:
        def make() -> None:
            if not self._timeliness.frozen:
                change(due_ns)
                self._timeliness.lagged(now_ns() - due_ns)

        self._loop.at(due_ns, make)

    def _equip(self, fault: SlowReceiver | PauseStorm) -> None:
        lab, name, gate = self._lab, fault.port, self._gates[fault.port]
        namespace = lab.namespace(gate.port.node)
        with namespaces.inside(namespace):
            if name not in self.pausers:
                peer = self._gates[lab.fabric.opposite(gate.port).name]
                self.pausers[name] = Pauser(lab, gate, peer, self._loop)
            if isinstance(fault, SlowReceiver) and name not in self.intakes:
                netlink = self._netlinks[namespace]
                self.intakes[name] = Intake(lab, gate, self.pausers[name], netlink, self._loop)

    def _far_end(self, dropper: Dropper) -> Netlink:
        return self._netlinks[self._lab.namespace(dropper.sender.peer)]

    def _set(self, fault: Fault, on: bool, due_ns: int) -> None:
        droppers = [dropper for dropper in self._droppers if dropper.fault is fault]
        for dropper in droppers:
            self._far_end(dropper).ask(switch_request(dropper.switch, on=on))
        if isinstance(fault, LinkDown):
            self._set_link([dropper.sender.name for dropper in droppers], on, due_ns)
        elif isinstance(fault, PauseDelay):
            self._gates[fault.port].delay_ns = self._lab.wall_ns(fault.delay_ps) if on else 0
        elif isinstance(fault, PauseStorm):
            pauser = self.pausers[fault.port]
            for priority in sorted(fault.priorities):
                (pauser.hold if on else pauser.release)(priority, due_ns)
        elif isinstance(fault, SlowReceiver) and on:
            self.intakes[fault.port].slow_down(fault)
        elif isinstance(fault, SlowReceiver):
            self.intakes[fault.port].recover()

    def _set_link(self, ends: Sequence[str], down: bool, due_ns: int) -> None:
        for name in ends:
            self._gates[name].set_link(down=down)
        for name in ends:
            if not down and name in self.pausers:
                self.pausers[name].remind(due_ns)

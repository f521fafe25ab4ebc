"""The process that runs a hybrid lab's modelled fabric, and joins the real hosts to it."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from testbed.backends.hybrid_time_scale import Timing, tolerance_ps
from testbed.backends.job import Job
from testbed.backends.modelled import Modelled, import_ahead, open_captures
from testbed.backends.users_class import flushing_users_files
from testbed.core.faults import Fault, FaultSwitches
from testbed.core.measurement import Measurement
from testbed.engine.faults import FaultInjector
from testbed.engine.pausing import PauseControl
from testbed.engine.readout import port_counts
from testbed.engine.real.cable import Cable
from testbed.engine.real.watch import Timebase
from testbed.engine.switch.forwarding import SwitchPort
from testbed.engine.switch.queue import Queue
from testbed.lab.base import PortState
from testbed.lab.health import Lag
from testbed.lab.hybrid.flow_table import FlowTable
from testbed.lab.hybrid.host import RealNic
from testbed.lab.hybrid.pacer import Pacer
from testbed.linux.agent.flow_trackers import FlowTrackers
from testbed.linux.helper import give_up_root
from testbed.linux.layout import Layout
from testbed.linux.loop import Clock, Loop
from testbed.linux.tap import CapturedFrame
from testbed.system.sudo_caller import Caller

RT_PRIORITY = 50
_MOST_CONTROL_BYTES = 2000  # more than all that iperf3 says on its control connection


@dataclass
class ModelStatus:
    now_ps: int
    ended: bool
    bytes_delivered: int
    worst_lag_ns: int


class HybridModel:
    _admits_changes_by_hand = True  # in a lab that stays up, whose `status` tells of them

    def __init__(
        self, job: Job, layout: Layout, timing: Timing, user: Caller | None, loop: Loop
    ) -> None:
        self._layout, self._timing, self._loop = layout, timing, loop
        forgiving = job.stays_up and self._admits_changes_by_hand
        real = {
            name: nic for name, nic in layout.devices.items() if nic.host not in layout.modelled
        }
        hosts = {
            name: RealNic(layout, nic.port, timing.cushion_ps, forgiving)
            for name, nic in real.items()
        }
        self._files = contextlib.ExitStack()
        captures = open_captures(job, self._files)
        if user:
            import_ahead(job)
            give_up_root(user, keep_net_admin=bool(hosts))  # Linux asks for it at each refill.
        addresses = {nic: int(address) for nic, address in layout.addresses.items()}
        faultless = replace(job, fabric=replace(job.fabric, faults=[]))  # The lab schedules them.
        self._modelled = modelled = Modelled(faultless, addresses, captures)
        self._network, self._workload = modelled.network, modelled.workload
        self._toggles, self._switches = FaultInjector(self._network), FaultSwitches()
        self._lag = Lag(layout.wall_ns(tolerance_ps(job.fabric, job.flows)))
        self._timebase = Timebase(layout.time_scale)
        self._hosts = list(hosts.values())
        cables = {name: host.plug_into(self._network.nics[name]) for name, host in hosts.items()}
        stamps = {name: layout.stamps(nic, job.flows) for name, nic in real.items()}
        self._flow_table = FlowTable(self._network, self._workload, cables, stamps, self._timebase)
        self._admit: Callable[[Cable, Iterable[CapturedFrame]], None] = self._flow_table.take
        for chip in modelled.switch_programs:
            self._flow_table.hand_over(chip.results_for_programs())
        self._pacer: Pacer

    def schedule_fault(self, fault: Fault) -> None:
        clock, toggle = self._network.clock, partial(self._turn, fault)
        self._switches.expect(fault)
        if fault.stop_ps is not None:
            clock.call_at(fault.stop_ps, partial(toggle, False))
        if fault.start_ps > clock.now:
            clock.call_at(fault.start_ps, partial(toggle, True))
        else:
            toggle(True)  # ahead of the first packets

    def add_faults(self, faults: Iterable[Fault]) -> None:
        for fault in faults:
            self.schedule_fault(fault)
        self._pacer.wake()

    def end_faults(self, faults: Iterable[Fault]) -> None:
        self._pacer.turn()  # An idle model's clock stands still.
        for fault in faults:
            self._turn(fault, False)
        self._pacer.wake()

    def start(self, clock: Clock) -> None:
        """Starts the model. What the hosts have sent so far enters the fabric at time 0."""
        self._timebase.epoch_ns = clock.epoch_ns
        grain_ps, rest_ns = self._timing.grain_ps, self._timing.rest_ns
        virtual, loop = self._network.clock, self._loop
        self._pacer = Pacer(virtual, clock, loop, grain_ps, rest_ns, self._read_taps, self._serve)
        for host in self._hosts:
            loop.watch(host.tap.fileno(), partial(host.hear, self._pacer.wake))
        if self._hosts:  # Even a run with no packets at all shows whether timers are kept.
            virtual.call_at(0, partial(self._note_lag, 0))
        else:
            self.end_with_flows(0)

    def end_with_flows(self, earliest_ps: int) -> None:
        """Ends the run once the synthetic flows have finished, and no sooner than that time."""
        self._workload.on_finished = lambda: self._pacer.end_at(earliest_ps)
        if self._workload.finished():
            self._pacer.end_at(earliest_ps)

    def flows_finished(self) -> bool:
        return self._workload.finished()

    def packets_sent(self) -> int:
        return sum(port.tx_packets for port in self._network.nics.values())

    def status(self) -> ModelStatus:
        self._refill_all_gates()
        real_bytes = sum(tracker.bytes for tracker in self._flow_table.trackers.values())
        delivered = real_bytes + self._workload.bytes_delivered()
        now_ps, ended = self._network.clock.now, self._pacer.has_ended()
        return ModelStatus(now_ps, ended, delivered, self._lag.worst_ns)

    def take_lag(self) -> tuple[Lag, int, list[str]]:
        """Returns the lag and the number of lost frames since the last call, and other doubts."""
        lag = self._lag.take()
        return lag, sum(host.take_lost_frames() for host in self._hosts), self._doubts()

    def longest_nic_idle_ps(self) -> int:
        """Returns the time in all that a NIC had no frame of the connection that fared worst."""
        streams = self._flow_table.streams
        return max((s.dry_ps for s in streams if s.payload_bytes > _MOST_CONTROL_BYTES), default=0)

    def read_port(self, name: str) -> PortState:
        port = self._network.ports[name]
        paused = {lane.priority for lane in port.lanes if lane.paused}
        state = PortState(port_counts(port, self._network.clock.now), paused=paused)
        if isinstance(port, SwitchPort):
            state.queued_bytes = {q.priority: q.bytes for q in port.lanes if isinstance(q, Queue)}
            state.queued_bytes[None] = port.depth
        return state

    def forget_history(self) -> None:
        """Forgets events and idle connections. The ports' counters stay."""
        self._pacer.turn()  # An idle model's clock stands still, and its counters with it.
        self._refill_all_gates()
        self._flow_table.trim()
        self._forget_events()

    def read(self, measurement: Measurement) -> tuple[Measurement, FlowTrackers]:
        """Stops the model, and fills in a run's measurement."""
        self._pacer.stop()
        self._files.close()
        with flushing_users_files(self._layout.fabric):
            self._modelled.read(measurement, self._flow_table.flow_keys)
        # These wait in the model's clock, which has not come to their times.
        early = sum(stream.yet_to_enter for stream in self._flow_table.streams)
        measurement.packets_in_flight -= early
        return measurement, self._flow_table.trackers

    def abandon(self) -> None:
        """Frees rxe's packets when the worker has died, in case their sender is killed next."""
        for host in self._hosts:
            host.gate.remove()

    def _turn(self, fault: Fault, on: bool) -> None:
        if self._switches.turn(fault, on):
            getattr(self._toggles, fault.kind)(fault, self._network.ports[fault.port], on)

    def _doubts(self) -> list[str]:
        return []

    def _forget_events(self) -> None:
        self._network.events.clear()
        for port in self._network.ports.values():
            if isinstance(port.control, PauseControl):
                for hold in port.control.holds.values():
                    del hold.edges_ps[:]

    def _refill_all_gates(self) -> None:
        """Refills every gate, since a packet that Linux splits only later may need a full one."""
        for host in self._hosts:
            self._refill_gates(host, thoroughly=True)

    def _read_taps(self) -> None:
        for host in self._hosts:
            if host.tap.has_frames():
                self._admit(host.cable, host.tap.read_all())

    def _serve(self, due_ps: int) -> None:
        """Refills the hosts' gates, and gives the hosts the frames that have reached them."""
        for host in self._hosts:
            if self._refill_gates(host, thoroughly=False):
                self._note_lag(due_ps)
            cable = host.cable
            if frames := len(cable.outbox):
                self._deliver(host)
                later_ns = self._layout.wall_ns(cable.later_ps)
                self._lag.note(self._timebase.wall_ns(cable.first_due), frames, later_ns)

    def _refill_gates(self, host: RealNic, *, thoroughly: bool) -> bool:
        return host.make_room(thoroughly=thoroughly)

    def _deliver(self, host: RealNic) -> None:
        host.refused_frames += host.empty_outbox()

    def _note_lag(self, due_ps: int) -> None:
        self._lag.note(self._timebase.wall_ns(due_ps))

"""A kernel lab that stays up."""

import gc
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from testbed.backends import kernel
from testbed.backends.kernel_traffic import Traffic
from testbed.labs.inside.overruns import Overrun, overruns
from testbed.labs.inside.readings import Reading, Review
from testbed.labs.job import LabJob
from testbed.linux import rerouting
from testbed.linux.agent.service import Agent
from testbed.linux.agent.timeliness import Timeliness
from testbed.linux.counters import read_counters
from testbed.linux.helper import Helper
from testbed.linux.lab import Lab
from testbed.linux.loop import Clock, Loop
from testbed.live import pace, trust
from testbed.model.measurement import Measurement, PortCounts


class KeptKernel:
    def __init__(self, job: LabJob, lab: Lab, loop: Loop) -> None:
        self._lab, blank = lab, Measurement()
        tc = kernel.build(job, lab, blank)
        self.approximations = blank.approximations
        make = partial(_Agent, lab, tc, rerouting.install(lab, job.duration_ps))
        self._agent = Helper("the pause agent", lab.journal, make, kernel.AGENT_URGENCY)
        self._traffic = Traffic(replace(job, flows=job.traffic), lab, loop)
        self._worst_lag_ns = 0

    @staticmethod
    def time_scale_for(job: LabJob) -> int:
        scale = job.time_scale or max(
            pace.automatic_scale(job.fabric, flows) for flows in (job.load, job.flows)
        )
        kernel.check_tc_can_hold(job.fabric, scale)
        return scale

    def prepare(self, heartbeat: Callable[[], None]) -> None:
        self._traffic.prepare(heartbeat)

    def start(self, clock: Clock) -> None:
        self._agent.call(_Agent.start, clock)
        self._traffic.start(clock)

    def review(self) -> Review:
        timeliness, progress = self._agent.call(_Agent.review)
        self._traffic.review(timeliness)
        self._worst_lag_ns = max(self._worst_lag_ns, timeliness.worst_lag_ns)
        return Review(
            trust.doubts(self._lab.fabric, (), self._lab.time_scale, timeliness), progress
        )

    def read(self) -> dict[str, Reading]:
        # One port a call, lest the agent be late.
        readings = {name: self._agent.call(_Agent.read, name) for name in self._lab.fabric.ports}
        ports = {name: reading.counts for name, reading in readings.items()}
        read_counters(self._lab, Measurement(ports=ports), dict.fromkeys(ports, 0))
        for (name, priority, cause), number in self._agent.call(_Agent.fault_drops).items():
            for counts in (ports[name], ports[name].priorities[priority]):
                counts.drops[cause] = counts.drops.get(cause, 0) + number
        return readings

    def overruns(self, ports: Mapping[str, PortCounts]) -> list[Overrun]:
        lab, peak_buffers = self._lab, self._agent.call(_Agent.peak_buffers)
        lag_ps = self._worst_lag_ns * 1000 // lab.time_scale
        return list(overruns(lab.fabric, ports, peak_buffers, lag_ps))

    def traffic_has_finished(self) -> bool:
        return self._traffic.finished()


class _Agent(Agent):
    def start(self, clock: Clock) -> None:
        gc.freeze()
        gc.enable()
        super().start(clock)

    def review(self) -> tuple[Timeliness, int]:
        for watch in self._watches:
            watch.review()
        for gate in self._gates.values():
            for edges in gate.pause_edges_ns.values():
                edges.clear()
        self._trace.clear()
        self._conversations.clear()
        counts = (c for gate in self._gates.values() for c in gate.counts.priorities.values())
        return self._timeliness.take(), sum(queue.rx_bytes for queue in counts)

    def read(self, name: str) -> Reading:
        gate = self._gates[name]
        queued: dict[int | None, int] = {}
        for watch in self._watches:
            if watch.switch.name == gate.port.node:
                egress = watch.egress_of(gate)
                watch.note_peaks(egress)
                queued = {p: queue.occupancy.bytes for p, queue in egress.queues.items()}
                queued[None] = egress.occupancy.bytes
        return Reading(gate.counts_so_far(), queued, set(gate.paused))

    def peak_buffers(self) -> dict[str, int]:
        return {watch.switch.name: watch.buffer.peak for watch in self._watches}

    def fault_drops(self) -> dict[tuple[str, int, str], int]:
        return self._faults.drops_so_far()

"""All the traffic of a kernel run, synthetic and real, behind one front."""

from collections.abc import Callable
from functools import partial
from itertools import product

from testbed.backends.job import Job
from testbed.backends.real_programs import RealPrograms, attribute
from testbed.backends.users_class import has_users_class, user_to_become
from testbed.engine.workload import queue_pairs
from testbed.linux.agent.service import AgentReport
from testbed.linux.agent.timeliness import Timeliness
from testbed.linux.helper import Helper
from testbed.linux.lab import Lab
from testbed.linux.loop import Clock, Loop
from testbed.live.nics import LiveNics
from testbed.model.measurement import Measurement
from testbed.model.open_files import flush_open_files

_NIC_URGENCY = 40


class Traffic:
    def __init__(self, job: Job, lab: Lab, loop: Loop) -> None:
        self._synthetic = [flow for flow in job.flows if flow.synthetic]
        self._nics, self._has_users_class = None, has_users_class(job.fabric)
        if self._synthetic:
            user = user_to_become(job.fabric, job.caller)
            make = partial(LiveNics, lab, self._synthetic, job.seed, job.sampling, user)
            self._nics = Helper(
                "the synthetic NIC", lab.journal, make, _NIC_URGENCY, gives_up_root=bool(user)
            )
        self._programs = RealPrograms(job, lab, loop)

    def prepare(self, heartbeat: Callable[[], None]) -> None:
        self._programs.prepare(heartbeat)

    def start(self, clock: Clock) -> None:
        if self._nics:
            self._nics.call(LiveNics.start, clock)
        self._programs.start(clock)

    def finished(self) -> bool:
        if not self._programs.finished():
            return False
        return self._nics is None or self._nics.call(LiveNics.finished)

    def review(self, timeliness: Timeliness) -> None:
        """Adds how the synthetic NIC has kept up since the last call."""
        if self._nics:
            lag_ns, missed = self._nics.call(LiveNics.take_lag_and_misses)
            timeliness.lagged(lag_ns)
            timeliness.missed_sightings += missed

    def end(self) -> None:
        self._programs.end()
        if self._nics:
            self._nics.call(LiveNics.halt)

    def collect(self, clock: Clock, agent: AgentReport, measurement: Measurement) -> None:
        """The measurement must have its end, and the times of its series."""
        if self._nics:
            report = self._nics.call(LiveNics.report, measurement.end_ps)
            if self._has_users_class:
                self._nics.call(flush_open_files)
            measurement.series.groups |= report.group_curves
            measurement.series.flows |= report.flow_curves
            measurement.flows, measurement.hosts = report.flows, report.counters
            agent.timeliness.worst_lag_ns = max(agent.timeliness.worst_lag_ns, report.worst_lag_ns)
            agent.timeliness.missed_sightings += report.missed_frames
        measurement.retransmitted_packets = sum(
            outcome.retransmitted_packets or 0 for outcome in measurement.flows.values()
        )
        self._programs.collect(clock, agent.conversations, measurement)
        numbers = queue_pairs(self._synthetic)
        synthetic = [(f, list(product(f.hosts, numbers[f.index]))) for f in self._synthetic]
        attribute(measurement.crossings, [*synthetic, *self._programs.claims()])

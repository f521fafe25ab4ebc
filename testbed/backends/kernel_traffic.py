"""All the traffic of a kernel run, synthetic and real, behind one front."""

from collections.abc import Callable
from functools import partial

from testbed.backends.job import Job
from testbed.engine.workload import responder_qps
from testbed.linux import rxe
from testbed.linux.agent.service import AgentReport
from testbed.linux.helper import Helper
from testbed.linux.lab import Lab
from testbed.linux.loop import Clock, Loop, now_ns
from testbed.linux.programs.cast import drivers_for
from testbed.linux.programs.process import Stage
from testbed.live.nics import LiveNics
from testbed.model.files import PROGRAMS_FOLDER
from testbed.model.measurement import Measurement

_NIC_URGENCY = 40
_READY_S = 30  # since the last program became ready


class Traffic:
    def __init__(self, job: Job, lab: Lab, loop: Loop) -> None:
        self._lab, self._loop = lab, loop
        self._synthetic = [flow for flow in job.flows if flow.kind == "roce"]
        self._nics = None
        if self._synthetic:
            make = partial(LiveNics, lab, self._synthetic, job.seed)
            self._nics = Helper("the synthetic NIC", lab.journal, make, _NIC_URGENCY)
        self._stage = Stage(lab, loop, job.caller, job.folder, job.out / PROGRAMS_FOLDER)
        self._drivers = drivers_for(self._stage, job.flows)
        self._ended = False

    def prepare(self, heartbeat: Callable[[], None]) -> None:
        """A driver that never becomes ready says so in its outcome."""
        waiting = list(self._drivers)

        def some_became_ready() -> bool:
            before = len(waiting)
            waiting[:] = [driver for driver in waiting if not driver.ready()]
            return len(waiting) < before

        while waiting and self._loop.run_until(some_became_ready, now_ns() + _READY_S * 10**9):
            heartbeat()

    def start(self, clock: Clock) -> None:
        if self._nics:
            self._nics.call(LiveNics.start, clock)
        for driver in self._drivers:
            self._at(clock, driver.flow.start_ps, partial(driver.start, clock))
            if driver.flow.stop_ps:
                self._at(clock, driver.flow.stop_ps, driver.halt)

    def finished(self) -> bool:
        if not all(driver.finished() for driver in self._drivers):
            return False
        return self._nics is None or self._nics.call(LiveNics.finished)

    def end(self) -> None:
        self._ended = True
        for driver in self._drivers:
            driver.halt()
        if self._nics:
            self._nics.call(LiveNics.halt)

    def collect(self, clock: Clock, agent: AgentReport, measurement: Measurement) -> None:
        if self._nics:
            report = self._nics.call(LiveNics.report)
            measurement.flows, measurement.hosts = report.flows, report.counters
            agent.timeliness.worst_lag_ns = max(agent.timeliness.worst_lag_ns, report.worst_lag_ns)
            agent.timeliness.missed_sightings += report.missed_frames
        measurement.retransmitted_packets = sum(
            [outcome.retransmitted_packets or 0 for outcome in measurement.flows.values()]
            + [conversation.retransmitted for conversation in agent.conversations.values()]
        )
        for driver in self._drivers:
            measurement.flows[driver.flow.index] = driver.outcome(clock, agent.conversations)
        for host in self._lab.rdma_hosts:
            counters = measurement.hosts.setdefault(host, {})
            for name, value in rxe.counters(self._lab, host).items():
                counters[name] = counters.get(name, 0) + value
        measurement.approximations += dict.fromkeys(self._stage.approximations)
        self._attribute(measurement)

    def _at(self, clock: Clock, time_ps: int, action: Callable[[], None]) -> None:
        self._loop.at(clock.wall_ns(time_ps), lambda: None if self._ended else action())

    def _attribute(self, measurement: Measurement) -> None:
        """Tells each crossing its flow: by connection where that is known, else by hosts."""
        known = [
            (f, [qp + end for qp in responder_qps(f) for end in (0, 1)]) for f in self._synthetic
        ]
        known += [(driver.flow, driver.connections()) for driver in self._drivers]
        owners: dict[tuple[frozenset[str | None], int | None], int] = {}
        for flow, connections in known:
            for connection in connections or (None,):
                owners.setdefault((frozenset(flow.hosts), connection), flow.index)
        for crossing in measurement.crossings:
            hosts = frozenset((crossing.src, crossing.dst))
            candidates = (
                (hosts, crossing.connection),
                (hosts, None),
                (frozenset([crossing.src]), None),
            )
            crossing.flow = next((owners[key] for key in candidates if key in owners), None)

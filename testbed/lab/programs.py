"""The real programs of a live run, from their set-up to their outcomes."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from pathlib import Path

from testbed.backends.job import Job
from testbed.core.crossings import Crossing
from testbed.core.flows import Flow
from testbed.core.measurement import Measurement
from testbed.core.series import MOST_FLOWS
from testbed.lab import health
from testbed.lab.curves import added, curve_of
from testbed.linux import rxe
from testbed.linux.agent.flow_trackers import FlowTrackers
from testbed.linux.layout import Layout
from testbed.linux.loop import Clock, Loop, now_ns
from testbed.linux.machines import Machines
from testbed.linux.programs.driver import Connection, Driver
from testbed.linux.programs.iperf3 import Iperf3
from testbed.linux.programs.mpi import MpiCommand
from testbed.linux.programs.perftest import Perftest
from testbed.linux.programs.ping import Ping
from testbed.linux.programs.process import RunContext
from testbed.linux.programs.runqueue_delay import ProgramDelay, RunqueueMonitor
from testbed.linux.programs.user import UserCommand
from testbed.system.files import PROGRAMS_FOLDER

_READY_S = 30  # since the last program became ready

Claim = tuple[Flow, Sequence[Connection]]


class RealPrograms:
    def __init__(self, job: Job, layout: Layout, loop: Loop, machines: Machines) -> None:
        self._layout, self._loop, self._sampling = layout, loop, job.sampling
        output = job.out / PROGRAMS_FOLDER
        self._context = RunContext(layout, loop, job.caller, job.folder, output, machines)
        self._drivers = _drivers_for(self._context, job.started, job.library)
        self._ended = False

    def prepare(self, heartbeat: Callable[[], None]) -> None:
        """Waits for the drivers to be ready. One that never is says so in its outcome."""
        waiting = list(self._drivers)

        def some_became_ready() -> bool:
            before = len(waiting)
            waiting[:] = [driver for driver in waiting if not driver.ready()]
            return len(waiting) < before

        while waiting and self._loop.run_until(some_became_ready, now_ns() + _READY_S * 10**9):
            heartbeat()

    def start(self, clock: Clock) -> None:
        for driver in self._drivers:
            self._at(clock, driver.flow.start_ps, partial(driver.start, clock))
            if driver.flow.stop_ps:
                self._at(clock, driver.flow.stop_ps, driver.halt)

    def finished(self) -> bool:
        return all(driver.finished() for driver in self._drivers)

    def end(self) -> None:
        self._ended = True
        for driver in self._drivers:
            driver.halt()

    def delays(self) -> dict[Flow, list[ProgramDelay]]:
        return {driver.flow: driver.delays for driver in self._drivers}

    def claims(self) -> list[Claim]:
        """Returns each flow's connections, with a bond's under each of its members."""
        nics = self._layout.fabric.nics
        return [
            (d.flow, [(name, n) for nic, n in d.connections() for name in nics[nic].bond or [nic]])
            for d in self._drivers
        ]

    def collect(self, clock: Clock, trackers: FlowTrackers, measurement: Measurement) -> None:
        """Adds to what the measurement holds of the fabric and the synthetic flows."""
        measurement.retransmitted_packets += sum(
            seen.retransmitted
            for key, seen in trackers.items()
            if seen.retransmitted and not any(driver.is_overhead(key) for driver in self._drivers)
        )
        for driver in self._drivers:
            measurement.flows[driver.flow.index] = driver.outcome(clock, trackers)
        for host in self._layout.rdma_hosts:
            counters = measurement.hosts.setdefault(host, {})
            for name, value in rxe.counters(self._layout, host).items():
                counters[name] = counters.get(name, 0) + value
        measurement.approximations += dict.fromkeys(self._context.approximations)
        measurement.approximations += self._context.machines.approximations
        measurement.approximations += health.notes_of_runqueue_delay(
            clock.time_scale, self.delays()
        )
        self._add_curves(clock, trackers, measurement)

    def _add_curves(self, clock: Clock, trackers: FlowTrackers, measurement: Measurement) -> None:
        series, end = measurement.series, measurement.end_ps
        times = sorted({*series.times_ps, *(t for t in self._sampling.edges_ps if t < end), end})
        for driver in self._drivers:
            steps, flow = driver.steps(trackers), driver.flow
            if steps is None:
                continue
            total = measurement.flows[flow.index].bytes_delivered or 0
            curve = curve_of(((clock.scenario_ps(ns), size) for ns, size in steps), times, total)
            others = series.groups.get(flow.group)
            series.groups[flow.group] = added(others, curve) if others else curve
            if flow.index < MOST_FLOWS:
                series.flows[flow.index] = curve

    def _at(self, clock: Clock, time_ps: int, action: Callable[[], None]) -> None:
        self._loop.at(clock.wall_ns(time_ps), lambda: None if self._ended else action())


def _drivers_for(context: RunContext, flows: Sequence[Flow], library: Path | None) -> list[Driver]:
    monitor = RunqueueMonitor(context)
    makers: dict[str, Callable[[RunContext, Flow], Driver]] = {
        "rxe": partial(Perftest, monitor=monitor, library=library),
        "iperf3": Iperf3,
        "ping": Ping,
        "exec": partial(UserCommand, servers={}, monitor=monitor),
        "mpi": partial(MpiCommand, monitor=monitor),
    }
    return [makers[flow.kind](context, flow) for flow in flows if flow.kind in makers]


def attribute(crossings: Iterable[Crossing], claims: Iterable[Claim]) -> None:
    """Tells each crossing its flow: by connection where that is known, else by hosts.

    Where several flows fit, as two pings do, its DSCP and direction decide.
    """
    owners: dict[tuple[frozenset[str | None], object], list[Flow]] = {}
    for flow, connections in claims:
        ends = [flow.hosts] if flow.dst else [(host,) for host in flow.hosts_used]
        for own, connection in product(ends, connections or (None,)):
            owners.setdefault((frozenset(own), connection), []).append(flow)
    for crossing in crossings:
        hosts = frozenset((crossing.src, crossing.dst))
        candidates = (
            (hosts, (crossing.dst_nic or crossing.dst, crossing.connection)),
            (hosts, None),
            (frozenset([crossing.src]), None),
        )
        flows = next((owners[key] for key in candidates if key in owners), [])
        ranks = [(f.dscp != crossing.dscp, f.src != crossing.src, f.index) for f in flows]
        crossing.flow = min(ranks)[-1] if ranks else None

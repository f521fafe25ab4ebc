"""Takes a run's programs from their set-up, through the fabric's time, to their end."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from testbed.core.flows import Flow
from testbed.core.measurement import Measurement
from testbed.core.series import MOST_FLOWS, Curve
from testbed.core.units import NEVER, SECOND
from testbed.verbs.drivers import Driver, make_drivers
from testbed.verbs.machines import Machines
from testbed.verbs.tasks import Task

# On the programs' clocks:
_LONGEST_SET_UP_PS = 20 * SECOND
_WAIT_FOR_OTHERS_PS = 2 * SECOND  # once one is set up
_WIND_DOWN_PS = 10 * SECOND  # after the deadline, to report and exit without the fabric

_HOUSEKEEPING_S = 0.1
_STALL_S = 0.1
_STANDSTILL_S = 0.5
_LOOKING_SHARE = 0.03  # of the wall clock, for finding waits in real time

_AT_DEADLINE = "was still using the fabric at the deadline: raise duration"
_STUCK = "waits for something that did not come by the deadline: raise duration, or see its output"


class _Interrupted(Exception):
    pass


class Session:
    def __init__(
        self, machines: Machines, flows: Sequence[Flow], keep_going: Callable[[int], bool]
    ) -> None:
        """`keep_going` is called ten times a second, with the payload delivered so far."""
        self._machines, self._scheduler, self._keep_going = machines, machines.scheduler, keep_going
        self._timeline = machines.scheduler.timeline
        self._drivers = make_drivers(machines, flows)
        self._curves: dict[Driver, Curve] = {driver: [] for driver in self._drivers}
        self._housekeeping_at = self._look_at = 0.0
        self._scheduler.on_waiting = self._keep_house

    def run(self) -> bool:
        """Returns whether it got to the end."""
        try:
            self._set_up()
            self._use_fabric()
            self._wind_down()
        except _Interrupted:
            return False
        finally:
            for driver in self._drivers:
                driver.halt(None)
        return True

    def sample(self, now: int) -> None:
        for driver, curve in self._curves.items():
            curve.append((now, driver.delivered()))

    def read(self, measurement: Measurement) -> None:
        """Adds to what the measurement holds of the fabric and the synthetic flows."""
        series = measurement.series
        for driver, curve in self._curves.items():
            flow, outcome = driver.flow, driver.outcome()
            measurement.flows[flow.index] = outcome
            measurement.retransmitted_packets += outcome.retransmitted_packets or 0
            so_far = series.groups.get(flow.group) or [(at, 0) for at, _ in curve]
            series.groups[flow.group] = [
                (t, a + b) for (t, a), (_, b) in zip(so_far, curve, strict=True)
            ]
            if flow.index < MOST_FLOWS:
                series.flows[flow.index] = curve
        for host, counters in self._machines.counters().items():
            own = measurement.hosts.setdefault(host, {})
            own |= {name: own.get(name, 0) + count for name, count in counters.items()}
        measurement.doubts += self._scheduler.doubts
        measurement.approximations += self._machines.wiring.approximations

    def _set_up(self) -> None:
        """Runs the programs up to their first packets, while the fabric's clock stands at 0."""
        timeline = self._timeline
        for driver in self._drivers:
            driver.start_server()
            self._settle()
        waiting = list(self._drivers)

        def servers_ready_at() -> int:
            waiting[:] = [driver for driver in waiting if not driver.is_ready()]
            is_starting = any(d.server and not d.server.exit_status for d in waiting)
            return _LONGEST_SET_UP_PS if is_starting else 0

        self._run_until(servers_ready_at)
        for driver in sorted(self._drivers, key=lambda driver: driver.flow.start_ps):
            if driver not in waiting:
                driver.start_client()
                self._settle()
        limit = timeline.now + _LONGEST_SET_UP_PS

        def clients_ready_at() -> int:
            held = [g.held_at + _WAIT_FOR_OTHERS_PS for g in timeline.groups if g.held is not None]
            is_starting = any(d.group.held is None and d.ends_at() == NEVER for d in self._drivers)
            return max(held, default=limit) if is_starting else 0

        self._run_until(clients_ready_at)

    def _use_fabric(self) -> None:
        timeline, origin = self._timeline, self._timeline.now
        timeline.start_fabric()
        self._machines.schedule_link_faults(origin)
        for driver in self._drivers:
            timeline.at(
                None, origin + driver.flow.start_ps, partial(timeline.release, driver.group)
            )
            if driver.flow.stop_ps:
                stop = partial(timeline.effect, partial(driver.halt, None))
                timeline.at(None, origin + driver.flow.stop_ps, stop)
        deadline = origin + timeline.deadline_ps
        self._run_until(lambda: min(self._end(), deadline))
        while timeline.fabric_runs():  # Synthetic flows may go on.
            self._step(deadline)

    def _wind_down(self) -> None:
        """Lets the programs report after the deadline, unless they need the fabric."""
        limit = self._timeline.now + _WIND_DOWN_PS
        busy = {flow.index for flow in self._machines.wiring.busy.values()}
        for driver in self._drivers:
            driver.group.is_cut_off |= driver.flow.index in busy

        def end() -> int:
            cut_off = [d for d in self._drivers if d.group.is_cut_off and d.ends_at() == NEVER]
            for driver in cut_off:
                driver.halt(_AT_DEADLINE)
            if cut_off:
                self._settle()
            return min(self._end(), limit)

        self._run_until(end)
        for driver in self._drivers:
            driver.halt(_STUCK)

    def _end(self) -> int:
        return max(driver.ends_at() for driver in self._drivers)

    def _run_until(self, find_end: Callable[[], int]) -> None:
        """Steps until the time that `find_end` gives, or until nothing more can happen."""
        timeline, scheduler, scans, end = self._timeline, self._scheduler, -1, 0
        while True:
            if scans != scheduler.scans:  # Only then can a program have ended or become ready.
                self._machines.reap()
                self._look_for_real_time()
                end, scans = find_end(), scheduler.scans
            if timeline.now >= end and not timeline.effects:
                return
            if not timeline.has_due() and self._has_stalled():
                return
            self._step(max(end, timeline.now))

    def _has_stalled(self) -> bool:
        """Gives Linux a moment, since it has timers of its own, as in TCP."""
        if self._end() == NEVER:
            self._scheduler.look_for_real_time()
            time.sleep(_STALL_S)
            self._settle()
        return not self._timeline.has_due()

    def _step(self, limit: int) -> None:
        self._scheduler.step(limit)
        if time.monotonic() > self._housekeeping_at:
            self._keep_house([])

    def _settle(self) -> None:
        self._scheduler.settle(rescan=True)
        self._machines.reap()

    def _look_for_real_time(self) -> None:
        began = time.monotonic()
        if began > self._look_at:
            self._scheduler.look_for_real_time()
            self._look_at = began + (time.monotonic() - began) / _LOOKING_SHARE

    def _keep_house(self, running: list[Task]) -> None:
        now = time.monotonic()
        self._housekeeping_at = now + _HOUSEKEEPING_S
        if not self._keep_going(sum(driver.delivered() for driver in self._drivers)):
            raise _Interrupted
        for driver in self._drivers:
            if now > driver.wall_deadline:
                driver.wall_deadline += _HOUSEKEEPING_S
                driver.halt(self._why_late(running))

    def _why_late(self, running: list[Task]) -> str:
        remedy = "raise the entry's timeout"
        has_stood_still = time.monotonic() - self._scheduler.settled_at > _STANDSTILL_S
        for task in running:
            if (process := self._scheduler.processes.get(task.pid)) and has_stood_still:
                return (
                    f"timed out while {task.title()} on {process.host} ran without ever waiting, "
                    "so that virtual time stood still. If it spins, have it poll a completion "
                    f"queue, read a clock or yield in the loop. If it computes, {remedy}"
                )
        return f"timed out on the wall clock: {remedy}"

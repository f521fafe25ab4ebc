"""Holds the engine's time to the wall clock."""

from collections.abc import Callable
from functools import partial

from testbed.core.units import NEVER
from testbed.engine.clock import Clock as VirtualClock
from testbed.linux.loop import Clock, Loop, now_ns

_EVENTS_A_TURN = 2000  # and then it looks at its sockets again


class Pacer:
    """Runs the engine's events as they fall due. They keep their exact times, however late."""

    def __init__(
        self,
        virtual: VirtualClock,
        clock: Clock,
        loop: Loop,
        grain_ps: int,
        rest_ns: int,
        before: Callable[[], None],
        after: Callable[[int], None],
    ) -> None:
        """Wakes for events at most once in `grain_ps`, lest it take a whole CPU to do little.

        Turns begin at least `rest_ns` apart, so that each has many frames where they come fast.
        `before` and `after` frame each turn, and `after` gets the time at which it was due.
        """
        self.end_ps = clock.deadline_ps
        self._virtual, self._clock, self._loop = virtual, clock, loop
        self._grain_ps, self._before, self._after = grain_ps, before, after
        self._rest_ns, self._rested_ns = rest_ns, 0
        self._wake_at = NEVER
        self._ended = self._woken = False
        self._sleep_until(0)

    def has_ended(self) -> bool:
        return self._ended

    def end_at(self, time_ps: int) -> None:
        self.end_ps = min(self.end_ps, max(time_ps, self._virtual.now))
        self._virtual.halt()
        self._sleep_until(self.end_ps)

    def stop(self) -> None:
        """Ends the run wherever the engine has got to."""
        self._ended = True

    def wake(self) -> None:
        """Schedules one turn, however many hosts have frames."""
        if not self._woken:
            self._woken = True
            self._loop.at(0, self.turn)

    def turn(self) -> None:
        self._woken = False
        if self._rest_ns:
            self._rested_ns = now_ns() + self._rest_ns
            self._loop.rest_until(self._rested_ns)
        self._before()
        virtual, present = self._virtual, self._clock.scenario_ps(now_ns())
        if self._ended or present < 0:
            return
        due = min(virtual.next_at(), present)
        virtual.run_until(min(present, self.end_ps), _EVENTS_A_TURN)
        self._ended = virtual.now >= self.end_ps
        if self._wake_at <= virtual.now:  # This turn has done what the timer was set for.
            self._wake_at = NEVER
        self._after(due)
        if not self._ended:
            self._sleep_until(
                min(max(virtual.next_at(), virtual.now + self._grain_ps), self.end_ps)
            )

    def _sleep_until(self, time_ps: int) -> None:
        if time_ps < self._wake_at:
            self._wake_at = time_ps
            wall_ns = max(self._clock.wall_ns(time_ps), self._rested_ns, now_ns())
            self._loop.at(wall_ns, partial(self._ring, time_ps))

    def _ring(self, time_ps: int) -> None:
        if time_ps == self._wake_at:
            self._wake_at = NEVER
            self.wake()

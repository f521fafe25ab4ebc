"""A timer that can be moved, over a clock that cannot take an event back."""

from collections.abc import Callable

from testbed.engine.clock import Clock, Event
from testbed.model.units import NEVER


class Timer:
    """It keeps a stack of ticks, the soonest on top, and looks at `due` when one comes."""

    def __init__(self, clock: Clock) -> None:
        self.due = NEVER
        self._clock = clock
        self._soonest: _Tick | None = None
        self._spare: _Tick | None = None

    def set(self, due: int) -> None:
        """NEVER cancels it."""
        self.due = due
        if due < (NEVER if self._soonest is None else self._soonest.at):
            tick = _Tick(self) if self._spare is None else self._spare
            self._spare = None
            tick.later = self._soonest
            self._soonest = tick
            self._clock.schedule(tick, due)

    def ring(self) -> None:
        raise NotImplementedError

    def _ticked(self, tick: "_Tick") -> None:
        self._soonest = tick.later
        self._spare = tick
        if self.due > tick.at:
            self.set(self.due)
        else:
            self.due = NEVER
            self.ring()


class Alarm(Timer):
    def __init__(self, clock: Clock, action: Callable[[], object]) -> None:
        super().__init__(clock)
        self._action = action

    def ring(self) -> None:
        self._action()


class _Tick(Event):
    def __init__(self, timer: Timer) -> None:
        self.later: _Tick | None = None
        self._timer = timer

    def fire(self) -> None:
        self._timer._ticked(self)

"""A timer that can be moved, over a clock that cannot take an event back."""

from collections.abc import Callable

from testbed.core.units import NEVER
from testbed.engine.clock import Clock, Event


class Timer(Event):
    """It looks at `due` whenever one of its events comes.

    It is its own event. Moving it earlier puts it in the clock again, so its times form a stack.
    """

    def __init__(self, clock: Clock) -> None:
        self.due = NEVER
        self.clock = clock
        self._soonest = self._second = self._third = NEVER
        self._deeper: list[int] | None = None  # Few timers ever need it.

    def set(self, due: int) -> None:
        """NEVER cancels it."""
        self.due = due
        if due < self._soonest:
            self._come_sooner()

    def on_expiry(self) -> None:
        raise NotImplementedError

    def fire(self) -> None:
        self._soonest, self._second = self._second, self._third
        self._third = self._deeper.pop() if self._deeper else NEVER
        if self.due > self.clock.now:
            self.set(self.due)
        else:
            self.due = NEVER
            self.on_expiry()

    def _come_sooner(self) -> None:
        if self._third != NEVER:
            self._deeper = self._deeper or []
            self._deeper.append(self._third)
        self._soonest, self._second, self._third = self.due, self._soonest, self._second
        self.clock.schedule(self, self.due)


class Alarm(Timer):
    def __init__(self, clock: Clock, action: Callable[[], object]) -> None:
        super().__init__(clock)
        self._action = action

    def on_expiry(self) -> None:
        self._action()

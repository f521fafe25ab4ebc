"""Virtual time. Events fire in order of time, and those of one time as they were scheduled.

This is what the interpreter runs. clock.pyx gives the same order from a timing wheel in C.
"""

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

from testbed.core.units import NEVER


class Event:
    """Something that happens at a time. `at` is the time for which it was last scheduled."""

    at = 0

    def fire(self) -> None:
        raise NotImplementedError


class Carrier(Event):
    """The base of `Packet`. clock.pxd says why it is here."""

    frame: Any


class Clock:
    def __init__(self, usual_delay_ps: int) -> None:
        self.now = 0
        self._heap: list[tuple[int, int, Event]] = []
        self._order = 0
        self._halted = False

    def schedule(self, event: Event, at: int) -> None:
        """Is for compiled modules, and hidden from others once compiled. They have `call_at`."""
        event.at = at
        self._order += 1
        heappush(self._heap, (at, self._order, event))

    def call_at(self, at: int, action: Callable[[], object]) -> None:
        self.schedule(_Call(action), max(at, self.now))

    def halt(self) -> None:
        """Makes `run_until` return after the present event."""
        self._halted = True

    def run_until(self, end: int, most_events: int = NEVER) -> None:
        """Fires what is due up to and at `end`, which is then the time."""
        self._halted = False
        while most_events and not self._halted:
            most_events -= 1
            if not self._heap or self._heap[0][0] > end:
                self.now = max(self.now, end)
                return
            self.now, _, event = heappop(self._heap)
            event.fire()

    def next_at(self) -> int:
        return self._heap[0][0] if self._heap else NEVER

    def pending(self) -> list[Event]:
        return [event for _, _, event in self._heap]


class _Call(Event):
    def __init__(self, action: Callable[[], object]) -> None:
        self._action = action

    def fire(self) -> None:
        self._action()

"""Virtual time: a timing wheel, with a heap for what lies beyond it.

Events fire in order of time, and those of one time in the order in which they were scheduled.
"""

from collections.abc import Callable
from heapq import heappop, heappush

from testbed.model.units import NEVER

_FEWEST_SLOTS = 64


class Event:
    """It can wait in one list at a time: a slot of the wheel, or a queue."""

    def __init__(self) -> None:
        self.at = 0
        self.behind = self

    def fire(self) -> None:
        raise NotImplementedError

    def ring_up_to(self) -> list["Event"]:
        """A list is a ring, known by its last event. This gives them all, from the first."""
        events, event = [], self.behind
        while event is not self:
            events.append(event)
            event = event.behind
        return [*events, self]


class Clock:
    """The wheel always spans the same time, and has more slots when it holds more events."""

    def __init__(self, usual_delay_ps: int) -> None:
        self.now = 0
        self._span_bits = max((2 * usual_delay_ps).bit_length(), 20)
        self._far: list[tuple[int, int, Event]] = []
        self._far_at = NEVER
        self._far_order = 0
        self._halted = False
        self._count = 0
        self._slots: list[Event | None] = []  # each holds the last event of a ring
        self._mask = self._shift = self._cursor = 0
        self._resize(_FEWEST_SLOTS)

    def schedule(self, event: Event, at: int) -> None:
        event.at = at
        if (at >> self._shift) - self._cursor <= self._mask:
            self._insert(event)
            return
        self._far_order += 1
        heappush(self._far, (at, self._far_order, event))
        self._far_at = min(self._far_at, at)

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
            event = self._pop(end)
            if event is None:
                self.now = max(self.now, end)
                return
            self.now = event.at
            event.fire()

    def next_at(self) -> int:
        if self._count:
            for number in range(self._cursor, self._cursor + self._mask + 1):
                last = self._slots[number & self._mask]
                if last is not None:
                    return last.behind.at
        return self._far_at

    def pending(self) -> list[Event]:
        return self._near() + [entry[2] for entry in self._far]

    def _pop(self, end: int) -> Event | None:
        if self._count > self._mask or (
            self._mask >= _FEWEST_SLOTS and self._count * 16 < self._mask
        ):
            self._resize(max(_FEWEST_SLOTS, 4 * self._count))
        final = end >> self._shift
        last = self._slots[self._cursor & self._mask]
        while last is None:
            if self._cursor >= final:
                return None
            self._cursor = (
                self._cursor + 1 if self._count else min(self._far_at >> self._shift, final)
            )
            if (self._far_at >> self._shift) - self._cursor <= self._mask:
                self._bring_near()
            last = self._slots[self._cursor & self._mask]
        first = last.behind
        if first.at > end:
            return None
        if first is last:
            self._slots[self._cursor & self._mask] = None
        else:
            last.behind = first.behind
        self._count -= 1
        return first

    def _insert(self, event: Event) -> None:
        index = (event.at >> self._shift) & self._mask
        last = self._slots[index]
        self._count += 1
        if last is None:
            event.behind = self._slots[index] = event
            return
        before = last
        if event.at >= last.at:
            self._slots[index] = event
        else:
            while before.behind.at <= event.at:
                before = before.behind
        event.behind = before.behind
        before.behind = event

    def _bring_near(self) -> None:
        while self._far and (self._far_at >> self._shift) - self._cursor <= self._mask:
            self._insert(heappop(self._far)[2])
            self._far_at = self._far[0][0] if self._far else NEVER

    def _near(self) -> list[Event]:
        events = []
        for last in self._slots:
            if last is not None:
                events += last.ring_up_to()
        return events

    def _resize(self, at_least: int) -> None:
        events, bits = self._near(), 0
        while 1 << bits < at_least:
            bits += 1
        self._span_bits = max(self._span_bits, bits)
        self._slots = [None] * (1 << bits)
        self._mask, self._shift = (1 << bits) - 1, self._span_bits - bits
        self._cursor, self._count = self.now >> self._shift, 0
        # Wider slots end the wheel a little sooner. What falls off goes ahead of its equals.
        order = -self._far_order - len(events)
        for event in events:
            if (event.at >> self._shift) - self._cursor <= self._mask:
                self._insert(event)
            else:
                order += 1
                heappush(self._far, (event.at, order, event))
                self._far_at = min(self._far_at, event.at)
        self._far_order += len(events)
        self._bring_near()


class _Call(Event):
    def __init__(self, action: Callable[[], object]) -> None:
        self._action = action

    def fire(self) -> None:
        self._action()

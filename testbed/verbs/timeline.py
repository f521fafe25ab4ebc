"""Virtual time for the programs, and how it is tied to the fabric's.

The programs' time runs from their launch. The fabric's clock starts only once they have set
themselves up, and rests whenever nothing uses the fabric.
"""

import mmap
from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush
from pathlib import Path

from testbed.core.units import MICROSECOND, NEVER
from testbed.engine.clock import Clock
from testbed.engine.timer import Alarm
from testbed.verbs.protocol import FOREVER

_EVENTS_A_STEP = 200_000
_SPARE_ENTRIES = 10_000
_LINGER_PS = 10 * MICROSECOND

Action = Callable[[], object]


class Group:
    """Programs that share a clock: a server and its clients, or the ranks of MPI.

    Their clock stops at their first packet, and goes on at their entry's start.
    """

    def __init__(self, index: int) -> None:
        self.index = index
        self.lag = 0  # of their clock, behind the timeline's
        self.has_started = False
        self.held: list[Due] | None = None  # what has come due while their clock stands
        self.held_at = 0
        self.stops_with: list[Group] = []  # others that may be its peers
        self.is_cut_off = False  # They needed the fabric after the deadline.


class Due:
    def __init__(self, group: Group | None, time: int, order: int, action: Action) -> None:
        self.group, self.time = group, time  # The time is on the group's clock.
        self.order = order  # among those of one time, since programs ask in any order
        self.action: Action | None = action  # None: cancelled
        self.sends = False


class Timeline:
    def __init__(self, clock: Clock, deadline_ps: int, page: Path, groups: int) -> None:
        """`page` is the file in which programs read the time."""
        self.now = 0
        self.clock = clock
        self.origin: int | None = None  # when the fabric's clock started
        self._is_resting = self._is_over = False
        self.has_work: Callable[[], bool] = bool  # These two tell whether the fabric may rest.
        self.has_packets: Callable[[], bool] = bool
        self.effects: deque[Action] = deque()
        self.groups = [Group(index) for index in range(groups)]
        self.deadline_ps = deadline_ps
        self._heap: list[tuple[int, int, int, Due]] = []
        self._serial, self._most_entries, self._linger_ps = 0, _SPARE_ENTRIES, _LINGER_PS
        self._rest_alarm = Alarm(clock, self._rest_if_idle)
        with page.open("xb+") as file:
            file.truncate(16 * (groups + 1))
            self._page = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")
        for group in self.groups:
            self._publish(group)

    def time_of(self, group: Group) -> int:
        return self.now - group.lag if group.held is None else group.held_at

    def at(self, group: Group | None, time: int, action: Action, order: int = 0) -> Due:
        """Schedules an action by the group's clock, or without one by the timeline's."""
        due = Due(group, time, order, action)
        self._push(due)
        return due

    def effect(self, action: Action) -> None:
        """Schedules something that wakes a program. Effects come singly, or programs would race."""
        self.effects.append(action)
        self.clock.halt()

    def start_fabric(self) -> None:
        self.origin = self.now
        self.note_idle()

    def with_fabric(self, group: Group, time: int, action: Action, order: int) -> None:
        """Schedules an action that sends, for which the fabric's clock must run."""
        self.at(group, time, action, order).sends = True

    def release(self, group: Group) -> None:
        """Lets a group use the fabric from now on."""
        held, group.held, group.has_started = group.held, None, True
        if held is not None:
            group.lag = self.now - group.held_at
            self._publish(group)
            for due in held:
                self._push(due)

    def note_idle(self) -> None:
        """Is told when something has finished with the fabric, which then may rest."""
        self._linger_ps = _LINGER_PS
        self._rest_alarm.set(self.clock.now + _LINGER_PS)

    def has_due(self) -> bool:
        """Tells whether anything can still happen by itself."""
        return bool(self.effects) or self._next_at() != NEVER or self.fabric_runs()

    def fabric_runs(self) -> bool:
        return self.origin is not None and not self._is_resting and not self._is_over

    def step(self, limit: int) -> bool:
        """Advances to the next effect, but not past `limit`. Returns whether there was one."""
        while not self.effects:
            next_at = self._next_at()
            if not self._advance(min(next_at, limit)) or self.effects or next_at > limit:
                break
            if self._next_at() <= self.now:
                self._fire(heappop(self._heap)[-1])
        self._page[0] = self.now
        self._page[1] += 1
        if not self.effects:
            return False
        self.effects.popleft()()
        return True

    def _advance(self, target: int) -> bool:
        """Runs the fabric up to that time, and returns whether it got there."""
        if self.origin is None or not self.fabric_runs():
            self.now = max(self.now, target)
            return True
        self.clock.run_until(min(target - self.origin, self.deadline_ps), _EVENTS_A_STEP)
        self.now = self.origin + self.clock.now
        self._is_over = self.clock.now >= self.deadline_ps
        return self.now >= target

    def _wake_fabric(self) -> bool:
        """Brings a resting fabric up to date. Returns False if the deadline has passed."""
        assert self.origin is not None
        if self._is_resting and not self._is_over:
            time = min(self.now - self.origin, self.deadline_ps)
            while self.clock.now < time:
                self.clock.run_until(time)
            self._is_resting, self._is_over = False, time == self.deadline_ps
        return not self._is_over

    def _rest_if_idle(self) -> None:
        if self.has_work():
            return
        if self.has_packets():
            self._linger_ps += self._linger_ps // 4
            self._rest_alarm.set(self.clock.now + self._linger_ps)
        else:
            self._is_resting = True
            self.clock.halt()

    def _next_at(self) -> int:
        while self._heap:
            at, _, _, due = self._heap[0]
            if due.action is not None:
                return at
            heappop(self._heap)
        return NEVER

    def _push(self, due: Due) -> None:
        at = due.time + (due.group.lag if due.group else 0)
        if len(self._heap) > self._most_entries:  # Cancelled timeouts may lie far ahead.
            self._heap = [entry for entry in self._heap if entry[-1].action]
            self._heap.sort()
            self._most_entries = 2 * len(self._heap) + _SPARE_ENTRIES
        self._serial += 1
        heappush(self._heap, (max(at, self.now), due.order, self._serial, due))

    def _fire(self, due: Due) -> None:
        group = due.group
        if group and group.held is not None:
            group.held.append(due)
        elif group and due.time + group.lag > self.now:
            self._push(due)
        elif group and due.sends and not group.has_started:
            self._hold(group, due)
        elif group and due.sends and not self._wake_fabric():
            group.is_cut_off = True
            self.effect(bool)
        elif due.action:
            due.action()
            if due.sends:
                self.note_idle()

    def _hold(self, group: Group, first: Due) -> None:
        for own in (group, *group.stops_with):
            if own.held is None and not own.has_started:
                own.held_at, own.held = self.time_of(own), [first] if own is group else []
                self._publish(own)
        self.effect(bool)  # so that the run looks whether all are now set up

    def _publish(self, group: Group) -> None:
        self._page[2 + 2 * group.index] = group.lag
        self._page[3 + 2 * group.index] = FOREVER if group.held is None else group.held_at

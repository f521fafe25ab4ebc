"""Shows how long an ordinary process had to wait for a CPU.

Real-time processes can be punctual while the programs, and the kernel's threads, are starved.
"""

import contextlib
import os

from testbed.linux.loop import Clock, Loop, now_ns
from testbed.live.lateness import Lateness

_SHORTEST_SLEEP_NS, _LONGEST_SLEEP_NS = 10**6, 20 * 10**6


class Canary:
    def __init__(self, tolerable_ns: int, loop: Loop) -> None:
        self._loop, self._lateness = loop, Lateness(tolerable_ns)
        self._sleep_ns = min(max(tolerable_ns // 2, _SHORTEST_SLEEP_NS), _LONGEST_SLEEP_NS)
        self._due_ns = 0
        with contextlib.suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, 0, 0)

    def start(self, clock: Clock) -> None:
        self._due_ns = clock.epoch_ns
        self._loop.at(self._due_ns, self._wake)

    def lateness(self) -> Lateness:
        if self._due_ns < now_ns():  # The call has come before the timer.
            self._lateness.note(self._due_ns)
        return self._lateness

    def _wake(self) -> None:
        self._lateness.note(self._due_ns)
        self._due_ns = now_ns() + self._sleep_ns
        self._loop.at(self._due_ns, self._wake)

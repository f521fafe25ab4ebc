"""A small event loop with microsecond timers, and the scaled clock that a lab runs on."""

import heapq
import itertools
import select
import time
from collections.abc import Callable
from dataclasses import dataclass

# The wall clock, because that is what the kernel stamps packets with.
now_ns = time.time_ns

Callback = Callable[[], object]

_EPOLL_GRAIN_S = 0.001


@dataclass(frozen=True)
class Clock:
    epoch_ns: int
    time_scale: int
    deadline_ps: int

    def wall_ns(self, scenario_ps: int) -> int:
        return self.epoch_ns - (-scenario_ps * self.time_scale // 1000)

    def scenario_ps(self, wall_ns: int) -> int:
        return (wall_ns - self.epoch_ns) * 1000 // self.time_scale


class Loop:
    """Runs timers and handlers. asyncio's timers are good only to a millisecond, a whole packet."""

    def __init__(self) -> None:
        self.interrupted = False  # The user wants the run to end, with what it has measured.
        self._epoll = select.epoll()
        self._handlers: dict[int, Callback] = {}
        self._timers: list[tuple[int, int, Callback]] = []
        self._order = itertools.count()
        self._rest_until_ns = 0

    def close(self) -> None:
        self._epoll.close()

    def watch(self, fd: int, handler: Callback, events: int = select.EPOLLIN) -> None:
        self._handlers[fd] = handler
        self._epoll.register(fd, events)

    def once_writable(self, fd: int, handler: Callback) -> None:
        if fd in self._handlers:
            self._epoll.modify(fd, select.EPOLLOUT | select.EPOLLONESHOT)
        else:
            self.watch(fd, handler, select.EPOLLOUT | select.EPOLLONESHOT)

    def forget(self, fd: int) -> None:
        if self._handlers.pop(fd, None):
            self._epoll.unregister(fd)

    def at(self, wall_ns: int, handler: Callback) -> None:
        heapq.heappush(self._timers, (wall_ns, next(self._order), handler))

    def rest_until(self, wall_ns: int) -> None:
        """Lets only a timer end the next step's wait until then, so that events come in batches."""
        self._rest_until_ns = min(self._rest_until_ns or wall_ns, wall_ns)

    def step(self, longest_s: float = 1.0) -> None:
        timers = self._timers
        if self._rest_until_ns:
            until_ns = min(self._rest_until_ns, timers[0][0]) if timers else self._rest_until_ns
            self._rest_until_ns = 0
            if (rest_ns := until_ns - now_ns()) > 0:
                time.sleep(min(rest_ns / 1e9, longest_s))
        wait_s = min((timers[0][0] - now_ns()) / 1e9, longest_s) if timers else longest_s
        # epoll rounds its timeout up to a millisecond, and select does not.
        is_long = wait_s > 2 * _EPOLL_GRAIN_S
        ready = self._epoll.poll(wait_s - _EPOLL_GRAIN_S if is_long else 0)
        if (
            not (ready or is_long)
            and wait_s > 0
            and select.select([self._epoll], [], [], wait_s)[0]
        ):
            ready = self._epoll.poll(0)
        for fd, _ in ready:
            if handler := self._handlers.get(fd):
                handler()
        now = now_ns()
        while timers and timers[0][0] <= now:
            heapq.heappop(timers)[2]()

    def run_until(self, done: Callable[[], object], wall_ns: int, poll_s: float = 0.05) -> bool:
        while not done():
            if (left_ns := wall_ns - now_ns()) <= 0:
                return False
            self.step(min(left_ns / 1e9, poll_s))
        return True

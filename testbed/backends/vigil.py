"""Notices what the machine does to a live run's processes while the clock runs."""

import contextlib
import os
import signal
from functools import partial

from testbed.linux.helper import Helper
from testbed.linux.lab import Lab
from testbed.linux.loop import Clock
from testbed.linux.programs.process import stopped_on_purpose
from testbed.live.canary import Canary
from testbed.live.lateness import Lateness

_MOST_CHILDREN = 10_000


class Vigil:
    """For the worker, whose children all the others are."""

    def __init__(self, lab: Lab, tolerance_ps: int, has_programs: bool) -> None:
        self.doubts: list[str] = []
        # An ordinary process also waits for all the real-time ones.
        self.waits = Lateness(2 * lab.wall_ns(tolerance_ps))
        make = partial(Canary, self.waits.tolerable_ns)
        self._canary = Helper("the canary", lab.journal, make) if has_programs else None

    def start(self, clock: Clock) -> None:
        signal.signal(signal.SIGCONT, lambda *_: self._was_stopped(os.getpid()))
        signal.signal(signal.SIGCHLD, lambda *_: self._look_at_children())
        self._look_at_children()
        if self._canary:
            self._canary.call(Canary.start, clock)

    def end(self) -> None:
        for number in (signal.SIGCONT, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        if self._canary:
            self.waits = self._canary.call(Canary.lateness)

    def _look_at_children(self) -> None:
        with contextlib.suppress(ChildProcessError):
            for _ in range(_MOST_CHILDREN):
                child = os.waitid(os.P_ALL, 0, os.WSTOPPED | os.WCONTINUED | os.WNOHANG)
                if child is None:
                    return
                if child.si_pid not in stopped_on_purpose:
                    self._was_stopped(child.si_pid)

    def _was_stopped(self, pid: int) -> None:
        self.doubts = self.doubts or [f"process {pid} of the run was stopped for a while"]

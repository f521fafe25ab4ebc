"""While a live run's clock goes: keeps a guest awake, and notices if processes are held up."""

import contextlib
import os
import signal
from collections.abc import Sequence
from functools import partial

from testbed.linux.helper import Helper
from testbed.linux.idle_polling import idle_cpus_poll
from testbed.linux.lab import Lab
from testbed.linux.loop import Clock, Loop
from testbed.linux.programs.process import stopped_on_purpose
from testbed.live import ballast
from testbed.live.canary import Canary
from testbed.live.clock_watch import ClockWatch
from testbed.live.lateness import Lateness
from testbed.model.flows import Flow

_MOST_CHILDREN = 10_000


class Vigil:
    """For the worker, whose children all the others are."""

    def __init__(self, lab: Lab, flows: Sequence[Flow], tolerance_ps: int) -> None:
        self.doubts: list[str] = []
        self._clock_watch: ClockWatch
        self._until_the_end = contextlib.ExitStack()
        # An ordinary process also waits for all the real-time ones.
        self.waits = Lateness(2 * lab.wall_ns(tolerance_ps))
        make = partial(Canary, self.waits.tolerable_ns)
        self._canary: Helper[Canary] | None = None
        self._ballast: Helper[Loop] | None = None  # A helper ends when nothing refers to it.
        if not all(flow.synthetic for flow in flows):
            self._canary = Helper("the canary", lab.journal, make)
        if lab.ports_by_namespace and ballast.is_needed():
            self._ballast = Helper("the ballast", lab.journal, lambda loop: loop)

    def start(self, clock: Clock) -> None:
        self._until_the_end.enter_context(idle_cpus_poll())
        self._clock_watch = ClockWatch()
        signal.signal(signal.SIGCONT, lambda *_: self._was_stopped(os.getpid()))
        signal.signal(signal.SIGCHLD, lambda *_: self._look_at_children())
        self._look_at_children()
        if self._canary:
            self._canary.call(Canary.start, clock)
        if self._ballast:
            self._ballast.call(ballast.spin)

    def end(self) -> None:
        for number in (signal.SIGCONT, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        self.doubts += self._clock_watch.doubts()
        if self._canary:
            self.waits = self._canary.call(Canary.lateness)
        if self._ballast:  # It could not even exit while a program polls.
            with contextlib.suppress(PermissionError):
                os.sched_setscheduler(self._ballast.pid, os.SCHED_OTHER, os.sched_param(0))
        self._canary = self._ballast = None
        self._until_the_end.close()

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

"""Keeps the simulator on one CPU while it only takes turns with threads that share that CPU.

Waking a thread on another CPU takes four times as long. shim/affinity.c moves the threads.
"""

import contextlib
import os

from testbed.linux import libc
from testbed.verbs.protocol import NO_CPU

_TURNS_BEFORE, _TURNS_SHARED = 16, 1024  # Then Linux may choose again, in case that CPU is busy.


class SharedCpu:
    def __init__(self) -> None:
        self.cpu = NO_CPU
        self._turns = 0
        self._own_cpus = os.sched_getaffinity(0)

    def count_turn(self) -> None:
        self._turns += 1
        if self._turns == _TURNS_BEFORE:
            self._own_cpus, self.cpu = os.sched_getaffinity(0), libc.call("sched_getcpu")
            _run_on({self.cpu})
        elif self._turns == _TURNS_SHARED:
            self.release()

    def release(self) -> None:
        if self.cpu != NO_CPU:
            _run_on(self._own_cpus)
        self.cpu, self._turns = NO_CPU, 0


def _run_on(cpus: set[int]) -> None:
    with contextlib.suppress(OSError):  # It only saves time, and a sandbox may forbid it.
        os.sched_setaffinity(0, cpus)

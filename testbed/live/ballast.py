"""Keeps an emulated guest from idling while the clock runs.

The busy guest's time follows its instructions, but the idle one's follows the host's, late
wake-ups included. So a process that only ever gets the CPU's spare time soaks it all up.
"""

import os
import zlib

from testbed.linux.loop import Loop, now_ns

# A tight loop in C is what an emulator gets through fastest.
_LOAD = bytes(1 << 20)


def is_needed() -> bool:
    return "TESTBED_COUNTED_CLOCK" in os.environ


def spin(loop: Loop) -> None:
    def turn() -> None:
        zlib.adler32(_LOAD)
        loop.at(now_ns(), turn)

    def begin() -> None:
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        turn()

    loop.at(now_ns(), begin)  # once the caller has its answer

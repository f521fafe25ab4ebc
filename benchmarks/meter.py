"""python meter.py FIGURES COMMAND...: writes the command's CPU time, wall time and peak memory.

Linux starts a program's peak memory from that of the process that started it. So a command is
started from this small process, and not from the benchmark, which reads large results.
"""

import os
import signal
import sys
import time

_DEADLINE_SECONDS = 1800


def main(figures: str, *argv: str) -> int:
    began = time.perf_counter()
    pid = os.posix_spawnp(argv[0], argv, os.environ)
    signal.signal(signal.SIGALRM, lambda *_: os.kill(pid, signal.SIGTERM))
    signal.alarm(_DEADLINE_SECONDS)
    _, status, usage = os.wait4(pid, 0)
    signal.alarm(0)
    cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - began
    with open(figures, "w") as file:  # noqa: PTH123 (pathlib would add to every peak)
        print(cpu, wall, usage.ru_maxrss * 1024 / 1e6, file=file)
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

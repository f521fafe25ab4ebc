"""The scheduler's accounts of how long threads have run, and have waited for a CPU."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

TURN_NS = 4 * 10**6  # a tick, on most distributions

_MOST_THREADS = 10_000
_SLEEPS = re.compile(rb"^voluntary_ctxt_switches:\s*(\d+)", re.MULTILINE)


class Account(NamedTuple):
    ran_ns: int
    waited_ns: int


def account_of(thread: int) -> Account | None:
    """None once it has gone, and on a kernel without CONFIG_SCHED_INFO."""
    numbers = _read(thread, "schedstat").split()
    return Account(int(numbers[0]), int(numbers[1])) if numbers else None


def sleeps_of(thread: int) -> int:
    found = _SLEEPS.search(_read(thread, "status"))
    return int(found[1]) if found else 0


def threads_under(pid: int) -> Iterator[int]:
    """Those of the process and of all its descendants."""
    processes = [pid]
    threads: list[int] = []
    for _ in range(_MOST_THREADS):
        while processes and not threads:
            threads = _threads_of(processes.pop())
        if not threads:
            return
        yield (thread := threads.pop())
        processes += map(int, _read(thread, "children").split())


def _threads_of(pid: int) -> list[int]:
    try:
        return [int(entry.name) for entry in Path(f"/proc/{pid}/task").iterdir()]
    except OSError:
        return []


def _read(thread: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{thread}/task/{thread}/{name}").read_bytes()
    except OSError:
        return b""

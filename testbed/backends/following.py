"""Waits for a live run to end, and says how far it has come."""

from collections.abc import Callable

from testbed.backends.job import Job, Progress
from testbed.linux.loop import Clock, Loop, now_ns

LEAD_NS = 100_000_000  # from setting the clock to its start
PROGRESS_NS = 250_000_000


def follow(
    job: Job,
    clock: Clock,
    loop: Loop,
    finished: Callable[[], bool],
    done: Callable[[], float],
    tell: Callable[[Progress], None],
) -> bool:
    """Reports progress until the traffic finishes or the deadline comes. False if interrupted."""
    deadline_ns = clock.wall_ns(job.duration_ps)
    longest_s = (deadline_ns - clock.epoch_ns) / 1e9
    stage = f"running {clock.time_scale}x slower, for at most {_rough(longest_s)}"
    while not loop.run_until(finished, min(now_ns() + PROGRESS_NS, deadline_ns)):
        if now_ns() >= deadline_ns:
            break
        if loop.interrupted:
            return False
        tell(Progress(stage, done()))
    return True


def _rough(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} hours"

"""Notices if the wall clock is set, which would shift every time that is measured after it."""

import time

from testbed.linux.loop import now_ns

_LEAST_STEP_NS = 1000  # The two clocks may round differently.


class ClockWatch:
    """Slewing moves the monotonic clock too, so only a step changes the gap between the two."""

    def __init__(self) -> None:
        self._least_ns, self._most_ns = _gap_ns()

    def doubts(self) -> list[str]:
        least_ns, most_ns = _gap_ns()
        step_ns = max(least_ns - self._most_ns, self._least_ns - most_ns)
        if step_ns < _LEAST_STEP_NS:
            return []
        return [f"the machine's clock jumped by {step_ns / 1e6:,.3f} ms"]


def _gap_ns() -> tuple[int, int]:
    """The least and the most that it can be, however long the readings took."""
    before, wall, after = time.monotonic_ns(), now_ns(), time.monotonic_ns()
    return wall - after, wall - before

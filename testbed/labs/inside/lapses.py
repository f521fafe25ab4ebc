"""Remembers the times that the machine did not keep up with a lab."""

from testbed.labs.messages import Message
from testbed.linux.loop import now_ns
from testbed.live.clock_watch import ClockWatch

_RECENT_S = 5


class Lapses:
    def __init__(self) -> None:
        self._count = self._last_ns = 0
        self._why = ""
        self._clock_watch = ClockWatch()

    def note(self, doubts: list[str]) -> None:
        """They are about the time since the last call."""
        doubts = self._clock_watch.doubts() or doubts  # A jump also looks like lateness.
        self._clock_watch = ClockWatch()
        if doubts:
            self._count += not self._is_recent()
            self._last_ns, self._why = now_ns(), doubts[0]

    def report(self) -> Message:
        last = {"seconds_ago": round((now_ns() - self._last_ns) / 1e9, 1), "why": self._why}
        return {
            "keeping_up": not self._is_recent(),
            "lapses": self._count,
            "last_lapse": last if self._count else None,
        }

    def _is_recent(self) -> bool:
        return now_ns() - self._last_ns < _RECENT_S * 10**9

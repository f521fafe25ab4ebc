"""How late a process has been with what real hosts could notice."""

from dataclasses import dataclass

from testbed.linux.loop import now_ns


@dataclass
class Lateness:
    """All in wall-clock nanoseconds."""

    tolerable_ns: int
    worst_ns: int = 0
    total_ns: int = 0
    count: int = 0
    stalled_ns: int = 0  # for which anything was overdue, in the spells that were not tolerable
    _stalled_until_ns: int = 0

    def note(self, due_ns: int, count: int = 1, later_ns: int = 0) -> None:
        """They have just been done. The others were due after the first, by `later_ns` in all."""
        now = now_ns()
        late_ns = now - due_ns
        self.worst_ns = max(self.worst_ns, late_ns)
        self.total_ns += count * late_ns - later_ns
        self.count += count
        if late_ns > self.tolerable_ns:
            self.stalled_ns += now - max(due_ns, self._stalled_until_ns)
            self._stalled_until_ns = now

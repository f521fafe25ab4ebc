"""Readings over time, and the bounded record of them that a backend keeps."""

import heapq
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from functools import reduce

MOST_PORTS = 32
MOST_FLOWS = MOST_GROUPS = 32
MOST_SAMPLES, _FEWEST_SAMPLES = 1024, 64
_MOST_READINGS = 400_000

# Payload bytes delivered so far, by time. Each value holds until the next.
Curve = list[tuple[int, int]]


@dataclass(frozen=True)
class Sampling:
    """What the scenario's `measure` asks of a backend."""

    interval_ps: int  # the shortest; it doubles as often as the run's length needs
    ports: tuple[str, ...] = ()  # none: those that overflowed, or had the deepest queues
    edges_ps: tuple[int, ...] = ()  # of the windows, where curves must be exact


@dataclass
class PortSeries:
    """One value for each of `Series.times_ps`."""

    tx_bytes: list[int]  # so far
    paused_ps: list[int]  # so far
    peak_queue_bytes: list[int]  # since the sample before


@dataclass
class Series:
    times_ps: list[int] = field(default_factory=list)
    ports: dict[str, PortSeries] = field(default_factory=dict)
    # Absent where not measured. After the first MOST_GROUPS, it may have only the windows' edges.
    groups: dict[str, Curve] = field(default_factory=dict)
    flows: dict[int, Curve] = field(default_factory=dict)  # of the first MOST_FLOWS
    sent_by: dict[int, dict[str, int]] = field(default_factory=dict)  # by window edge and port


Row = Sequence[int]  # one value for each port
# New rows of the bytes sent, the time paused, and the deepest queue since the last reading.
PortReader = Callable[[], tuple[Row, Row, Row]]


def _larger(one: Row, other: Row) -> Row:
    return list(map(max, one, other))


class PortRecorder:
    """Call `record` at each `next_at`, and `finish` at the end of the run."""

    def __init__(
        self,
        sampling: Sampling,
        ports: Sequence[str],
        read: PortReader,
        larger: Callable[[Row, Row], Row] = _larger,
    ) -> None:
        """`larger` gives the larger value for each port. The engine has a compiled one."""
        self._larger = larger
        self.times_ps: list[int] = []
        self.next_at = self._interval = sampling.interval_ps
        self._chosen, self._ports, self._read = sampling.ports, ports, read
        pairs = min(max(_MOST_READINGS // len(ports), _FEWEST_SAMPLES), MOST_SAMPLES) // 2
        self._most = 2 * pairs
        self._sent: list[Row] = []
        self._paused: list[Row] = []
        self._peaks: list[Row] = []

    def record(self) -> None:
        self._append(self.next_at)
        if len(self.times_ps) == self._most:
            self._interval *= 2
            self._peaks = list(map(self._larger, self._peaks[::2], self._peaks[1::2]))
            del self.times_ps[::2], self._sent[::2], self._paused[::2]
        self.next_at += self._interval

    def finish(self, end_ps: int, overflowed: Container[str] = ()) -> Series:
        """Keeps the ports whose queues overflowed, however shallow, and then the deepest."""
        if end_ps > max(self.times_ps, default=0):
            self._append(end_ps)
        if not self.times_ps:
            return Series()
        deepest = reduce(self._larger, self._peaks)
        sent, paused = self._sent[-1], self._paused[-1]
        busy = (n for n in range(len(self._ports)) if sent[n] or deepest[n] or paused[n])

        def trouble(n: int) -> tuple[int, ...]:
            return self._ports[n] in overflowed, deepest[n], paused[n], sent[n]

        worst = heapq.nlargest(MOST_PORTS, busy, key=trouble)
        columns = [self._ports.index(name) for name in self._chosen] or sorted(worst)
        tables = (self._sent, self._paused, self._peaks)
        ports = {
            self._ports[n]: PortSeries(*([row[n] for row in table] for table in tables))
            for n in columns
        }
        self._sent, self._paused, self._peaks = [], [], []
        return Series(self.times_ps, ports)

    def _append(self, now: int) -> None:
        self.times_ps.append(now)
        for table, row in zip((self._sent, self._paused, self._peaks), self._read(), strict=True):
            table.append(row)

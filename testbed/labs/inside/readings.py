"""What a backend tells of a lab that stays up, and its counters under results.json's names."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import NamedTuple, Protocol

from testbed.labs.inside.overruns import Overrun
from testbed.labs.job import LabJob
from testbed.labs.messages import Message
from testbed.linux.lab import Lab
from testbed.linux.loop import Clock, Loop
from testbed.model.measurement import PortCounts, QueueCounts
from testbed.model.units import MICROSECOND


class Review(NamedTuple):
    """Of the time since the last."""

    doubts: list[str]
    progress: int  # changes whenever hosts send


@dataclass
class Reading:
    """One port, at present. The dicts have None for the whole port, and its priorities."""

    counts: PortCounts
    queued: dict[int | None, int] = field(default_factory=dict)  # empty for a host
    paused: set[int] = field(default_factory=set)


class KeptFabric(Protocol):
    approximations: list[str]

    def __init__(self, job: LabJob, lab: Lab, loop: Loop) -> None:
        """Builds it."""

    @staticmethod
    def time_scale_for(job: LabJob) -> int: ...

    def prepare(self, heartbeat: Callable[[], None]) -> None: ...

    def start(self, clock: Clock) -> None: ...

    def review(self) -> Review:
        """Also forgets what only a run's results would need, lest it grow without bound."""

    def read(self) -> dict[str, Reading]: ...

    def overruns(self, ports: Mapping[str, PortCounts]) -> list[Overrun]: ...

    def traffic_has_finished(self) -> bool: ...


def counters(fabric: KeptFabric, trusted: bool) -> Message:
    readings = fabric.read()
    by_name = {name: reading.counts for name, reading in readings.items()}
    ports, overruns = by_name.values(), fabric.overruns(by_name)
    trimmed = sum(port.trimmed for port in ports)
    drops = sum((Counter(port.drops) for port in ports), Counter[str]())
    totals = {
        "lossless": not (drops or trimmed or overruns) if trusted else None,
        "drops": drops.total(),
        "drops_by_cause": drops,
        "trimmed_packets": trimmed,
        "pause_frames": sum(port.pause_tx for port in ports),
        "ecn_marks": sum(port.ecn_marks for port in ports),
    }
    return {
        "totals": totals,
        "overruns": [asdict(overrun) for overrun in overruns],
        "ports": {name: _port(reading) for name, reading in readings.items()},
    }


def _port(reading: Reading) -> Message:
    priorities = {
        priority: _queue(counts, reading.queued.get(priority), priority in reading.paused)
        for priority, counts in sorted(reading.counts.priorities.items())
        if _is_in_use(counts) or reading.queued.get(priority)
    }
    whole = _queue(reading.counts, reading.queued.get(None), bool(reading.paused))
    return whole | {"priorities": priorities}


def _is_in_use(counts: QueueCounts) -> bool:
    return any((counts.tx_bytes, counts.rx_bytes, counts.drops, counts.pause_tx, counts.pause_rx))


def _queue(counts: QueueCounts, queued: int | None, paused: bool) -> Message:
    return {
        "tx_bytes": counts.tx_bytes,
        "rx_bytes": counts.rx_bytes,
        "drops": sum(counts.drops.values()),
        "drops_by_cause": counts.drops,
        "trimmed_packets": counts.trimmed,
        "ecn_marks": counts.ecn_marks,
        "pause_tx": counts.pause_tx,
        "pause_rx": counts.pause_rx,
        "paused": paused,
        "paused_us": counts.paused_ps / MICROSECOND,
        "queue_bytes": queued,
        "peak_queue_bytes": counts.peak_queue_bytes,
    }

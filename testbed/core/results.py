"""The types of results.json, whose keys docs/results.md defines.

Extensions add keys of their own, and read those through `Record`. A key is not required where
only some runs have it, or where results that an earlier release saved lack it.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, NotRequired, TypedDict

from testbed.core.finding import Severity

Record = Mapping[str, Any]  # any part of the results, for code that takes its keys as they come


class Approximation(NamedTuple):
    """A setting that a backend does not follow exactly. results.json has it as one line."""

    setting: str
    how: str

    @classmethod
    def parse(cls, line: str) -> "Approximation":
        setting, _, how = line.partition(": ")
        return cls(setting, how)


class RunRecord(TypedDict):
    backend: str
    in_vm: bool
    time_scale: int | None
    trusted: bool
    partial: bool
    suggested_time_scale: int | None
    worst_lag_us: float
    approximations: list[str]
    end_us: float
    wall_seconds: float
    versions: dict[str, str]
    kernel: str | None
    scenario_folder: str
    files: list[str]
    inputs: dict[str, str]
    left_out: list[str]
    exit_status: NotRequired[int]  # once the run is judged
    recomputed: NotRequired[bool]  # never saved: see results/recompute.py


class ReorderingMetrics(TypedDict, total=False):
    reordered_packets: int | None
    reorder_distance_max: int | None


class Totals(ReorderingMetrics):
    packets_sent: int
    packets_delivered: int
    packets_in_flight: int
    drops: int
    drops_by_cause: dict[str, int]
    pause_frames: int
    ecn_marks: int
    trimmed_packets: int
    cnps: int
    retransmitted_packets: int
    lossless: NotRequired[bool | None]  # once the run is judged


class LatencyMetrics(TypedDict, total=False):
    rtt_us_p50: float | None
    rtt_us_max: float | None
    latency_us_min: float | None
    latency_us_p50: float | None
    latency_us_p99: float | None
    latency_us_max: float | None


class FlowRecord(LatencyMetrics):
    group: str
    src: str
    dst: str | None
    size_bytes: int | None
    start_us: float | None
    completed: bool
    bytes_delivered: int | None
    fct_us: float | None
    slowdown: float | None
    goodput_gbps: float | None
    retransmitted_packets: int | None
    path: list[str] | None
    ports: NotRequired[list[str]]


class CompletionMetrics(TypedDict):
    flows: int
    completed: int
    unfinished: int
    fct_us_p50: float | None
    fct_us_p99: float | None
    fct_us_max: float | None
    fct_us_mean: float | None
    slowdown_p50: float | None
    slowdown_p99: float | None
    slowdown_max: float | None
    slowdown_mean: float | None


class SizeBin(CompletionMetrics):
    min_bytes: int
    max_bytes: int | None


class CollectiveMetrics(TypedDict, total=False):
    algbw_gbps: float | None
    busbw_gbps: float | None


class CollectiveRecord(TypedDict):
    name: str
    operation: str
    size_bytes: int
    ranks: int
    first_rank: int
    last_to_join: int
    wait_us: float
    start_us: float
    time_us: float | None
    algbw_gbps: float | None
    busbw_gbps: float | None


class RankTimeline(TypedDict):
    rank: int
    at: str
    compute_us: float
    states: str


class JobMetrics(CollectiveMetrics, total=False):
    ranks: int
    tasks: int
    compute_us: float | None
    exposed_communication_us: float | None
    scale_up_bytes: int
    scale_up_transfers: int
    collective_count: int
    collectives: list[CollectiveRecord]
    timeline: list[RankTimeline]


class ProgramRecord(TypedDict):
    host: str
    exit_status: int | None
    timed_out: bool
    stdout: str
    stderr: str


class GroupRecord(CompletionMetrics, LatencyMetrics, ReorderingMetrics, JobMetrics):
    kind: str
    bytes_delivered: int | None
    goodput_gbps: float | None
    finish_us: float | None
    fairness: float | None
    by_size: NotRequired[list[SizeBin]]
    windows: NotRequired[dict[str, dict[str, float | None]]]
    client: NotRequired[ProgramRecord | dict[str, None]]  # all null if there was none
    clients: NotRequired[list[ProgramRecord]]
    server: NotRequired[ProgramRecord | dict[str, None]]
    servers: NotRequired[list[ProgramRecord]]


class Counters(TypedDict):
    """Of a port, and of each of its priorities. A new key is copied from `QueueCounts` by name."""

    tx_bytes: int
    rx_bytes: int
    drops: int | None
    drops_by_cause: dict[str, int] | None
    ecn_marks: int
    trimmed_packets: int
    pause_tx: int
    pause_rx: int
    paused_us: float
    peak_queue_bytes: int | None
    watchdog_trips: int
    watchdog_restores: int


class QueueRecord(Counters):
    lossless: bool
    peak_ingress_bytes: int | None
    xoff_bytes: int | None
    ecn_min_bytes: int | None
    headroom_required_bytes: int | None
    headroom_configured_bytes: int | None
    headroom_peak_bytes: int | None


class BondMember(TypedDict, total=False):
    bond: str


class PortRecord(BondMember, Counters):
    node: NotRequired[str]
    peer: NotRequired[str]
    rate_gbps: float
    priorities: dict[str, QueueRecord]


class SwitchRecord(TypedDict):
    chip: NotRequired[str]
    slices: NotRequired[int]
    buffer_bytes: int
    peak_buffer_bytes: int | None
    shared_bytes: int | None
    headroom_bytes: int | None


class FindingPart(TypedDict):
    """One of the findings that another sums up."""

    where: list[str]
    message: str


class FindingRecord(TypedDict):
    code: str
    severity: Severity
    where: list[str]
    message: str
    count: int
    sources: list[str]
    fix: NotRequired[dict[str, object]]
    parts: NotRequired[list[FindingPart]]


class EventRecord(TypedDict):
    time_us: float
    kind: str
    where: list[str]


class PauseRecord(TypedDict):
    port: str
    priority: int | None
    root: str | None
    waits_for: str | None
    shares: list[float] | None


class MarkingRecord(TypedDict):
    port: str
    priority: int
    min_bytes: int
    max_bytes: int
    probability: float


class FeedRecord(TypedDict):
    port: str
    priority: int
    ingresses: int
    lossless_ingresses: int
    dynamic: bool
    xoff_bytes: int | None
    xoff_sum_bytes: int | None


class DropLimitRecord(TypedDict):
    port: str
    priority: int
    limit: str
    drops: int
    held_bytes: int | None


class ExpectationRecord(TypedDict):
    expression: str
    value: float | None
    passed: bool | None
    other_value: NotRequired[float | None]
    reason: NotRequired[str]


class ResultsFile(TypedDict):
    format_version: int
    scenario: dict[str, Any]  # as scenario/schema.py defines it
    run: RunRecord
    totals: Totals
    groups: dict[str, GroupRecord]
    flows: list[FlowRecord]
    ports: dict[str, PortRecord]
    switches: dict[str, SwitchRecord]
    hosts: dict[str, dict[str, float | None]]  # by the names in NIC_COUNTERS and RXE_COUNTERS
    findings: list[FindingRecord]
    events: list[EventRecord]
    pauses: list[PauseRecord]
    markings: list[MarkingRecord]
    feeds: list[FeedRecord]
    drop_limits: NotRequired[list[DropLimitRecord]]
    expectations: NotRequired[list[ExpectationRecord]]  # once the run is judged


# What a reader takes. `testbed.Results` is a dict with attributes, which a TypedDict cannot be.
# mypy still checks each key against the first.
Results = ResultsFile | dict[str, Any]

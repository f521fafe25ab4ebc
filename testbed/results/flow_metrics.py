"""Computes the `flows` and `groups` of the results."""

import math
import statistics
from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict
from itertools import repeat
from typing import cast

from testbed.core.cc_settings import HpccSettings
from testbed.core.flows import Flow
from testbed.core.job_outcome import JobOutcome
from testbed.core.measurement import FlowOutcome, ProgramExit, Reordering
from testbed.core.nic_models import IDEAL
from testbed.core.results import (
    CollectiveMetrics,
    FlowRecord,
    GroupRecord,
    LatencyMetrics,
    ProgramRecord,
    ReorderingMetrics,
)
from testbed.core.units import MICROSECOND
from testbed.results.findings.evidence import Evidence
from testbed.results.hooks import metric_hooks
from testbed.results.ideal_fct import ideal_fct_ps
from testbed.results.job_metrics import job_metrics, job_time_ps
from testbed.results.paths import FlowPaths, Paths, PlainPaths
from testbed.results.percentiles import completion_metrics, size_bin_metrics
from testbed.results.series import gbps, value_at
from testbed.scenario.schema import Scenario

_MOST_WITH_PORTS = 2000  # flows in a run; a sprayed one may have hundreds of ports
_MOST_REMEMBERED = 4096  # ideal times

# How a latency figure is combined over several flows.
_COMBINE: dict[str, Callable[[list[float]], float]] = {
    "min": min,
    "p50": statistics.median_low,
    "p99": max,
    "max": max,
}
# How often all but a rank's own share of its buffer must cross its link.
_BUS_ROUNDS = {
    "all_to_all": 1,
    "all_gather": 1,
    "reduce_scatter": 1,
    "ring_allreduce": 2,
    "tree_allreduce": 2,
}


def microseconds(picoseconds: int) -> float:
    return round(picoseconds / MICROSECOND, 4)


def _optional_us(picoseconds: int | None) -> float | None:
    return None if picoseconds is None else microseconds(picoseconds)


def is_unfinished(flow: Flow, outcome: FlowOutcome) -> bool:
    """Tells whether a flow had an end and did not reach it. An endless flow has none."""
    return not outcome.completed and bool(flow.size or flow.exchanges or flow.program)


def flow_records(evidence: Evidence) -> list[FlowRecord]:
    ideal_times, records = _IdealTimes(evidence), []
    for flow, outcome in zip(evidence.flows, evidence.outcomes, strict=True):
        span = _span_ps(outcome.start_ps, _end_ps(evidence, flow, outcome))
        fct, size = span if outcome.completed else None, outcome.bytes_delivered
        path, ideal_ps = ideal_times.with_path(flow, size if fct else None)
        record: FlowRecord = {
            "group": flow.group,
            "src": flow.src,
            "dst": flow.dst,
            "size_bytes": flow.size,
            "start_us": _optional_us(outcome.start_ps),
            "completed": outcome.completed,
            "bytes_delivered": size,
            "fct_us": _optional_us(fct),
            "slowdown": round(fct / ideal_ps, 4) if fct and ideal_ps else None,
            "goodput_gbps": gbps(size, span),
            "retransmitted_packets": outcome.retransmitted_packets,
            "path": path,
        }
        if len(evidence.flows) <= _MOST_WITH_PORTS:
            record["ports"] = _ports_left_by(evidence, flow)
        if flow.exchanges:
            record = {**record, **_latencies(flow, [outcome])}
        records.append(record)
    return records


class _IdealTimes:
    """Times flows as if alone on their paths, and only once for those that are alike."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._paths, self._plain = evidence, Paths(evidence), PlainPaths(evidence)
        self._alike: dict[Hashable, FlowPaths | None] = {}
        self._known: dict[Hashable, float | None] = {}

    def with_path(self, flow: Flow, size: int | None) -> tuple[list[str] | None, float | None]:
        """Returns the nodes on the flow's busiest path, and its ideal time for so many bytes."""
        if not (plain := self._plain.of(flow)):
            taken = self._paths.of(flow)
            path = [flow.src, *[hop.peer for hop in taken.busiest]] if taken else None
            return path, self._ideal_ps(flow, size, taken)
        path, sort = plain
        key = sort, size, flow.group, flow.payload, flow.message
        if (ideal_ps := self._known.get(key)) is None:
            if len(self._known) > _MOST_REMEMBERED:
                self._known, self._alike = {}, {}
            if sort not in self._alike:
                self._alike[sort] = self._paths.of(flow)
            ideal_ps = self._known[key] = self._ideal_ps(flow, size, self._alike[sort])
        return path, ideal_ps

    def _ideal_ps(self, flow: Flow, size: int | None, taken: FlowPaths | None) -> float | None:
        if not size or not flow.size or not taken or flow.posted:
            return None
        evidence = self._evidence
        control = evidence.source(flow).settings.congestion_control
        with_telemetry = flow.kind == "roce" and isinstance(control, HpccSettings)
        nics = [IDEAL, IDEAL]
        if evidence.follows_nic_model(flow):
            nics = [nic.settings.model for nic in evidence.fabric.nics_of(flow)]
        return ideal_fct_ps(flow, size, taken, with_telemetry, nics)


def _ports_left_by(evidence: Evidence, flow: Flow) -> list[str]:
    """Lists the ports that sent a flow's data, over all its queue pairs and paths."""
    crossings, ports = list(evidence.onward(flow)), evidence.fabric.ports
    names = {ports[c.ingress].peer_port for c in crossings}
    names.update(c.egress for c in crossings if c.egress)
    if flow.dst and any(nic.port.peer == flow.dst for nic in evidence.fabric.hosts[flow.src].nics):
        senders = (sender.port for sender, _ in evidence.nic_pairs(flow))
        names.update(port.name for port in senders if port.peer == flow.dst)  # back to back
    return sorted(names)


def group_record(
    scenario: Scenario, evidence: Evidence, name: str, all_records: Sequence[FlowRecord]
) -> GroupRecord:
    """A job that stays inside one server has no flows."""
    entry, measure, flows = scenario.traffic[name], scenario.measure, evidence.groups.get(name, [])
    records = [all_records[flow.index] for flow in flows]
    outcomes = [evidence.outcomes[flow.index] for flow in flows]
    starts = [outcome.start_ps for outcome in outcomes if outcome.start_ps is not None]
    end = max(map(_end_ps, repeat(evidence), flows, outcomes), default=0)
    span = _span_ps(min(starts, default=None), end)
    unfinished = sum(map(is_unfinished, flows, outcomes))
    sizes = [one.bytes_delivered for one in outcomes if one.bytes_delivered is not None]
    delivered = sum(sizes) if sizes or not flows else None
    group: GroupRecord = {
        "kind": entry.kind,
        **completion_metrics(records, unfinished),
        "bytes_delivered": delivered,
        "goodput_gbps": gbps(delivered, span),
        "finish_us": None if unfinished else _optional_us(span),
        "fairness": _jain([record["goodput_gbps"] or 0 for record in records]),
        **(_latencies(flows[0], outcomes) if flows else {}),  # type: ignore[typeddict-item]
    }
    whole_span = span if group["completed"] == len(flows) else None
    for extension in metric_hooks() if flows else ():
        more = extension.of_group(scenario, evidence, flows, whole_span)
        group = cast(GroupRecord, {**group, **more})
    suspects = flows if evidence.measurement.reorderings else ()
    reordered = [seen for flow in suspects for seen in evidence.reorderings_of(flow)]
    group = {**group, **reordering(evidence, reordered)}
    if job := evidence.jobs.get(name):
        outcome = evidence.measurement.jobs.get(name) or JobOutcome()
        group["finish_us"] = _optional_us(job_time_ps(job, outcome))
        group = {
            **group,
            **job_metrics(job, outcome, evidence.measurement.end_ps, bool(entry.pattern)),
        }
        if job.has_ranks:  # Its connections carry different loads, and idle in between.
            group["fairness"] = None
    elif (pattern := entry.pattern or "") in _BUS_ROUNDS:
        group = {**group, **_bandwidths(pattern, flows, whole_span)}
    if measure.size_bins:
        bins = zip((0, *measure.size_bins), (*measure.size_bins, None), strict=True)
        group["by_size"] = [size_bin_metrics(records, above, up_to) for above, up_to in bins]
    if measure.windows:
        curve = evidence.measurement.series.groups.get(name)
        group["windows"] = {}
        for window, (first, last) in measure.windows.items():
            within = None if curve is None else value_at(curve, last) - value_at(curve, first)
            group["windows"][window] = {"goodput_gbps": gbps(within, last - first)}
    if flows and not flows[0].synthetic:
        group["client"], group["clients"] = _programs([outcome.client for outcome in outcomes])
        group["server"], group["servers"] = _programs([outcome.server for outcome in outcomes])
    return group


def _bandwidths(pattern: str, flows: Sequence[Flow], span_ps: int | None) -> CollectiveMetrics:
    """Computes algbw and busbw as nccl-tests does. Only algbw counts a rank's own share."""
    ranks, sent = len({flow.src for flow in flows}), sum(flow.size or 0 for flow in flows)
    buffer = sent // (_BUS_ROUNDS[pattern] * (ranks - 1))
    return {
        "algbw_gbps": gbps(buffer or None, span_ps),
        "busbw_gbps": gbps(sent // ranks or None, span_ps),
    }


def reordering(evidence: Evidence, seen: Sequence[Reordering]) -> ReorderingMetrics:
    known = evidence.modelled
    return {
        "reordered_packets": sum(one.packets for one in seen) if known else None,
        "reorder_distance_max": max((one.distance for one in seen), default=0) if known else None,
    }


def _end_ps(evidence: Evidence, flow: Flow, outcome: FlowOutcome) -> int:
    """Returns when a flow ended. A dead one runs on, or dying early would raise its goodput."""
    end = evidence.measurement.end_ps
    if outcome.failure and flow.synthetic:
        return max(min(flow.stop_ps or end, end), outcome.finish_ps or 0)
    return outcome.finish_ps or end


def _span_ps(start: int | None, end: int) -> int | None:
    return end - start if start is not None and end > start else None


def _jain(rates: list[float]) -> float | None:
    squares = sum(rate * rate for rate in rates)
    return round(sum(rates) ** 2 / (len(rates) * squares), 4) if squares else None


def _latencies(flow: Flow, outcomes: list[FlowOutcome]) -> LatencyMetrics:
    if not flow.exchanges:
        return {}
    prefix, keys = ("rtt", ("p50", "max")) if flow.kind == "ping" else ("latency", tuple(_COMBINE))
    record = {}
    for key in keys:
        combined = _COMBINE[key]([_latency_us(outcome, key) for outcome in outcomes])
        record[f"{prefix}_us_{key}"] = round(combined, 4) if combined < math.inf else None
    return cast(LatencyMetrics, record)


def _latency_us(outcome: FlowOutcome, key: str) -> float:
    """Ranks exchanges that got no answer last, as infinitely long."""
    if key in ("p99", "max") and not outcome.completed:
        return math.inf
    return (outcome.latencies_us or {}).get(key, math.inf)


def _programs(
    exits: list[ProgramExit | None],
) -> tuple[ProgramRecord | dict[str, None], list[ProgramRecord]]:
    """Returns the first program to fail, or else the first, and then all of them."""
    distinct = {program.stdout: program for program in exits if program}.values()
    records = [cast(ProgramRecord, asdict(program)) for program in distinct]
    failed = [record for record in records if record["exit_status"] or record["timed_out"]]
    blank: dict[str, None] = dict.fromkeys(ProgramRecord.__annotations__)
    return (failed or records)[0].copy() if records else blank, records

"""The `flows` and `groups` of the results."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from typing import Any

from testbed.fabric.graph import Port
from testbed.model.flows import Flow
from testbed.model.measurement import FlowOutcome, ProgramExit
from testbed.model.units import MICROSECOND
from testbed.model.wire import AETH, FRAME_OVERHEAD, ROCE_HEADERS, transmission_ps
from testbed.results.observed import Observed

Record = dict[str, Any]

_TCP_HEADERS = 66
# How a latency figure is combined over several flows.
_COMBINE: dict[str, Callable[[list[float]], float]] = {
    "min": min,
    "p50": statistics.median_low,
    "p99": max,
    "max": max,
}


def microseconds(picoseconds: int | None) -> float | None:
    return None if picoseconds is None else round(picoseconds / MICROSECOND, 4)


def flow_record(observed: Observed, flow: Flow) -> Record:
    outcome, path = observed.outcome(flow), observed.path(flow)
    span = _span_ps(observed, [flow])
    fct = span if outcome.completed else None
    alone = _alone_ps(observed, flow, path) if path else None
    return {
        "group": flow.group,
        "src": flow.src,
        "dst": flow.dst,
        "size_bytes": flow.size,
        "start_us": microseconds(outcome.start_ps),
        "completed": outcome.completed,
        "bytes_delivered": outcome.bytes_delivered,
        "fct_us": microseconds(fct),
        "slowdown": round(fct / alone, 4) if fct and alone else None,
        "goodput_gbps": _gbps(outcome.bytes_delivered, span),
        "retransmitted_packets": outcome.retransmitted_packets,
        "path": [flow.src, *(port.peer for port in path)] if path else None,
        **_latencies(flow, [outcome]),
    }


def group_record(observed: Observed, flows: list[Flow], records: Sequence[Record]) -> Record:
    def known(key: str) -> list[Any]:
        return [record[key] for record in records if record[key] is not None]

    outcomes = [observed.outcome(flow) for flow in flows]
    span = _span_ps(observed, flows)
    delivered = sum(known("bytes_delivered")) if known("bytes_delivered") else None
    group = {
        "kind": flows[0].kind,
        "flows": len(flows),
        "completed": sum(known("completed")),
        "bytes_delivered": delivered,
        "goodput_gbps": _gbps(delivered, span),
        "finish_us": microseconds(span),
        "fct_us_p50": _percentile(known("fct_us"), 50),
        "fct_us_p99": _percentile(known("fct_us"), 99),
        "fct_us_max": _percentile(known("fct_us"), 100),
        "slowdown_p99": _percentile(known("slowdown"), 99),
        "fairness": _jain([record["goodput_gbps"] or 0 for record in records]),
        **_latencies(flows[0], outcomes),
    }
    if flows[0].kind != "roce":
        group |= _programs("client", [outcome.client for outcome in outcomes])
        group |= _programs("server", [outcome.server for outcome in outcomes])
    return group


def _span_ps(observed: Observed, flows: list[Flow]) -> int | None:
    """From the first start to the last finish, or to the run's end if one did not finish."""
    outcomes = [observed.outcome(flow) for flow in flows]
    starts = [outcome.start_ps for outcome in outcomes if outcome.start_ps is not None]
    end = max(outcome.finish_ps or observed.measurement.end_ps for outcome in outcomes)
    return end - min(starts) if starts and end > min(starts) else None


def _gbps(size: int | None, span_ps: int | None) -> float | None:
    return None if size is None or span_ps is None else round(size * 8000 / span_ps, 6)


def _percentile(values: list[float], percent: int) -> float | None:
    """By nearest rank, so it is always a value that occurred."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1] if values else None


def _jain(rates: list[float]) -> float | None:
    squares = sum(rate * rate for rate in rates)
    return round(sum(rates) ** 2 / (len(rates) * squares), 4) if squares else None


def _alone_ps(observed: Observed, flow: Flow, path: list[Port]) -> int | None:
    """From the first bit sent to the last acknowledgement, on an idle fabric."""
    size = observed.outcome(flow).bytes_delivered
    if not flow.size or not size or not flow.dst:
        return None
    headers = FRAME_OVERHEAD + (_TCP_HEADERS if flow.kind == "iperf3" else ROCE_HEADERS)
    message = flow.message or size
    messages, rest = divmod(size, message)
    on_wire = size + headers * (messages * -(-message // flow.payload) + -(-rest // flow.payload))
    frame = min(flow.payload, message, size) + headers
    # Several queue pairs may have taken several paths.
    used = {path[0].name} | {crossing.egress for crossing in observed.crossings_by_flow[flow.index]}
    steps = observed.fabric.hops(flow.src, flow.dst)
    capacity = min(sum(port.rate_bps for port in step if port.name in used) for step in steps)
    # The last packet waits for those before it, and then crosses each link in turn.
    waiting = transmission_ps(on_wire - frame, capacity)
    if flow.rate_bps:
        waiting = max(waiting, transmission_ps(on_wire - frame * flow.qps, flow.rate_bps))
    gaps = (-(-size // message // flow.qps) - 1) * flow.gap_ps
    there_and_back = frame + headers + AETH
    crossing = sum(2 * p.delay_ps + transmission_ps(there_and_back, p.rate_bps) for p in path)
    return waiting + gaps + crossing


def _latencies(flow: Flow, outcomes: list[FlowOutcome]) -> Record:
    if not flow.exchanges:
        return {}
    prefix, keys = ("rtt", ("p50", "max")) if flow.kind == "ping" else ("latency", tuple(_COMBINE))
    record: Record = {}
    for key in keys:
        values = [outcome.latencies_us[key] for outcome in outcomes if outcome.latencies_us]
        record[f"{prefix}_us_{key}"] = round(_COMBINE[key](values), 4) if values else None
    return record


def _programs(role: str, exits: list[ProgramExit | None]) -> Record:
    """All of them, and the one that matters most: the first to fail, or else the first."""
    distinct = list({program.stdout: program for program in exits if program}.values())
    failed = (program for program in distinct if program.exit_status or program.timed_out)
    chosen = next(failed, distinct[0] if distinct else None)
    blank = {field.name: None for field in fields(ProgramExit)}
    return {role: asdict(chosen) if chosen else blank, f"{role}s": [asdict(p) for p in distinct]}

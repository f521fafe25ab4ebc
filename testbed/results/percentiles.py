"""Computes percentiles and means over samples of which some are still outstanding."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import cast

from testbed.core.results import CompletionMetrics, FlowRecord, SizeBin


def spread(key: str, samples: Iterable[float], unfinished: int) -> dict[str, float | None]:
    """Gives the percentiles by nearest rank, the maximum and the mean.

    The unfinished rank last, so no metric is better than it would be had they finished.
    A metric that depends on how long they take is None.
    """
    values, metrics = sorted(samples), dict[str, float | None]()
    for name, percent in (("p50", 50), ("p99", 99), ("max", 100)):
        rank = math.ceil((len(values) + unfinished) * percent / 100)
        metrics[f"{key}_{name}"] = values[rank - 1] if 0 < rank <= len(values) else None
    has_mean = values and not unfinished
    metrics[f"{key}_mean"] = round(statistics.fmean(values), 4) if has_mean else None
    return metrics


def completion_metrics(flows: Sequence[FlowRecord], unfinished: int) -> CompletionMetrics:
    """Counts these flow records, and gives the spread of their completion times and slowdowns."""
    completed = sum(flow["completed"] for flow in flows)
    metrics: dict[str, float | None] = {
        "flows": len(flows),
        "completed": completed,
        "unfinished": unfinished,
    }
    for key in ("fct_us", "slowdown"):
        metrics |= spread(key, [v for flow in flows if (v := flow[key]) is not None], unfinished)
    return cast(CompletionMetrics, metrics)


def size_bin_metrics(flows: Sequence[FlowRecord], above: int, up_to: int | None) -> SizeBin:
    """Gives the completion metrics of the flows whose size lies in one bin."""
    members = [flow for flow in flows if above < (flow["size_bytes"] or 0) <= (up_to or math.inf)]
    unfinished = sum(not flow["completed"] for flow in members)
    return {"min_bytes": above + 1, "max_bytes": up_to, **completion_metrics(members, unfinished)}

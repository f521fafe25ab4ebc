"""Computes cumulative distributions over a group's flows, with a bounded number of points."""

from collections.abc import Sequence
from math import floor, log10
from typing import Literal

from testbed.core.results import FlowRecord, Record, Results

Metric = Literal["fct_us", "slowdown", "goodput_gbps"]
TITLES: dict[Metric, tuple[str, str]] = {
    "fct_us": ("Flow completion time (FCT)", "FCT (us)"),
    "slowdown": ("Slowdown", "FCT over that of the flow alone (times)"),
    "goodput_gbps": ("Mean goodput of each flow", "Goodput (Gb/s)"),
}
_MOST_STEPS = 200
_TAIL = 50  # flows at each end that all keep their points


def flows_by_group(results: Results) -> dict[str, list[FlowRecord]]:
    grouped: dict[str, list[FlowRecord]] = {}
    for flow in results["flows"]:
        grouped.setdefault(flow["group"], []).append(flow)
    return grouped


def cumulative(flows: Sequence[FlowRecord], key: Metric, name: str) -> dict[str, object] | None:
    """Returns a plotly trace of a CDF. Unfinished flows keep that of completion below 100%."""
    values = sorted(value for flow in flows if (value := flow[key]) is not None)
    if not values:
        return None
    count = total = len(values)
    if key != "goodput_gbps":
        # Beside flows with a size, one without is endless. Otherwise these are pings or programs.
        finite = [flow for flow in flows if flow["size_bytes"]] or flows
        total += sum(not flow["completed"] for flow in finite)
    ends = (*range(min(_TAIL, count)), *range(max(count - _TAIL, 0), count))
    ranks = sorted({*range(0, count, count // _MOST_STEPS + 1), *ends})
    return {
        "name": name,
        "x": [values[0], *(values[rank] for rank in ranks)],
        "y": [0, *(round(100 * (rank + 1) / total, 4) for rank in ranks)],
        "mode": "lines",
        "line": {"shape": "hv"},
    }


def layout(key: Metric, traces: Sequence[Record]) -> dict[str, object]:
    least, most = min(t["x"][0] for t in traces), max(t["x"][-1] for t in traces)
    scale: dict[str, object] = {"range": [0, 1.05 * most or 1]}
    if most > 30 * least > 0:
        steps = (1, 3) if most < 1000 * least else (1,)  # or there may be only one label
        powers = range(floor(log10(least)), floor(log10(most)) + 2)
        ticks = [float(f"{step}e{power}") for power in powers for step in steps]
        scale = {"type": "log", "tickvals": ticks, "range": [log10(least / 1.2), log10(most * 1.2)]}
    return {
        "xaxis": {"title": {"text": TITLES[key][1]}, **scale},
        "yaxis": {"title": {"text": "Flows at or below (%)"}, "range": [0, 103]},
        "showlegend": True,
        "height": 300,
    }

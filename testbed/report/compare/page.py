"""Renders a comparison as a page, with the runs' curves laid over one another."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from testbed.core.finding import set_option
from testbed.report import distributions, summary
from testbed.report.compare.comparison import Comparison
from testbed.report.html import Chart, render_page
from testbed.report.wording import as_size
from testbed.results.saved import Saved

_MOST_GROUPS = 6
_MOST_PORTS = 2
_MOST_POINTS = 128

Trace = dict[str, Any]
Samples = list[tuple[float, float, float]]  # each interval's end, length and value


@dataclass(frozen=True)
class Curves:
    """One run's traces, by group or port. A run has the same colour in every chart."""

    label: str
    peaks: dict[str, int | None]  # of every port, sampled or not
    goodput: dict[str, Trace]
    completion: dict[str, Trace]
    queue: dict[str, Trace]

    @classmethod
    def of(cls, run: Saved, label: str, number: int) -> "Curves":
        if not run.results["run"]["trusted"]:
            return cls(label, {}, {}, {}, {})
        style = {"name": label, "shade": number}
        groups: dict[str, Samples] = {}
        ports: dict[str, Samples] = {}
        for row in csv.DictReader(run.series().splitlines()):
            when = float(row["time_us"]), float(row["interval_us"])
            if row["kind"] == "group":
                groups.setdefault(row["name"], []).append((*when, float(row["goodput_gbps"])))
            elif row["kind"] == "port" and row["peak_queue_bytes"]:
                kilobytes = int(row["peak_queue_bytes"]) / 1000
                ports.setdefault(row["name"], []).append((*when, kilobytes))
        return cls(
            label,
            {name: port["peak_queue_bytes"] for name, port in run.results["ports"].items()},
            {name: _steps(samples, is_peak=False) | style for name, samples in groups.items()},
            {
                name: trace | style
                for name, flows in distributions.flows_by_group(run.results).items()
                if (trace := distributions.cumulative(flows, "fct_us", label))
            },
            {name: _steps(samples, is_peak=True) | style for name, samples in ports.items()},
        )


def comparison_page(comparison: Comparison, runs: Sequence[Saved]) -> Iterator[bytes]:
    labels, curves, findings = comparison.labels, [], {}
    for number, (label, run) in enumerate(zip(labels, runs, strict=True)):
        with run.naming_damage():
            curves.append(Curves.of(run, label, number))
            findings[label] = [
                (finding["code"], summary.finding_lines(finding))
                for finding in run.results["findings"]
            ]
    return render_page(
        "compare.html",
        f"{labels[0]} against {', '.join(labels[1:])}",
        assets=["report.css"],
        comparison=comparison,
        findings=findings,
        charts=list(_charts(curves)),
    )


def _charts(runs: Sequence[Curves]) -> Iterator[Chart]:
    names = dict.fromkeys(name for run in runs for name in (*run.goodput, *run.completion))
    for name in list(names)[:_MOST_GROUPS]:
        if traces := [run.goodput[name] for run in runs if name in run.goodput]:
            lacking = [run for run in runs if name not in run.goodput]
            caption = _no_curve(lacking, "its results do not hold this goodput over time")
            yield Chart(f"Goodput of {name}", traces, _over_time("Goodput (Gb/s)"), caption)
        if traces := [run.completion[name] for run in runs if name in run.completion]:
            lacking = [run for run in runs if name not in run.completion]
            caption = _no_curve(lacking, "it completed no flow of this traffic entry")
            layout = distributions.layout("fct_us", traces)
            yield Chart(f"Flow completion time (FCT) of {name}", traces, layout, caption)
    peaks = sorted(((max(t["y"]), port) for r in runs for port, t in r.queue.items()), reverse=True)
    for port in list(dict.fromkeys(port for peak, port in peaks if peak))[:_MOST_PORTS]:
        traces = [run.queue[port] for run in runs if port in run.queue]
        caption = " ".join(_unsampled(run, port) for run in runs if port not in run.queue)
        yield Chart(f"Egress queue of {port}", traces, _over_time("Peak queue (KB)"), caption)


def _no_curve(runs: Sequence[Curves], why: str) -> str:
    reasons = ((run.label, why if run.peaks else "it is untrusted") for run in runs)
    return " ".join(f"'{label}' has no curve: {reason}." for label, reason in reasons)


def _unsampled(run: Curves, port: str) -> str:
    if port not in run.peaks:
        return _no_curve([run], "its fabric has no such port")
    peak, option = as_size(run.peaks[port]), set_option("measure.ports", [port])
    why = f"it did not sample this port, where its queue peaked at {peak}"
    return f"{_no_curve([run], why)} To get one, run it again with {option}."


def _steps(samples: Samples, *, is_peak: bool) -> Trace:
    stride = len(samples) // _MOST_POINTS + 1
    ends, levels = [0.0], []
    for first in range(0, len(samples), stride):
        times, lengths, values = zip(*samples[first : first + stride], strict=True)
        ends.append(times[-1])
        levels.append(round(max(values) if is_peak else fmean(values, lengths), 3))
    line = {"shape": "vh", "width": 1.5}
    return {"x": ends, "y": [levels[0], *levels], "mode": "lines", "line": line}


def _over_time(title: str) -> dict[str, object]:
    return {
        "xaxis": {"title": {"text": "Time (us)"}},
        "yaxis": {"title": {"text": title}, "rangemode": "tozero"},
        "showlegend": True,
        "height": 300,
    }

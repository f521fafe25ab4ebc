"""Renders sweep.html: each figure against the first varied key, with its spread over seeds."""

from collections.abc import Iterator
from typing import Any

from testbed.core.finding import set_option
from testbed.report.html import Chart, render_page
from testbed.report.wording import UNKNOWN, as_number
from testbed.sweep.best import Best, best_of, options_of
from testbed.sweep.grid import SEED, Changes
from testbed.sweep.store import RUNS_FOLDER
from testbed.sweep.summary import Run, Setting, Summary, described, verdict_of

_MOST_LINES = 10  # as many as the page has colours
_MOST_ROWS = 500
_MOST_PROBLEMS = 50
_UNITS = {
    "gbps": "Gb/s",
    "_us": "us",
    "bytes": "bytes",
    "slowdown": "FCT over that of the flow alone",
    "fairness": "Jain's index",
    "pause": "frames",
    "drops": "packets",
    "packets": "packets",
    "marks": "packets",
}

_Lines = dict[str, list[Setting]]


def sweep_page(summary: Summary, fixed: Changes) -> Iterator[bytes]:
    """Renders the page. `fixed` holds the `--set` options, which every run had."""
    settings, paths = summary.settings(), summary.paths()
    along = summary.plotted_axes[0].key
    lines: _Lines = {}
    for setting in settings:
        others = {key: label for key, label in setting.labels.items() if key != along}
        lines.setdefault(described(others), []).append(setting)
    drawn = dict(list(lines.items())[:_MOST_LINES])
    # Seeds are no settings to choose between.
    bests = {path: Best([], "") if along == SEED else best_of(settings, path) for path in paths}
    rows = [
        {**setting.labels, "passed": setting.passed}
        | {path: "★ " * (setting in bests[path].settings) + setting.cell(path) for path in paths}
        for setting in settings[:_MOST_ROWS]
    ]
    varied = (f"{axis.key} ({len(axis.values):,} values)" for axis in summary.axes)
    problems = [
        {
            "problem": problem,
            "runs": f"{len(runs):,}",
            "first": described(runs[0].point.labels),
            "its folder": f"{RUNS_FOLDER}/{runs[0].folder.name}",
        }
        for problem, runs in summary.problems()
    ]
    options = " ".join(set_option(*change) for change in fixed.items())
    return render_page(
        "sweep.html",
        f"Sweep of {summary.name}",
        source=f"Sweep of {summary.name} {options}",
        data={"fixed": options, "paths": paths, "runs": [_run(run, paths) for run in summary.runs]},
        assets=["report.css", "sweep.js"],
        summary=summary,
        varied=varied,
        how_to_read=_how_to_read(summary, len(lines)),
        charts=[_chart(summary, path, drawn, bests[path]) for path in paths],
        settings=rows,
        setting_count=len(settings),
        problems=problems,
        most_problems=_MOST_PROBLEMS,
    )


def _run(run: Run, paths: list[str]) -> list[object]:
    """Gives what sweep.js shows of a run."""
    outcome, folder = run.outcome, f"{RUNS_FOLDER}/{run.folder.name}"
    figures = [UNKNOWN if p in outcome.unknown else as_number(outcome.number(p)) for p in paths]
    head = [folder, options_of(run.point.labels), verdict_of(outcome), outcome.problem]
    return [*head, figures if outcome.is_measured else None]


def _how_to_read(summary: Summary, lines: int) -> str:
    text = "A dot is a run, and a cross is one that failed. A star marks the best setting."
    if summary.has_seeds:
        text += " A line is the mean over seeds, and its bars reach from the least to the most."
    if any(not run.outcome.is_measured for run in summary.runs):
        text += " Runs without trusted figures are left out."
    if any(run.outcome.unknown for run in summary.runs):
        text += " A setting is not drawn where its figure is unknown under any seed."
    if lines > _MOST_LINES:
        text += f" Only the first {_MOST_LINES} of {lines:,} combinations are drawn."
    return text


def _chart(summary: Summary, path: str, lines: _Lines, best: Best) -> Chart:
    """Plots one figure. The key's values are evenly spaced, since they need not be numbers."""
    axis = summary.plotted_axes[0]
    traces: list[dict[str, Any]] = []
    numbers = {id(run.outcome): number for number, run in enumerate(summary.runs)}
    for shade, (name, settings) in enumerate(lines.items()):
        spreads = [setting.spread(path) for setting in settings]
        runs = [(s, o) for s in settings if s.spread(path) for o in s.outcomes if o.is_measured]
        line = {"name": name, "legendgroup": name, "shade": shade, "showlegend": bool(name)}
        bars = {
            "array": [spread and spread.most - spread.mean for spread in spreads],
            "arrayminus": [spread and spread.mean - spread.least for spread in spreads],
            "thickness": 1,
            "width": 0,
            "visible": summary.has_seeds,
        }
        means = {
            "mode": "lines",
            "x": [setting.labels[axis.key] for setting in settings],
            "y": [spread and spread.mean for spread in spreads],
            "error_y": bars,
            "hoverinfo": "skip",
        }
        symbols = ["x" if outcome.exit_status else "circle" for _, outcome in runs]
        dots = {
            "mode": "markers",
            "showlegend": False,
            "x": [setting.labels[axis.key] for setting, _ in runs],
            "y": [float(outcome.number(path) or 0) for _, outcome in runs],
            "customdata": [numbers[id(outcome)] for _, outcome in runs],
            "hovertemplate": "%{x}: %{y:,.4~r}<extra>Click for the run</extra>",
            "marker": {"size": 8, "opacity": 0.6, "symbol": symbols},
        }
        traces += [line | means, line | dots]
    starred = [(s, s.spread(path)) for own in lines.values() for s in own if s in best.settings]
    stars = {
        "mode": "markers",
        "x": [setting.labels[axis.key] for setting, _ in starred],
        "y": [spread and spread.mean for _, spread in starred],
        "marker": {"size": 22, "symbol": "star-open", "color": "#1a9a55", "line": {"width": 2}},
        "hoverinfo": "skip",
        "showlegend": False,
    }
    unit = next((unit for word, unit in _UNITS.items() if word in path.rpartition(".")[2]), "count")
    layout = {
        "xaxis": {"title": {"text": axis.key}, "type": "category", "categoryarray": [*axis.values]},
        "yaxis": {"title": {"text": unit}, "rangemode": "tozero"},
    }
    return Chart(path, [*traces, stars], layout, best.caption)

"""Gathers what report.html shows of a run, for templates/run.html."""

from collections.abc import Iterator
from typing import Any

from testbed.core.results import Results
from testbed.report import distributions, summary, traffic
from testbed.report.hooks import ExtraTable
from testbed.report.html import Chart, render_page
from testbed.report.page_data import page_data, settings_in_force
from testbed.report.wording import Rows, as_number, as_size, measured

_SCRIPTS = (
    *("data.js", "flows.js", "layout.js", "trees.js", "views.js", "drawing.js", "queues.js"),
    *("map.js", "pauses.js", "rates.js", "jobs.js", "counters.js"),
)
_MOST_ROWS = 40
_MOST_CURVES = 10


def run_page(results: Results, series: str, *, portable: bool = True) -> Iterator[bytes]:
    """Renders the page of a run. That of an untrusted run holds none of its figures."""
    verdict = summary.verdict_of(results)
    shown: dict[str, Any] = {
        "data": {"scenario": settings_in_force(results)},
        "assets": ("report.css", "scenario.js"),
    }
    if results["run"]["trusted"]:
        shown = {
            "data": page_data(results, series),
            "assets": ("report.css", *_SCRIPTS, "scenario.js"),
            "tiles": _tiles(results),
            "tables": _tables(results),
            "distributions": list(_distributions(results)),
            "most_curves": _MOST_CURVES,
        }
    title = f"{summary.title_of(results)}: {verdict.word}"
    shown |= {"results": results, "verdict": verdict, "summary": summary}
    backend, seed = results["run"]["backend"], results["scenario"]["seed"]
    source = f"Run of {summary.title_of(results)} on {backend}, seed {seed}: {verdict.word}"
    return render_page("run.html", title, source=source, portable=portable, **shown)


def _tiles(results: Results) -> dict[str, str]:
    totals, groups = results["totals"], results["groups"].values()
    deepest = max((port["peak_queue_bytes"] or 0 for port in results["ports"].values()), default=0)
    done, unfinished = (sum(group[key] for group in groups) for key in ("completed", "unfinished"))
    tiles = {"Drops": as_number(totals["drops"])}
    if totals["trimmed_packets"]:
        tiles["Trimmed"] = as_number(totals["trimmed_packets"])
    if summary.has_credits(results):
        tiles["FECN marks"] = as_number(totals["ecn_marks"])
    else:
        tiles["Pause frames"] = as_number(totals["pause_frames"])
        tiles["ECN marks"] = as_number(totals["ecn_marks"])
    tiles["Retransmitted"] = as_number(totals["retransmitted_packets"])
    tiles["Peak queue"] = as_size(deepest)
    if unfinished:
        tiles["Flows completed"] = f"{done:,} of {done + unfinished:,}"
    elif done:
        tiles["Flows completed"] = f"All {done:,}"
    tiles["Hosts / switches"] = f"{len(results['hosts']):,} / {len(results['switches']):,}"
    return tiles


def _tables(results: Results) -> Iterator[tuple[str, Rows, int]]:
    """Yields the heading, first rows and length of each table that has any rows."""
    for table in (*traffic.traffic_tables(), ExtraTable("Programs", traffic.programs_rows)):
        if rows := table.rows(results):
            yield table.heading, measured(rows[:_MOST_ROWS]), len(rows)


def _distributions(results: Results) -> Iterator[Chart]:
    groups = list(distributions.flows_by_group(results).items())
    for key, (title, _) in distributions.TITLES.items():
        traces = [
            trace | {"shade": number}
            for number, (name, flows) in enumerate(groups[:_MOST_CURVES])
            if (trace := distributions.cumulative(flows, key, name))
        ]
        if traces and (key == "fct_us" or len(results["flows"]) > len(groups)):
            yield Chart(title, traces, distributions.layout(key, traces))

"""Prepares the data for report.html's scripts, in columns, which take less room than records."""

import heapq
from collections.abc import Sequence
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from testbed.core.results import Record, Results
from testbed.report.hooks import report_hooks
from testbed.report.ports import link_of, port_trouble, switch_queues, worst_queues
from testbed.report.summary import has_credits

_MOST_ROWS = 2000  # but all ports, which the map needs
_MOST_JOBS = 16
_NESTED = {
    *("priorities", "windows", "by_size", "passes_by_name", "port_numbers", "recirculation"),
    *("client", "clients", "server", "servers", "collectives", "timeline"),
}
_PLOTTED = {"group": "goodput_gbps", "flow": "goodput_gbps", "port": "peak_queue_bytes"}
_CYCLES = ("pfc_deadlock", "credit_loop")


def page_data(results: Results, series: str) -> dict[str, Any]:
    """Gathers the page's data."""
    ports = _ports(results)
    return {
        "scenario": settings_in_force(results),
        "end_us": results["run"]["end_us"],
        "credits": has_credits(results),
        "series": _series(series),
        "pauses": results["pauses"],
        "markings": results["markings"],
        "feeds": results["feeds"],
        "drop_limits": results.get("drop_limits", []),
        "congestion_trees": results.get("congestion_trees"),
        "cycles": [f["where"] for f in results["findings"] if f["code"] in _CYCLES],
        "hosts": list(results["hosts"]),
        "jobs": [
            {"name": name, "ranks": group["ranks"], "timeline": group["timeline"]}
            for name, group in results["groups"].items()
            if group.get("timeline")
        ][:_MOST_JOBS],
        "tables": {
            "ports": ports,
            "queues": _queues(results),
            "flows": _flows(results, ports["columns"]["port"]),
            "groups": _named("group", results["groups"]),
            "hosts": _named("host", results["hosts"]),
            "switches": _named("switch", results["switches"]),
            "events": _events(results),
        },
    }


def settings_in_force(results: Results) -> dict[str, Any]:
    """Returns the scenario without the defaults that belong to other kinds of fabric."""
    scenario = results["scenario"]
    is_scheduled = scenario["switch"].get("fabric") == "scheduled"

    def applies(key: str) -> bool:
        if key == "scheduled":
            return bool(is_scheduled)
        return all(extension.shows_key(results, key) for extension in report_hooks())

    kept = {s: {k: v for k, v in scenario[s].items() if applies(k)} for s in ("switch", "nic")}
    return {**scenario, **kept}


def _series(text: str) -> dict[str, Any]:
    """Keeps the one column of series.csv that each curve needs, as text for the page to split."""
    rows = (line.split(",") for line in text.splitlines())
    headings = next(rows, [])
    curves, ends, lengths = [], "", ""
    for (kind, name), own in groupby(rows, key=itemgetter(2, 3)):
        columns = dict(zip(headings, zip(*own, strict=True), strict=True))
        if not ends:
            ends, lengths = ",".join(columns["time_us"]), ",".join(columns["interval_us"])
        if kind in _PLOTTED and columns[_PLOTTED[kind]][0]:  # A host's port has no queue.
            curves.append((kind, name, ",".join(columns[_PLOTTED[kind]])))
    return {"ends": ends, "lengths": lengths, "curves": curves}


def _ports(results: Results) -> dict[str, Any]:
    ports = results["ports"]
    names = sorted(ports, key=lambda name: port_trouble(ports[name]), reverse=True)
    return _table({"port": names}, [link_of(name, ports[name]) for name in names], len(names))


def _queues(results: Results) -> dict[str, Any]:
    queues = switch_queues(results)
    worst = worst_queues(queues, _MOST_ROWS)
    names = {"port": [row[0] for row in worst], "priority": [int(row[1]) for row in worst]}
    return _table(names, [row[2] for row in worst], len(queues))


def _flows(results: Results, ports: list[str]) -> dict[str, Any]:
    """Tabulates the worst flows. Their ports are given as rows of the ports' table."""
    flows = results["flows"]

    def trouble(index: int) -> tuple[bool, float]:
        flow = flows[index]
        return bool(flow["size_bytes"]) and not flow["completed"], flow["slowdown"] or 0

    worst = heapq.nlargest(_MOST_ROWS, range(len(flows)), key=trouble)
    records, rows = [flows[index] for index in worst], {name: n for n, name in enumerate(ports)}
    table = _table({"flow": worst}, records, len(flows))
    if "ports" in table["columns"]:
        table["columns"]["ports"] = [[rows[name] for name in own["ports"]] for own in records]
    return table


def _named(heading: str, records: Record) -> dict[str, Any]:
    names = list(records)[:_MOST_ROWS]
    return _table({heading: names}, [records[name] for name in names], len(records))


def _events(results: Results) -> dict[str, Any]:
    """Tabulates the events. First pauses are cut first, or they would crowd out the faults."""
    events = results["events"]
    kept = sorted(events, key=lambda event: event["kind"] == "first_pause")[:_MOST_ROWS]
    return _table({}, sorted(kept, key=lambda event: event["time_us"]), len(events))


def _table(names: dict[str, Any], records: Sequence[Record], total: int) -> dict[str, Any]:
    shapes = [shape for shape, _ in groupby(map(tuple, records))]
    keys = dict.fromkeys(chain.from_iterable(shapes))
    alike = records if len(shapes) == 1 else [{**keys, **record} for record in records]
    cells = list(chain.from_iterable(record.values() for record in alike))
    kept = {key: _column(cells[n :: len(keys)]) for n, key in enumerate(keys) if key not in _NESTED}
    return {"columns": names | kept, "length": len(records), "total": total}


def _column(values: Sequence[Any]) -> Sequence[Any]:
    """Shortens a column to one value if all are the same."""
    is_even = values[0] == values[-1] and values.count(values[0]) == len(values)
    return values[:1] if is_even else values

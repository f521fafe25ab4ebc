"""The report in a terminal: the verdict, then why, then the figures."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from testbed.model.units import about_size
from testbed.results.findings.finding import listed

Results = Mapping[str, Any]

_MOST_PORTS = 12
_MOST_FINDINGS = 12
_MOST_ROWS = 24
_MOST_TREES = 5
SEVERITY_STYLES = {"error": "bold red", "warning": "yellow", "note": "cyan"}
_STATUSES = {0: ("PASSED", "green"), 1: ("FAILED", "red"), 4: ("UNTRUSTED", "yellow")}


def render(results: Results) -> RenderableType:
    """An untrusted run shows none of its figures."""
    parts = [_verdict(results), _findings(results)]
    if results["run"]["trusted"]:
        figures = (_expectations, _traffic, _collectives, _jobs, _loops, _sizes, _windows)
        of_ports = (_messages, _trees, _credit_ports) if _has_credits(results) else (_ports,)
        parts += [part(results) for part in (*figures, *of_ports, _totals)]
    spaced = (piece for part in (*parts, _footer(results)) if part for piece in (part, ""))
    return Group(*list(spaced)[:-1])


def _verdict(results: Results) -> RenderableType:
    word, colour = _STATUSES[results["run"]["exit_status"]]
    totals, case = results["totals"], results["scenario"]["case"]
    if not results["run"]["trusted"]:
        summary = "the machine did not keep up, so there are no figures to show"
    elif totals["drops"]:
        worst = max(results["ports"], key=lambda name: results["ports"][name]["drops"])
        share = "all" if results["ports"][worst]["drops"] == totals["drops"] else "most"
        summary = f"NOT LOSSLESS: {totals['drops']:,} packets dropped, {share} at {worst}"
    elif trimmed := totals.get("trimmed_packets"):
        summary = f"NOT LOSSLESS: 0 drops, but {trimmed:,} packets trimmed"
    elif not totals["lossless"]:
        summary = "NOT LOSSLESS: tc dropped nothing, but hardware would have"
    else:
        summary = f"LOSSLESS: 0 drops in {totals['packets_sent']:,} packets"
    name = results["scenario"]["name"] + (f" ({case})" if case else "")
    return Text.assemble((f" {word} ", f"bold reverse {colour}"), f" {name}: ", (summary, "bold"))


def _findings(results: Results) -> RenderableType | None:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    for finding in results["findings"][:_MOST_FINDINGS]:
        allowed = " (allowed)" if finding["code"] in results["scenario"]["allow"] else ""
        severity = Text(finding["severity"], SEVERITY_STYLES[finding["severity"]])
        title = (f"{finding['code']}{allowed}: ", "bold")
        table.add_row(severity, Text.assemble(title, finding["message"]))
    if (more := len(results["findings"]) - _MOST_FINDINGS) > 0:
        table.add_row("", f"and {more} more in results.json")
    return table if table.row_count else None


def _expectations(results: Results) -> RenderableType | None:
    table = Table.grid(padding=(0, 2))
    for judged in results["expectations"]:
        mark = Text("ok", "green") if judged["passed"] else Text("FAIL", "bold red")
        values = (judged[key] for key in ("value", "other_value") if key in judged)
        seen = " against ".join("null" if value is None else _number(value) for value in values)
        table.add_row(mark, Text(judged["expression"], overflow="fold"), Text(seen, "dim"))
    return table if table.row_count else None


def _traffic(results: Results) -> RenderableType | None:
    rows = [
        {
            "Traffic": name,
            "Kind": group["kind"],
            "Done": f"{group['completed']}/{group['flows']}",
            "Delivered": _size(group["bytes_delivered"]),
            "Goodput Gb/s": _number(group["goodput_gbps"]),
            "FCT p50 us": _number(group["fct_us_p50"]),
            "FCT max us": _number(group["fct_us_max"]),
            "Fairness": _number(group["fairness"] if group["flows"] > 1 else None),
            "Reorder distance": _number(group.get("reorder_distance_max") or None),
            "RTT p50 us": _number(group.get("rtt_us_p50")),
            "Latency p50 us": _number(None if "messages" in group else group.get("latency_us_p50")),
        }
        for name, group in results["groups"].items()
    ]
    return _table(rows)


def _collectives(results: Results) -> RenderableType | None:
    rows = [
        {
            "Traffic": name,
            "Algbw Gb/s": _number(group["algbw_gbps"]),
            "Busbw Gb/s": _number(group["busbw_gbps"]),
        }
        for name, group in results["groups"].items()
        if group.get("algbw_gbps")
    ]
    return _table(rows)


def _jobs(results: Results) -> RenderableType | None:
    rows = [
        {
            "SwitchML": name,
            "G elements/s": _number(
                job["elements_per_second"] and job["elements_per_second"] / 1e9
            ),
            "Results": _number(job["results"]),
            "Passes": _number(job["passes"]),
            "Slots peak/used/all": f"{job['slots_peak']}/{job['slots_used']}/{job['slots']}",
            "Resent": _number(job["retransmitted_packets"]),
            "Duplicates": _number(job["duplicates"]),
            "Wrong elements": _number(job["wrong_elements"]),
        }
        for name, job in results["groups"].items()
        if job["kind"] == "switchml"
    ]
    return _table(rows)


def _loops(results: Results) -> RenderableType | None:
    loops = [
        (f"{name} port {port}", loop)
        for name, switch in results["switches"].items()
        for port, loop in switch.get("recirculation", {}).items()
    ]
    rows = [
        {
            "Recirculation": name,
            "Pipe": str(loop["pipe"]),
            "Passes": _number(loop["passes"]),
            "Load": f"{loop['load']:.0%}",
            "Peak queue": _size(loop["peak_queue_bytes"]),
            "Drops": _number(loop["drops"]),
        }
        for name, loop in sorted(loops, key=lambda item: -item[1]["load"])
    ]
    return _table(rows, _MOST_PORTS)


def _sizes(results: Results) -> RenderableType | None:
    rows = [
        {
            "Traffic": name,
            "Sizes": sizes,
            "Done": f"{part['completed']}/{part['flows']}",
            "FCT p50 us": _number(part["fct_us_p50"]),
            "FCT p99 us": _number(part["fct_us_p99"]),
            "Slowdown p50": _number(part["slowdown_p50"]),
            "Slowdown p99": _number(part["slowdown_p99"]),
        }
        for name, group in results["groups"].items()
        for sizes, part in _bins(results["scenario"]["traffic"][name], group)
        if part["flows"]
    ]
    return _table(rows)


def _bins(entry: Results, group: Results) -> Iterator[tuple[str, Results]]:
    for part in group.get("by_size", ()):
        if part["max_bytes"]:
            yield f"up to {_size(part['max_bytes'])}", part
        else:
            yield f"above {_size(part['min_bytes'] - 1)}", part
    if entry.get("sizes") or entry.get("file"):
        yield "all", group


def _windows(results: Results) -> RenderableType | None:
    rows = [
        {
            "Traffic": name,
            "Window": window,
            "Span": "-".join(results["scenario"]["measure"]["windows"][window]),
            "Goodput Gb/s": _number(figures["goodput_gbps"]),
        }
        for name, group in results["groups"].items()
        for window, figures in group.get("windows", {}).items()
        if figures["goodput_gbps"] is not None
    ]
    return _table(rows)


def _ports(results: Results) -> RenderableType | None:
    queues = heapq.nlargest(_MOST_PORTS, _switch_queues(results), key=_trouble)
    rows = [
        {
            "Port": name,
            "Pri": priority,
            "Sent": _size(queue["tx_bytes"]),
            "Drops": _number(queue["drops"]),
            "ECN marks": _number(
                queue["ecn_marks"] if queue["ecn_min_bytes"] is not None else None
            ),
            "Pause tx/rx": f"{queue['pause_tx']}/{queue['pause_rx']}",
            "Peak queue": _size(queue["peak_queue_bytes"]),
            "Peak ingress": _size(queue["peak_ingress_bytes"]),
            "XOFF": _size(queue["xoff_bytes"]),
        }
        for name, priority, queue in queues
    ]
    return _table(rows)


def _has_credits(results: Results) -> bool:
    return "congestion_trees" in results


def _messages(results: Results) -> RenderableType | None:
    rows = [
        {
            "Traffic": name,
            "Messages": _number(group["messages"]),
            **{
                f"Latency {figure} us": _number(group[f"latency_us_{figure}"])
                for figure in ("mean", "p50", "p99", "max")
            },
        }
        for name, group in results["groups"].items()
        if group["messages"]
    ]
    return _table(rows)


def _trees(results: Results) -> RenderableType | None:
    def flows(indexes: Sequence[int]) -> str:
        ends = (results["flows"][index] for index in indexes)
        return listed(f"{flow['src']}>{flow['dst']}" for flow in ends) or "none"

    rows = [
        {
            "Congestion root": tree["root"],
            "Branches": listed(tree["branches"]),
            "Stalled us": _number(tree["stalled_us"]),
            "Contributors": flows(tree["contributors"]),
            "Victims": flows(tree["victims"]),
        }
        for tree in results["congestion_trees"]
    ]
    return _table(rows, _MOST_TREES)


def _credit_ports(results: Results) -> RenderableType | None:
    def trouble(item: tuple[str, Any]) -> tuple[int, ...]:
        port = item[1]
        return port["drops"], port["ecn_marks"], port["PortXmitWait"], port["PortXmitData"]

    rows = [
        {
            "Port": name,
            "PortXmitData": _number(port["PortXmitData"]),
            "PortXmitWait": _number(port["PortXmitWait"]),
            "Utilisation": f"{port['utilisation']:.0%}",
            "Drops": _number(port["drops"]),
            "FECN marks": _number(port["ecn_marks"]),
            "Peak queue": _size(port["peak_queue_bytes"]),
        }
        for name, port in heapq.nlargest(_MOST_PORTS, results["ports"].items(), key=trouble)
    ]
    return _table(rows)


def _switch_queues(results: Results) -> Iterator[tuple[str, str, Any]]:
    for name, port in results["ports"].items():
        if name.partition(":")[0] in results["switches"]:
            yield from ((name, priority, queue) for priority, queue in port["priorities"].items())


def _trouble(row: tuple[str, str, Any]) -> tuple[int, ...]:
    queue = row[2]
    deepest = max(queue["peak_queue_bytes"] or 0, queue["peak_ingress_bytes"] or 0)
    return (
        queue["watchdog_trips"],
        queue["drops"] or 0,
        queue["ecn_marks"],
        deepest,
        queue["tx_bytes"],
    )


def _totals(results: Results) -> RenderableType:
    totals = results["totals"]
    causes = ", ".join(f"{count:,} {cause}" for cause, count in totals["drops_by_cause"].items())
    return Text(
        f"Packets: {totals['packets_sent']:,} sent, {totals['packets_delivered']:,} delivered, "
        f"{totals['drops']:,} dropped{f' ({causes})' if causes else ''}, "
        f"{totals['packets_in_flight']:,} in flight, "
        f"{totals['retransmitted_packets']:,} retransmitted.\n"
        f"Signals: {_signals(results)}.{_watchdogs(results)}{_voqs(results)}"
    )


def _voqs(results: Results) -> str:
    ingresses = [switch for switch in results["switches"].values() if "voqs_needed" in switch]
    if not ingresses:
        return ""
    needed, used, deepest = (
        max(switch[key] for switch in ingresses)
        for key in ("voqs_needed", "voqs_used", "peak_voq_bytes")
    )
    return (
        f"\nVirtual output queues: each ingress needs {needed:,}, and used up to {used:,}. "
        f"The deepest held {_size(deepest)}."
    )


def _signals(results: Results) -> str:
    totals = results["totals"]
    if _has_credits(results):
        return (
            f"{totals['ecn_marks']:,} FECN marks, {totals['cnps']:,} notifications, "
            f"{totals['credit_updates_lost']:,} credit updates lost"
        )
    pauses = f"{totals['pause_frames']:,} pause frames"
    return f"{pauses}, {totals['ecn_marks']:,} ECN marks, {totals['cnps']:,} CNPs"


def _watchdogs(results: Results) -> str:
    tripped = {name: port for name, port in results["ports"].items() if port["watchdog_trips"]}
    if not tripped:
        return ""
    trips, restores = (
        sum(port[key] for port in tripped.values())
        for key in ("watchdog_trips", "watchdog_restores")
    )
    return f"\nWatchdog: {trips:,} tripped and {restores:,} restored, at {listed(tripped)}."


def _footer(results: Results) -> RenderableType:
    run = results["run"]
    approximated = dict.fromkeys(note.partition(": ")[0] for note in run["approximations"])
    facts = [f"Backend {run['backend']}"]
    if run["kernel"]:
        facts.append(f"Linux {run['kernel']}{' in a VM' if run['in_vm'] else ''}")
    if run["time_scale"]:
        facts.append(f"time_scale {run['time_scale']}")
    else:
        facts.append(f"{_number(run['end_us'])} us of virtual time")
    lines = [f"{', '.join(facts)}, {run['wall_seconds']:.1f} s."]
    if approximated:
        lines.append(f"Approximated (see run.approximations): {', '.join(approximated)}.")
    return Text("\n".join(lines), "dim")


def _table(all_rows: Sequence[Mapping[str, str]], most: int = _MOST_ROWS) -> RenderableType | None:
    """Leaves out the columns in which nothing was measured."""
    rows = all_rows[:most]
    if not rows:
        return None
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    headings = dict.fromkeys(key for row in rows for key in row)
    first, *others = (key for key in headings if any(row.get(key, "-") != "-" for row in rows))
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column("\n".join(heading.rsplit(" ", 1)), justify="right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(row.get(key, "-")) for key in (first, *others)))
    more = len(all_rows) - len(rows)
    return Group(table, f"and {more:,} more in results.json") if more else table


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:,.0f}" if isinstance(value, int) or value >= 1000 else f"{value:.4g}"


def _size(size: int | None) -> str:
    return "-" if size is None else about_size(size)

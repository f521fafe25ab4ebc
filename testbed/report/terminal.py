"""The report in a terminal: the verdict, then why, then the figures."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from testbed.report.ports import credit_ports_table, ports_table, trees_table
from testbed.report.tables import Results, as_number, as_size
from testbed.report.traffic import (
    collectives_table,
    jobs_table,
    loops_table,
    messages_table,
    sizes_table,
    traffic_table,
    windows_table,
)
from testbed.results.findings.finding import listed

_MOST_FINDINGS = 12
SEVERITY_STYLES = {"error": "bold red", "warning": "yellow", "note": "cyan"}
_STATUSES = {
    0: ("PASSED", "green"),
    1: ("FAILED", "red"),
    4: ("UNTRUSTED", "yellow"),
    130: ("PARTIAL", "yellow"),
}


def render(results: Results) -> RenderableType:
    """An untrusted run shows none of its figures."""
    parts = [_verdict(results), _findings(results)]
    if results["run"]["trusted"]:
        figures = (
            _expectations,
            traffic_table,
            collectives_table,
            jobs_table,
            loops_table,
            sizes_table,
            windows_table,
        )
        of_ports = (
            (messages_table, trees_table, credit_ports_table)
            if _has_credits(results)
            else (ports_table,)
        )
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
    elif totals["lossless"] is None:
        summary = (
            f"interrupted, so no verdict: 0 drops so far, in {totals['packets_sent']:,} packets"
        )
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
        if judged["passed"] is None:
            mark = Text("not judged", "yellow")
        values = (judged[key] for key in ("value", "other_value") if key in judged)
        seen = " against ".join("null" if value is None else as_number(value) for value in values)
        table.add_row(mark, Text(judged["expression"], overflow="fold"), Text(seen, "dim"))
    return table if table.row_count else None


def _has_credits(results: Results) -> bool:
    return "congestion_trees" in results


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
        f"The deepest held {as_size(deepest)}."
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
        facts.append(f"{as_number(run['end_us'])} us of virtual time")
    lines = [f"{', '.join(facts)}, {run['wall_seconds']:.1f} s."]
    if approximated:
        lines.append(f"Approximated (see run.approximations): {', '.join(approximated)}.")
    return Text("\n".join(lines), "dim")

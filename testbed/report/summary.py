"""Sums up a run in a few sentences, which every kind of report shares."""

from collections.abc import Sequence
from typing import NamedTuple

from testbed.core.finding import set_option
from testbed.core.results import Approximation, ExpectationRecord, FindingRecord, Record, Results
from testbed.report.wording import Tone, as_number, as_size
from testbed.results.findings.phrases import counted, listed
from testbed.results.unfinished import blockages, explanation

_MOST_NOTES = 3
JUDGEMENTS: dict[bool | None, tuple[str, Tone]] = {
    True: ("met", "good"),
    False: ("not met", "bad"),
    None: ("not judged", "plain"),
}
_LABELS = ("Cause", "Effect", "Fix")


class Line(NamedTuple):
    """One line of a finding. `label` is Cause, Effect, Fix or empty."""

    label: str
    text: str
    is_command: bool = False


class Verdict(NamedTuple):
    word: str
    tone: Tone
    summary: str


def is_partial(results: Results) -> bool:
    return results["run"]["partial"]


def has_credits(results: Record) -> bool:
    return "congestion_trees" in results


def title_of(results: Results) -> str:
    name, case = results["scenario"]["name"], results["scenario"]["case"]
    return f"{name} ({case})" if case else str(name)


def why_untrusted(results: Results) -> str:
    is_virtual = results["run"]["backend"] == "sim"
    return "virtual time did not hold" if is_virtual else "the machine did not keep up"


def verdict_of(results: Results) -> Verdict:
    run, packets = results["run"], _packets(results["totals"]["packets_sent"])
    if not run["trusted"]:
        summary = f"{why_untrusted(results)}, so there are no figures to show"
        return Verdict("UNTRUSTED", "warn", summary)
    if is_partial(results):
        so_far = _losses(results) or f"no verdict: 0 drops so far, in {packets}"
        so_far = "; ".join([*blockages(results), so_far])
        return Verdict("PARTIAL", "warn", f"interrupted at {as_number(run['end_us'])} us; {so_far}")
    trouble = [*blockages(results), *_flow_troubles(results).values()]
    # A fabric that stands still drops nothing, and is no better for it.
    praise = "" if blockages(results) else "LOSSLESS: "
    summary = "; ".join([*trouble, _losses(results) or f"{praise}0 drops in {packets}"])
    if run["exit_status"]:
        return Verdict("FAILED", "bad", summary)
    if _losses(results) and not results["expectations"]:
        return Verdict("UNCHECKED", "warn", f"{summary}; the scenario has no expectations")
    return Verdict("PASSED", "warn" if trouble else "good", summary)


def troubles(results: Results) -> list[str]:
    """Names, without counts, what the headline names beside the losses."""
    return [*blockages(results), *_flow_troubles(results)]


def _flow_troubles(results: Results) -> dict[str, str]:
    """Maps each kind of trouble that flows had to its words for the headline."""
    groups, found = results["groups"].values(), {}
    if unfinished := sum(group["unfinished"] for group in groups):
        finite = unfinished + sum(group["completed"] for group in groups)
        flows = "flow" if finite == 1 else "flows"
        found["unfinished flows"] = f"{unfinished:,} of {finite:,} {flows} unfinished"
    elif silent := sum(f["bytes_delivered"] == 0 and not f["completed"] for f in results["flows"]):
        found["flows that delivered nothing"] = f"{counted(silent, 'flow')} delivered nothing"
    elif any(finding["code"] == "incomplete" for finding in results["findings"]):
        found["unfinished flows"] = "unfinished flows"  # Endless ones, whose queue pairs died.
    return found


def notes_on_unfinished(results: Results) -> list[str]:
    """Says why figures read `unknown`, with the remedy, and whether they differ from the file's."""
    names = [name for name, group in results["groups"].items() if group["unfinished"]]
    notes = [f"Figures are unknown where {explanation(results, n)}." for n in names[:_MOST_NOTES]]
    if more := names[_MOST_NOTES:]:
        notes.append(f"Flows of {listed(more)} are unfinished too.")
    if results["run"].get("recomputed"):
        notes.append(
            "The saved figures left unfinished flows out, and were too good. Those shown, and "
            "the expectations on them, are computed again from the saved flows."
        )
    return notes


def _packets(count: int) -> str:
    return "1 packet" if count == 1 else f"{count:,} packets"


def _losses(results: Results) -> str | None:
    totals, ports = results["totals"], results["ports"]
    if drops := totals["drops"]:
        worst = max(ports, key=lambda name: ports[name]["drops"] or 0)
        there = ports[worst]["drops"] or 0
        share = "all" if there == drops else "most" if 2 * there > drops else f"{there:,} of them"
        return f"NOT LOSSLESS: {_packets(drops)} dropped, {share} at {worst}"
    if trimmed := totals["trimmed_packets"]:
        return f"NOT LOSSLESS: 0 drops, but {_packets(trimmed)} trimmed"
    if totals["lossless"] is False:
        return "NOT LOSSLESS: tc dropped nothing, but hardware would have"
    return None


def approximations(results: Results) -> list[Approximation]:
    return [Approximation.parse(line) for line in results["run"]["approximations"]]


def finding_title(results: Results, finding: FindingRecord) -> str:
    allowed = finding["code"] in results["scenario"]["allow"]
    return f"{finding['code']}{' (allowed)' if allowed else ''}"


def parts_of(finding: FindingRecord) -> Sequence[Record]:
    """Lists the findings that this one sums up. 0.1.0 saved only their places."""
    return finding.get("parts") or [{"where": [place], "message": ""} for place in finding["where"]]


def finding_lines(finding: Record, most_options: int | None = None) -> list[Line]:
    """Splits a finding's message at its line ends, and adds its fix as `--set` options."""
    lines = []
    for text in finding["message"].split("\n"):
        label, _, rest = text.partition(": ")
        lines.append(Line(label, rest) if label in _LABELS else Line("", text))
    if options := _fix_options(finding, most_options):
        is_continued = any(line.label == "Fix" for line in lines)
        lines.append(Line("" if is_continued else "Fix", options, is_command=True))
    return lines


def _fix_options(finding: Record, most: int | None) -> str:
    """Writes a finding's fix as `--set` options. One with over `most` is left to results.json."""
    changes = finding.get("fix", {})
    if most and len(changes) > most:
        return f"the {len(changes)} changes under its 'fix' in results.json"
    return " ".join(set_option(key, value) for key, value in changes.items())


def values_seen(expectation: ExpectationRecord) -> str:
    values = [expectation["value"]]
    if "other_value" in expectation:
        values.append(expectation["other_value"])
    return " against ".join("null" if value is None else as_number(value) for value in values)


def what_was_found(expectation: ExpectationRecord) -> str:
    """Gives the values and, for a null that unfinished flows caused, the remedy."""
    why = f", as {expectation['reason']}" if "reason" in expectation else ""
    return f"found {values_seen(expectation)}{why}"


def circumstances(results: Results) -> str:
    run = results["run"]
    facts = [f"Backend {run['backend']}"]
    if run["kernel"]:
        facts.append(f"Linux {run['kernel']}{' in a VM' if run['in_vm'] else ''}")
    if run["time_scale"]:
        facts.append(f"time_scale {run['time_scale']}")
    else:
        facts.append(f"{as_number(run['end_us'])} us of virtual time")
    return f"{', '.join(facts)}, run in {run['wall_seconds']:.1f} s."


def totals_text(results: Results) -> str:
    totals = results["totals"]
    causes = ", ".join(f"{count:,} {cause}" for cause, count in totals["drops_by_cause"].items())
    return (
        f"Packets: {totals['packets_sent']:,} sent, {totals['packets_delivered']:,} delivered, "
        f"{totals['drops']:,} dropped{f' ({causes})' if causes else ''}, "
        f"{totals['packets_in_flight']:,} in flight, "
        f"{totals['retransmitted_packets']:,} retransmitted.\n"
        f"Signals: {_signals(results)}.{_watchdogs(results)}{_voqs(results)}"
    )


def _voqs(results: Record) -> str:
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


def _signals(results: Record) -> str:
    totals = results["totals"]
    if has_credits(results):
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

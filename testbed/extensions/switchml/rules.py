"""Why a SwitchML job hung, slowed down or got wrong sums."""

from collections.abc import Iterator, Sequence
from typing import get_args

from testbed.core.finding import Finding, explain
from testbed.core.units import about_size
from testbed.extensions.switchml.model import READ, JobCounts
from testbed.extensions.switchml.static_rules import Code, Flaw, flaws
from testbed.results.findings.deadlock import deadlocks
from testbed.results.findings.evidence import Evidence
from testbed.results.findings.phrases import counted, listed
from testbed.results.hooks import Rule, RuleHooks, Rules, inserted


def flawed_plans(evidence: Evidence) -> Iterator[Finding]:
    for flaw in flaws(evidence.fabric):
        effect = ". ".join(filter(None, (flaw.effect, _what_came_of(flaw, evidence))))
        yield Finding(
            flaw.code, flaw.severity, flaw.where, explain(flaw.cause, effect, flaw.remedy)
        )


def _what_came_of(flaw: Flaw, evidence: Evidence) -> str | None:
    if flaw.code == "switchml_reserved_port":
        drops = sum(evidence.counts(port).drops.get("reserved_port", 0) for port in flaw.where)
        return f"That cost {counted(drops, 'packet')}."
    if flaw.code == "switchml_cross_pipe":
        counts = evidence.measurement.aggregation.jobs.get(flaw.group or "", JobCounts())
        most = listed(f"{n} in pipe {pipe}" for pipe, n in counts.most_counted.items() if n)
        results = counted(counts.results, "result")
        return most and f"The fullest slots had counted {most}, and it sent {results}."
    return None


def wrong_sums(evidence: Evidence) -> Iterator[Finding]:
    for group, counts in evidence.measurement.aggregation.jobs.items():
        if counts.wrong_elements:
            flows = evidence.groups[group]
            parts = (f"{part * READ}-{(part + 1) * READ - 1}" for part in counts.wrong_parts)
            message = explain(
                f"The switch sent back wrong sums in bytes {listed(parts, 8)} of the payloads",
                f"The workers of '{group}' got {counted(counts.wrong_elements, 'element')} that "
                "differed from their own sums",
                "See that each pass in switch.switchml.passes is in the right pipe",
            )
            switch = evidence.source(flows[0]).port.peer
            yield Finding("switchml_wrong_elements", "error", [switch], message)


def lost_inside(evidence: Evidence) -> Iterator[Finding]:
    for name, loops in evidence.measurement.aggregation.loops.items():
        if full := {port: loop.drops for port, loop in loops.items() if loop.drops}:
            queue = about_size(evidence.fabric.pipelined[name].queue_bytes)
            message = explain(
                f"The queue of {queue} at recirculation port {listed(full)} of {name} was full",
                f"{name} dropped {counted(sum(full.values()), 'packet')} there",
                "Raise the rate or the queue in switch.switchml.recirculation, or give the job "
                "fewer 'slots'",
            )
            yield Finding("switchml_recirculation_overflow", "warning", [name], message)
    for name, drops in evidence.port_drops("malformed").items():
        job = evidence.fabric.switchml_job(evidence.fabric.ports[name].peer)
        assert job
        message = explain(
            f"Packets reached {name} that did not fit '{job.group}', which has {job.payload} B "
            f"payloads and slots 0 to {job.slots - 1}",
            f"{name} dropped {counted(drops, 'packet')}",
            "Give the program and its traffic entry the same 'payload' and 'slots'",
        )
        yield Finding("switchml_malformed", "warning", [name], message)


_RULES: Rules = {
    flawed_plans: get_args(Code),
    wrong_sums: ["switchml_wrong_elements"],
    lost_inside: ["switchml_malformed", "switchml_recirculation_overflow"],
}


def _choose(_fabric: object, rules: Sequence[Rule]) -> Sequence[Rule]:
    return inserted(rules, _RULES, before=deadlocks)


HOOKS = RuleHooks(_RULES, _choose)

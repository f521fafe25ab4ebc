"""Diagnoses a run: applies each rule to what was measured, and ranks the findings."""

from dataclasses import dataclass, replace
from typing import get_args

from testbed.core.finding import ConfigCode, Finding, by_severity, explain, one_line, setting
from testbed.results.findings import (
    balancing,
    buffers,
    classes,
    deadlock,
    ecmp,
    headroom,
    headroom_pool,
    held_up,
    hosts,
    ideal_nic,
    incomplete,
    jobs,
    losses,
    marks,
    pause_trees,
    retransmissions,
    starvation,
    thresholds,
    timers,
    traffic,
    underrun,
)
from testbed.results.findings.evidence import Evidence, grouped
from testbed.results.findings.phrases import listed
from testbed.results.hooks import Rules, rule_hooks, with_extensions

_MOST_ALIKE, _KEPT_OF_MANY = 8, 3
_MOST_PLACES = 32
_MOST_PARTS = 64
_UNTRUSTED = "The figures of this run may be wrong, so no conclusion is drawn from them"


# Each rule, with the codes that it reports, worst finding first. Causes come before their effects.
_DIAGNOSES: Rules = {
    traffic.interruption: ["interrupted"],
    classes.trust_mismatches: ["trust_mismatch"],
    classes.flow_control_mismatches: ["flow_control_mismatch"],
    classes.roce_on_lossy_queues: ["roce_on_lossy_queue"],
    deadlock.deadlocks: ["pfc_deadlock"],
    hosts.pausing_hosts: ["pause_storm", "slow_receiver"],
    losses.watchdog_trips: ["watchdog_tripped"],
    losses.undeliverable: ["link_down", "mtu_mismatch", "no_route"],
    losses.faulty_links: ["link_down", "link_loss"],
    headroom.overruns: ["headroom_too_small", "pause_ineffective"],
    headroom_pool.exhausted_pools: ["headroom_pool_exhausted"],
    headroom.oversized: ["headroom_exceeds_buffer"],
    buffers.full_queues: ["buffer_overflow", "lossless_drops"],
    buffers.overcommitted: ["buffer_overcommitted"],
    ecmp.collisions: ["ecmp_collision"],
    balancing.uneven_uplinks: ["uplink_imbalance"],
    balancing.harmful_reordering: ["reordering"],
    underrun.underruns: ["pfc_underrun"],
    marks.control_without_marks: ["cc_without_marks"],
    pause_trees.victims: ["head_of_line_blocking"],
    starvation.starved_flows: ["starved_flow"],
    traffic.failed_programs: ["program_failed"],
    timers.unscaled_timers: ["unscaled_timers"],
    traffic.dead_queue_pairs: ["incomplete"],
    incomplete.incomplete_flows: ["incomplete"],
    retransmissions.needless_retransmissions: ["needless_retransmissions"],
    traffic.unused_fabric: ["fabric_unused"],
    traffic.incomplete_captures: ["capture_incomplete"],
    thresholds.never_paused: ["never_paused"],
    thresholds.never_marked: ["never_marked"],
    marks.ignored_marks: ["marks_ignored"],
    ideal_nic.unreal_message_rates: ["ideal_nic"],
    ideal_nic.unreal_latencies: ["ideal_nic"],
    ideal_nic.unreal_repairs: ["ideal_nic"],
}
# These hold on every link layer, whose own rules cannot leave them out.
_OF_JOBS: Rules = {
    jobs.unfinished_jobs: ["incomplete"],
    held_up.stragglers: ["straggler"],
    held_up.job_bottlenecks: ["job_bottleneck"],
}
# These tell of what never happened.
_OF_WHOLE_RUNS = (
    incomplete.incomplete_flows,
    jobs.unfinished_jobs,
    thresholds.never_paused,
    thresholds.never_marked,
)


@dataclass(frozen=True)
class SummedUp(Finding):
    """Stands for many findings of one kind, and keeps the first of them."""

    parts: tuple[Finding, ...] = ()


def run_codes() -> list[str]:
    """Lists the codes that a run can report. `expect` refuses any other."""
    tables = _DIAGNOSES, _OF_JOBS, *(extension.codes for extension in rule_hooks())
    of_rules = (code for table in tables for codes in table.values() for code in codes)
    return sorted({"untrusted", *get_args(ConfigCode), *of_rules})


def diagnose(evidence: Evidence) -> list[Finding]:
    """Returns the run's findings, gravest first, with many of one kind summed up."""
    measurement = evidence.measurement
    if measurement.doubts and measurement.time_scale is None:
        message = explain(
            f"Virtual time did not hold: {'; '.join(measurement.doubts)}",
            _UNTRUSTED,
            "Change the program, or run it with --backend hybrid or --backend kernel",
        )
        return [Finding("untrusted", "error", [], message)]
    if measurement.doubts:
        # Anything else would be a conclusion from figures that may be wrong.
        message = explain(
            f"At time_scale {measurement.time_scale}, {'; '.join(measurement.doubts)}",
            _UNTRUSTED,
            f"Run it again with --set time_scale={measurement.suggested_time_scale}",
        )
        fix = setting({"time_scale": measurement.suggested_time_scale})
        untrusted = Finding("untrusted", "error", [], message, fix=fix)
        return [*map(_bounded, traffic.failed_programs(evidence)), untrusted]
    too_early = _OF_WHOLE_RUNS if measurement.partial else ()
    every = (*_OF_JOBS, *with_extensions(evidence.fabric, list(_DIAGNOSES)))
    rules = (rule for rule in every if rule not in too_early)
    kinds = grouped((f for rule in rules for f in rule(evidence)), lambda f: (f.code, f.severity))
    findings = [_bounded(finding) for alike in kinds.values() for finding in _merged(alike)]
    return by_severity(findings)


def _merged(alike: list[Finding]) -> list[Finding]:
    if len(alike) <= _MOST_ALIKE:
        return alike
    rest = alike[_KEPT_OF_MANY:]
    places = [place for finding in rest for place in finding.where[:1]]
    message = one_line(f"{len(rest)} more of this kind, at {listed(places)}.")
    fix = tuple({step.text: step for finding in rest for step in finding.fix}.values())
    summary = replace(rest[0], where=places, message=message, count=len(rest), fix=fix)
    summary = SummedUp(**vars(summary), parts=tuple(map(_bounded, rest[:_MOST_PARTS])))
    # The fixes can be joined only if each finding has one, and they agree on every key.
    is_whole = all(finding.fix for finding in rest) and len(summary.changes) == len(fix)
    return [*alike[:_KEPT_OF_MANY], summary if is_whole else replace(summary, fix=())]


def _bounded(finding: Finding) -> Finding:
    """Cuts its places down to the first distinct ones, so that a rule may repeat them."""
    if finding.code in ("pfc_deadlock", "credit_loop"):  # Half a cycle would be no use.
        return finding
    return replace(finding, where=list(dict.fromkeys(finding.where))[:_MOST_PLACES])

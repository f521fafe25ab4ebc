"""Puts results.json together."""

from collections import Counter
from dataclasses import dataclass, field
from importlib import metadata
from platform import python_version
from typing import Any, cast

from testbed.core.errors import SettingError, suggest
from testbed.core.finding import Finding
from testbed.core.flows import Flow
from testbed.core.measurement import DROP_CAUSES, Measurement
from testbed.core.results import EventRecord, FindingRecord, ResultsFile, RunRecord, Totals
from testbed.fabric.graph import Fabric
from testbed.results import port_metrics
from testbed.results.config_lines import config_approximations, with_citations
from testbed.results.drop_limits import drop_limit_records
from testbed.results.expectations import Expectation, readable
from testbed.results.findings.diagnose import SummedUp, diagnose, run_codes
from testbed.results.findings.evidence import Evidence
from testbed.results.findings.fixes import takes_effect
from testbed.results.flow_metrics import flow_records, group_record, microseconds, reordering
from testbed.results.hooks import metric_hooks
from testbed.results.pause_metrics import feed_records, pause_records
from testbed.results.verdict import add_verdict, is_lossless
from testbed.scenario.load import RESULTS_FORMAT
from testbed.scenario.schema import Scenario
from testbed.training.plan import JobPlan


@dataclass(frozen=True)
class Circumstances:
    in_vm: bool = False
    wall_seconds: float = 0.0
    scenario_folder: str = ""
    files: tuple[str, ...] = ()
    inputs: dict[str, str] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()


def all_codes() -> list[str]:
    from testbed.checks.all_rules import check_codes  # The checks are slow to import.

    return sorted({*run_codes(), *check_codes()})


def check_judgeable(
    scenario: Scenario, fabric: Fabric, flows: list[Flow], jobs: dict[str, JobPlan]
) -> None:
    """Tries `expect` and `allow` on the results of an empty run, before anything is built."""
    for index, code in enumerate(scenario.allow):
        if code not in run_codes() and code not in (codes := all_codes()):
            raise SettingError(("allow", index), f"'{code}' is no finding: {suggest(code, codes)}")
    if not scenario.expect:
        return
    empty = Evidence(fabric, flows, Measurement(), jobs)
    known = readable(_records(scenario, empty, Circumstances()), empty, scenario.expect)
    for index, expression in enumerate(scenario.expect):
        try:
            Expectation.parse(expression).evaluate(known)
        except ValueError as error:
            raise SettingError(("expect", index), str(error)) from None


def assemble(scenario: Scenario, evidence: Evidence, how: Circumstances) -> ResultsFile:
    results = _records(scenario, evidence, how)
    add_verdict(results, scenario, evidence)
    return results


def _records(scenario: Scenario, evidence: Evidence, how: Circumstances) -> ResultsFile:
    findings = with_citations(diagnose(evidence), evidence)
    flows = flow_records(evidence)
    ports, switches = evidence.fabric.ports, evidence.fabric.switches
    reordered = [seen for own in evidence.reorderings_by_host.values() for seen in own]
    results: ResultsFile = {
        "format_version": RESULTS_FORMAT,
        "scenario": scenario.resolved(),
        "run": _run(evidence, how),
        "totals": {**totals(evidence.measurement), **reordering(evidence, reordered)},
        "groups": {
            name: group_record(scenario, evidence, name, flows)
            for name in dict.fromkeys([*evidence.groups, *evidence.jobs])
        },
        "flows": flows,
        "ports": {name: port_metrics.port_record(evidence, port) for name, port in ports.items()},
        "switches": {name: port_metrics.switch_record(evidence, s) for name, s in switches.items()},
        "hosts": port_metrics.host_records(evidence),
        "findings": [_finding_record(scenario, finding) for finding in findings],
        "events": _events(evidence),
        "pauses": pause_records(evidence),
        "markings": port_metrics.marking_records(evidence),
        "feeds": feed_records(evidence),
        "drop_limits": drop_limit_records(evidence),
    }
    for extension in metric_hooks():
        extension.finish(cast(dict[str, Any], results), scenario, evidence)
    results["totals"]["lossless"] = is_lossless(results)
    return results


def _finding_record(scenario: Scenario, finding: Finding) -> FindingRecord:
    """Leaves out a fix that the scenario's other keys could overrule."""
    works = all(takes_effect(scenario, key) for key in finding.changes)
    record: FindingRecord = {
        "code": finding.code,
        "severity": finding.severity,
        "where": finding.where,
        "message": finding.message,
        "count": finding.count,
        "sources": finding.sources,
        "fix": finding.changes if works else {},
    }
    if isinstance(finding, SummedUp):
        record["parts"] = [{"where": one.where, "message": one.message} for one in finding.parts]
    return record


def _run(evidence: Evidence, how: Circumstances) -> RunRecord:
    measurement = evidence.measurement
    of_configs = config_approximations(evidence.fabric, measurement.backend)
    of_jobs = [
        f"traffic.{n}: {note}" for n, job in evidence.jobs.items() for note in job.graph.notes
    ]
    versions = {"testbed": metadata.version("rdma-testbed"), "python": python_version()}
    return {
        "backend": measurement.backend,
        "in_vm": how.in_vm,
        "time_scale": measurement.time_scale,
        "trusted": not measurement.doubts,
        "partial": measurement.partial,
        "suggested_time_scale": measurement.suggested_time_scale,
        "worst_lag_us": microseconds(measurement.worst_lag_ps),
        "approximations": measurement.approximations + of_configs + of_jobs,
        "end_us": microseconds(measurement.end_ps),
        "wall_seconds": round(how.wall_seconds, 2),
        "versions": versions,
        "kernel": measurement.kernel,
        "scenario_folder": how.scenario_folder,
        "files": list(how.files),
        "inputs": dict(how.inputs),
        "left_out": list(how.left_out),
    }


def totals(measurement: Measurement) -> Totals:
    ports = measurement.ports.values()
    drops: Counter[str] = sum((Counter(port.drops) for port in ports if port.drops), Counter())
    return {
        "packets_sent": measurement.packets_sent,
        "packets_delivered": measurement.packets_delivered,
        "packets_in_flight": measurement.packets_in_flight,
        "drops": drops.total(),
        "drops_by_cause": {cause: drops[cause] for cause in DROP_CAUSES if drops[cause]},
        "pause_frames": sum(port.pause_tx for port in ports),
        "ecn_marks": sum(port.ecn_marks for port in ports),
        "trimmed_packets": sum(port.trimmed for port in ports),
        "cnps": sum(host.get("np_cnp_sent", 0) for host in measurement.hosts.values()),
        "retransmitted_packets": measurement.retransmitted_packets,
    }


def _events(evidence: Evidence) -> list[EventRecord]:
    measurement = evidence.measurement
    events = [(event.time_ps, event.kind, event.where) for event in measurement.events]
    for name, counts in measurement.ports.items():
        events += ((time_ps, kind, [name]) for kind, time_ps in counts.firsts_ps.items())
    for fault in evidence.fabric.faults:
        for time_ps, edge in ((fault.start_ps, "start"), (fault.stop_ps, "stop")):
            if time_ps is not None and time_ps <= measurement.end_ps:
                events.append((time_ps, f"{fault.kind}_{edge}", [fault.port]))
    return [
        {"time_us": microseconds(time_ps), "kind": kind, "where": where}
        for time_ps, kind, where in sorted(events)
    ]

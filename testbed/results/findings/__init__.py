"""Conclusions about a run, each drawn from what it observed."""

from collections.abc import Iterator
from typing import get_args

from testbed.results.findings import classes, deadlock, losses, traffic
from testbed.results.findings.finding import Finding, Severity
from testbed.results.observed import Observed


def _incomplete_captures(observed: Observed) -> Iterator[Finding]:
    for port, missed in observed.measurement.capture_gaps.items():
        if missed:
            message = f"The capture of {port} lacks {missed} frames. Raise time_scale."
            yield Finding("capture_incomplete", "warning", [port], message)


# Causes come before their effects.
_DIAGNOSES = (
    classes.trust_mismatches,
    classes.flow_control_mismatches,
    classes.roce_on_lossy_queues,
    deadlock.deadlocks,
    losses.undeliverable,
    losses.headroom_overruns,
    losses.full_queues,
    losses.overcommitted_buffers,
    traffic.failed_programs,
    traffic.incomplete_flows,
    traffic.needless_retransmissions,
    traffic.unused_fabric,
    _incomplete_captures,
)


def diagnose(observed: Observed) -> list[Finding]:
    measurement = observed.measurement
    if measurement.doubts:
        # Anything else would be a conclusion from figures that may be wrong.
        message = (
            f"At time_scale {measurement.time_scale}, {'; '.join(measurement.doubts)}. "
            f"Run it again with --set time_scale={measurement.suggested_time_scale}."
        )
        return [Finding("untrusted", "error", [], message)]
    findings = [finding for diagnosis in _DIAGNOSES for finding in diagnosis(observed)]
    return sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))

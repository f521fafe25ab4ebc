"""A scheduled fabric whose ingress pauses hosts for data that only waits for its credit."""

from collections.abc import Iterator, Sequence

from testbed.core.finding import Finding, explain
from testbed.core.units import about_size
from testbed.core.wire import bytes_in
from testbed.fabric.graph import Port
from testbed.results.findings.evidence import Evidence
from testbed.results.findings.pause_levels import (
    how_to_resume_at,
    pause_level,
    pause_loop_ps,
)
from testbed.results.findings.underrun import underruns
from testbed.results.hooks import Rule, RuleHooks, Rules, inserted


def awaiting_credit(evidence: Evidence, entry: Port) -> int:
    """Returns what a host sends at line rate in the longest credit loop of its traffic."""
    fabric = evidence.fabric
    if not evidence.measurement.voqs or entry.peer not in fabric.hosts:
        return 0
    receivers = filter(None, map(evidence.receiver, evidence.entering(entry.name)))
    targets = {nic.port.peer: nic.name for nic in receivers}
    sender = fabric.nic_at(fabric.opposite(entry)).name
    paths = (fabric.hops(sender, target)[1:-1] for target in targets.values())
    delays = [sum(max(port.delay_ps for port in step) for step in path) for path in paths if path]
    return bytes_in(2 * max(delays), entry.rate_bps) + entry.largest_frame if delays else 0


def short_of_credit_loop(evidence: Evidence) -> Iterator[Finding]:
    found = []
    for name, priority in evidence.pauses if evidence.measurement.voqs else ():
        entry = evidence.far_end(name)
        group = entry.qos.group_of(priority)
        if group and group.thresholds and evidence.queue((name, priority)).tx_bytes:
            xoff, waiting = pause_level(evidence, entry, group), awaiting_credit(evidence, entry)
            if xoff < waiting:
                found.append((waiting, xoff, entry, group))
    if found:
        found.sort(key=lambda item: -item[0])
        waiting, xoff, entry, group = found[0]
        in_pause_loop = bytes_in(pause_loop_ps(evidence, entry), entry.rate_bps)
        level = waiting + in_pause_loop + entry.largest_frame
        advice, fix = how_to_resume_at(evidence, entry, group, level)
        message = explain(
            f"{entry.name} pauses its host at {about_size(xoff)}, but at line rate "
            f"{about_size(waiting)} wait there while a credit request and its grant cross the "
            "fabric",
            f"{entry.peer} cannot fill its link, even alone",
            advice,
        )
        names = [port.name for _, _, port, _ in found]
        yield Finding("xoff_below_credit_loop", "warning", names, message, fix=fix)


_RULES: Rules = {short_of_credit_loop: ["xoff_below_credit_loop"]}


def _choose(_fabric: object, rules: Sequence[Rule]) -> Sequence[Rule]:
    return inserted(rules, _RULES, before=underruns)


HOOKS = RuleHooks(_RULES, _choose, waiting_bytes=awaiting_credit)

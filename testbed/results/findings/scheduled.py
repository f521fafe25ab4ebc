"""A scheduled fabric whose ingress pauses hosts for data that only waits for its credit."""

from collections.abc import Iterator

from testbed.model.units import about_size
from testbed.model.wire import bytes_in
from testbed.results.findings.evidence import Evidence
from testbed.results.findings.finding import Finding


def short_of_credit_loop(evidence: Evidence) -> Iterator[Finding]:
    fabric = evidence.fabric
    if not any(switch.scheduling for switch in fabric.switches.values()):
        return
    found = set()
    for flow in evidence.flows:
        host = fabric.hosts[flow.src].port
        entry, priority = fabric.opposite(host), host.qos.dscp_priorities[flow.dscp]
        group = entry.qos.group_of(priority)
        if not group or not group.thresholds or (host.name, priority) not in evidence.pauses:
            continue
        trunks = fabric.hops(flow.src, flow.hosts[-1])[1:-1]
        loop_ps = 2 * sum(max(port.delay_ps for port in step) for step in trunks)
        waiting = bytes_in(loop_ps, host.rate_bps) + host.largest_frame
        if trunks and group.thresholds.xoff < waiting:
            found.add((waiting, entry.name, group.thresholds.xoff))
    if found:
        waiting, name, xoff = max(found)
        message = (
            f"{name} pauses its host at {about_size(xoff)}, but at line rate {about_size(waiting)} "
            "wait there while a credit request and its grant cross the fabric. So the host cannot "
            f"fill its link, even alone. Raise switch.pfc.xoff to {about_size(2 * waiting)}."
        )
        names = list(dict.fromkeys(port for _, port, _ in sorted(found, reverse=True)))
        yield Finding("xoff_below_credit_loop", "warning", names, message)

"""Finds traffic that did not get the priority, or the flow control, that it was meant to have."""

from collections.abc import Iterator
from itertools import compress, count
from operator import contains, not_

from testbed.core.crossings import Crossing
from testbed.core.finding import Finding, Fix, explain
from testbed.fabric.graph import Port
from testbed.results.findings.evidence import Evidence
from testbed.results.findings.fixes import overriding
from testbed.results.findings.phrases import counted, flows_of, listed, was


def trust_mismatches(evidence: Evidence) -> Iterator[Finding]:
    """Reports ports that trust PCP, and so ignored the DSCP of untagged packets."""
    fabric = evidence.fabric
    if all(port.qos.trust != "pcp" for port in fabric.ports.values()):
        return
    misread: dict[str, list[Crossing]] = {}
    for crossing in evidence.measurement.crossings:
        qos = fabric.ports[crossing.ingress].qos
        if crossing.ingress in fabric.configs and qos.flow_control == "pause":
            continue  # Recipes for global pause leave the vendor's trust alone, and lose nothing.
        if _is_misread(evidence, crossing):
            misread.setdefault(crossing.ingress, []).append(crossing)
    for name, crossings in sorted(misread.items(), key=lambda item: -_dropped(item[1])):
        port, busiest = fabric.ports[name], max(crossings, key=lambda c: c.packets)
        losing = _overflowing(evidence, crossings)
        drops, places = _dropped(losing), [crossing.egress or name for crossing in losing]
        harm = "None was dropped in this run"
        if drops:
            harm = f"{counted(drops, 'packet')} {was(drops)} dropped at {listed(places)}"
        yield Finding(
            "trust_mismatch",
            "error" if drops else "warning",
            [name, *places],
            explain(
                f"{name} trusts PCP, but {port.peer} sends untagged packets with DSCP "
                f"{busiest.dscp}. Only a VLAN tag carries a PCP",
                f"They get priority {port.qos.default_priority} and not "
                f"{port.qos.dscp_priorities[busiest.dscp]}. {harm}",
                f"Set 'trust: dscp' on {name}, or have {port.peer} tag its packets with 'trust: "
                f"pcp' on {fabric.opposite(port).name}",
            ),
            fix=overriding(name, {"trust": "dscp"}),
        )


def roce_on_lossy_queues(evidence: Evidence) -> Iterator[Finding]:
    """Reports RoCE data on a lossy priority, unless the whole fabric is lossy by design."""
    lossless = {name: port.qos.pfc_tx for name, port in evidence.fabric.ports.items()}
    table = evidence.measurement.crossings
    used = set(table.priority)
    if not any(lossless.values()) or all(used <= own for own in set(lossless.values())):
        return
    exposed: dict[tuple[str, int], list[Crossing]] = {}
    is_lossless = map(contains, map(lossless.__getitem__, table.ingress), table.priority)
    for row in compress(count(), map(not_, is_lossless)):
        if table.roce[table.direction[row]] and evidence.is_data(crossing := table.crossing(row)):
            group = "" if crossing.flow is None else evidence.flows[crossing.flow].group
            exposed.setdefault((group, crossing.priority), []).append(crossing)
    for (group, priority), crossings in sorted(exposed.items(), key=lambda x: -_dropped(x[1])):
        losing = _overflowing(evidence, crossings)
        shown = losing or crossings
        entries, drops = [c.ingress for c in shown], _dropped(losing)
        places = [crossing.egress or crossing.ingress for crossing in losing]
        harm = "None was dropped in this run"
        if drops:
            harm = f"{counted(drops, 'packet')} {was(drops)} dropped at {listed(places)}"
        remedy = "Give that traffic a 'dscp' that these ports map to a lossless priority"
        if deaf := [c for c in shown if _ignores_dscp(evidence, c)]:
            remedy = f"Set 'trust: dscp' on {listed(c.ingress for c in deaf)}"
            maps = [(evidence.fabric.ports[c.ingress].qos, c.dscp) for c in shown]
            if any(qos.dscp_priorities[dscp] not in qos.pfc_tx for qos, dscp in maps):
                remedy += " and give that traffic the 'dscp' of a lossless priority"
        yield Finding(
            "roce_on_lossy_queue",
            "error" if drops else "warning",
            places + entries,
            explain(
                f"RoCE of '{group}' ({flows_of(shown)}) with DSCP {listed(c.dscp for c in shown)} "
                f"got priority {priority}, which is lossy at {listed(entries)}",
                f"No pause protects it, so a full queue drops its packets. {harm}",
                f"{remedy}, or make this priority lossless by adding {priority} to pfc.priorities",
            ),
        )


def flow_control_mismatches(evidence: Evidence) -> Iterator[Finding]:
    """Reports ports that sent pause frames which their peers do not obey."""
    for name, port in evidence.fabric.ports.items():
        if not evidence.counts(name).pause_tx:
            continue
        peer, queues = evidence.fabric.opposite(port), evidence.counts(name).priorities
        sent = {p for p, counts in queues.items() if counts.pause_tx and p in port.qos.pfc_tx}
        same_kind = port.qos.flow_control == peer.qos.flow_control
        if ignored := sorted(sent - peer.qos.pfc_rx if same_kind else sent):
            why = f"has 'flow_control: {peer.qos.flow_control}'"
            if same_kind:
                why = f"obeys none on priority {listed(ignored)}"
            advice, fix = how_to_obey(port, peer, ignored)
            yield Finding(
                "flow_control_mismatch",
                "error",
                [name, peer.name],
                explain(
                    f"{name} sends '{port.qos.flow_control}' frames, but {peer.name} at the other "
                    f"end {why}",
                    f"{peer.name} ignored the "
                    f"{counted(evidence.counts(name).pause_tx, 'pause frame')} that {name} sent, "
                    "so the link is not lossless",
                    advice,
                ),
                fix=fix,
            )


def how_to_obey(port: Port, peer: Port, priorities: list[int]) -> tuple[str, Fix]:
    """Returns the advice and the fix for the peer to obey the port's pauses on these priorities."""
    kind, enabled = port.qos.flow_control, peer.qos.pfc_priorities
    changes: dict[str, object] = {"obeys_pause": True}
    advice = f"Set 'obeys_pause: true' on {peer.name}."
    if kind == "pfc" and not enabled.issuperset(priorities):
        changes["pfc.priorities"] = sorted(enabled.union(priorities))
        advice = f"Add {listed(priorities)} to the pfc.priorities of {peer.name}."
    if peer.qos.flow_control != kind:
        changes["flow_control"] = kind
        advice = f"Set 'flow_control: {kind}' on {peer.name} too."
    return advice, overriding(peer.name, changes)


def _ignores_dscp(evidence: Evidence, crossing: Crossing) -> bool:
    return evidence.fabric.ports[crossing.ingress].qos.trust == "pcp" and not crossing.tagged


def _is_misread(evidence: Evidence, crossing: Crossing) -> bool:
    qos = evidence.fabric.ports[crossing.ingress].qos
    meant = qos.dscp_priorities[crossing.dscp]
    return _ignores_dscp(evidence, crossing) and meant not in (0, qos.default_priority)


def _overflowing(evidence: Evidence, crossings: list[Crossing]) -> list[Crossing]:
    """Keeps the crossings with drops that a lossless priority could have prevented."""
    losing = (crossing for crossing in crossings if crossing.dropped)
    return [c for c in losing if c.egress and "buffer" in evidence.counts(c.egress).drops]


def _dropped(crossings: list[Crossing]) -> int:
    return sum(crossing.dropped for crossing in crossings)

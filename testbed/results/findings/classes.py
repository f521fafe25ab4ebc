"""Traffic that did not get the class, or the flow control, that it was meant to have."""

from collections.abc import Iterable, Iterator

from testbed.model.measurement import Crossing
from testbed.results.findings.finding import Finding, listed
from testbed.results.observed import Observed


def trust_mismatches(observed: Observed) -> Iterator[Finding]:
    fabric = observed.fabric
    misread: dict[str, list[Crossing]] = {}
    for crossing in observed.measurement.crossings:
        qos = fabric.ports[crossing.ingress].qos
        if qos.trust == "pcp" and not crossing.tagged and qos.dscp_priorities[crossing.dscp]:
            misread.setdefault(crossing.ingress, []).append(crossing)
    for name, crossings in misread.items():
        port, busiest = fabric.ports[name], max(crossings, key=lambda c: c.packets)
        drops = sum(crossing.dropped for crossing in crossings)
        places = list(dict.fromkeys(c.egress for c in crossings if c.dropped and c.egress))
        harm = f" {drops} were dropped at {listed(places)}." if drops else ""
        yield Finding(
            "trust_mismatch",
            "error" if drops else "warning",
            list(dict.fromkeys([name, *places])),
            f"{name} trusts PCP, but {port.peer} sends untagged packets with DSCP {busiest.dscp}, "
            f"so they get priority 0 and not {port.qos.dscp_priorities[busiest.dscp]}.{harm} "
            f"Set 'trust: dscp' on {name}, or 'trust: pcp' on {fabric.opposite(port).name} too.",
        )


def roce_on_lossy_queues(observed: Observed) -> Iterator[Finding]:
    """Only where something is lossless: a fabric that is lossy throughout is so by design."""
    fabric = observed.fabric
    if not any(port.qos.lossless for port in fabric.ports.values()):
        return
    exposed: dict[tuple[str, int], list[Crossing]] = {}
    for crossing in observed.measurement.crossings:
        lossless = crossing.priority in fabric.ports[crossing.ingress].qos.lossless
        if crossing.roce and not lossless and not _is_cnp(observed, crossing):
            group = "" if crossing.flow is None else observed.flows[crossing.flow].group
            exposed.setdefault((group, crossing.priority), []).append(crossing)
    for (group, priority), crossings in exposed.items():
        losing = [crossing for crossing in crossings if crossing.dropped]
        shown = losing or crossings
        entries, drops = [c.ingress for c in shown], sum(c.dropped for c in losing)
        places = [crossing.egress or crossing.ingress for crossing in losing]
        harm = f"{drops} packets were dropped at {listed(places)}" if drops else "None was dropped"
        yield Finding(
            "roce_on_lossy_queue",
            "error" if drops else "warning",
            list(dict.fromkeys(places + entries)),
            f"RoCE of '{group}' ({flows_of(shown)}) with DSCP {listed(c.dscp for c in shown)} got "
            f"priority {priority}, which is lossy at {listed(entries)}. {harm}. Give it a DSCP "
            "that these ports map to a lossless priority, or make this priority lossless.",
        )


def flow_control_mismatches(observed: Observed) -> Iterator[Finding]:
    for name, port in observed.fabric.ports.items():
        peer = observed.fabric.opposite(port)
        queues = observed.counts(name).priorities
        sent = {p for p, counts in queues.items() if counts.pause_tx and p in port.qos.lossless}
        same_kind = port.qos.flow_control == peer.qos.flow_control
        if ignored := sorted(sent - peer.qos.lossless if same_kind else sent):
            has = f"no PFC on priority {listed(ignored)}" if same_kind else peer.qos.flow_control
            yield Finding(
                "flow_control_mismatch",
                "error",
                [name, peer.name],
                f"{name} sent {observed.counts(name).pause_tx} '{port.qos.flow_control}' frames, "
                f"which {peer.name} ignored: its flow control is {has}. Give both ends the same.",
            )


def flows_of(crossings: Iterable[Crossing]) -> str:
    return listed(f"{crossing.src} to {crossing.dst}" for crossing in crossings)


def _is_cnp(observed: Observed, crossing: Crossing) -> bool:
    sender = observed.fabric.hosts.get(crossing.src or "")
    return bool(sender and sender.nic.congestion_control and crossing.dscp == sender.nic.cnp_dscp)

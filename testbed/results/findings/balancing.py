"""Finds the faults of load balancing: uneven uplinks, and packets out of order."""

import statistics
from collections.abc import Iterator

from testbed.core.finding import Finding, explain
from testbed.core.flows import Flow
from testbed.core.units import about_size, format_rate
from testbed.core.wire import bytes_in
from testbed.fabric.graph import Port
from testbed.fabric.routing import shortest_routes
from testbed.results.findings.evidence import Evidence
from testbed.results.findings.phrases import counted, listed, was

_BUSY = 0.8
_CLEARLY = 1.5  # times as busy as the others
_FEW_FRAMES = 4


def uneven_uplinks(evidence: Evidence) -> Iterator[Finding]:
    """Reports uplinks far busier than their parallels. `ecmp_collision` covers equal ECMP links."""
    lives = evidence.lives or [(0, 0)]
    span_ps = max(stop for _, stop in lives) - min(start for start, _ in lives)

    def busy(port: Port) -> float:
        return evidence.counts(port.name).tx_bytes / max(bytes_in(span_ps, port.rate_bps), 1)

    found = []
    failed = evidence.failed_ports  # A path over one of these is idle for a reason.
    detours = shortest_routes(evidence.fabric, failed) if failed else {}
    for switch in evidence.fabric.switches.values():
        if switch.load_balancing == "adaptive":  # It evens out the queues, and not the loads.
            continue
        queued = (port for port in switch.ports if evidence.peak_frames(port) > _FEW_FRAMES)
        if not (suspects := {port.name for port in queued if busy(port) > _BUSY}):
            continue
        for ports in detours.get(switch.name, switch.routes).ecmp_groups:
            fullest = max(ports, key=busy)
            if len(ports) < 2 or fullest.name not in suspects:
                continue
            others = [port for port in ports if port is not fullest]
            usual = statistics.fmean(map(busy, others))
            if busy(fullest) < _CLEARLY * usual:
                continue
            fastest = max(port.rate_bps for port in others)
            if fullest.rate_bps < fastest or any(c.sprayed for c in evidence.leaving(fullest.name)):
                found.append((busy(fullest), fullest.name, usual, fastest))
    if found:
        share, name, usual, fastest = max(found)
        rate = evidence.fabric.ports[name].rate_bps
        slower = (
            f" It runs at {format_rate(rate)}, and the links beside it at up to "
            f"{format_rate(fastest)}."
        )
        names = list(dict.fromkeys(entry[1] for entry in sorted(found, reverse=True)))
        more = f" The same goes for {listed(names[1:])}." if names[1:] else ""
        message = explain(
            f"Traffic is spread over {name} and its parallel links by a hash or in turn, whatever "
            f"their load.{slower if rate < fastest else ''}",
            f"{name} was {share:.0%} busy with {about_size(evidence.counts(name).tx_bytes)}, "
            f"while the links parallel to it averaged {usual:.0%}.{more}",
            "Balance by load: set 'switch.load_balancing: adaptive' and 'nic.recovery: "
            "out_of_order'. Or use 'switch.fabric: scheduled', or UET with 'entropy: reps', "
            "switch.ecn and 'nic.ack_every: 1'",
        )
        yield Finding("uplink_imbalance", "warning", names, message)


def harmful_reordering(evidence: Evidence) -> Iterator[Finding]:
    """Reports each traffic entry that reordering made resend or wait."""
    for group, flows in evidence.groups.items() if evidence.measurement.reorderings else ():
        if hurt := [flow for flow in flows if suffers_from_reordering(evidence, flow)]:
            seen = [one for flow in hurt for one in evidence.reorderings_of(flow)]
            late = sum(one.packets for one in seen)
            resent = sum(evidence.outcome(flow).retransmitted_packets or 0 for flow in hurt)
            effect = (
                f"{counted(resent, 'packet')} {was(resent)} sent again, since the receiver takes "
                "such a gap for a loss"
                if resent
                else "The sender waited for them, since its window was full"
            )
            message = explain(
                f"{counted(late, 'packet')} of '{group}' {was(late)} overtaken by later ones, by "
                f"up to {counted(max(one.distance for one in seen), 'place')}",
                effect,
                f"{_remedy(evidence, hurt[0])}, or keep each connection on one path with "
                "'switch.load_balancing: ecmp'",
            )
            yield Finding("reordering", "warning", [flow.hosts[-1] for flow in hurt], message)


def suffers_from_reordering(evidence: Evidence, flow: Flow) -> bool:
    seen = evidence.reorderings_of(flow)
    if not seen:
        return False
    window = evidence.fabric.nics_of(flow)[-1].settings.reorder_window
    if window and flow.kind == "roce":
        return max(one.distance for one in seen) >= 3 * window // 4
    if not evidence.outcome(flow).retransmitted_packets:
        return False
    if flow.delivery:
        return flow.delivery.ordered
    if window and flow.uses_rxe:
        # The NIC also gives up after a time, which only rxe's counter shows.
        return not any(port.drops for port in evidence.measurement.ports.values())
    return True


def _remedy(evidence: Evidence, flow: Flow) -> str:
    if flow.delivery:
        return f"Set 'delivery: unordered' in the traffic entry '{flow.group}'"
    if not flow.synthetic and not flow.uses_rxe:
        return "Try 'switch.load_balancing: flowlet' with a longer switch.flowlet_gap"
    if not evidence.fabric.nics_of(flow)[-1].settings.reorder_window:
        return "Set 'nic.recovery: out_of_order'"
    return "Raise nic.reorder_window" + ("" if flow.synthetic else " and nic.reorder_timeout")

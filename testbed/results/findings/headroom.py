"""Packets that came after a pause, and the room that there was for them."""

from collections.abc import Iterator

from testbed.fabric.graph import Port
from testbed.fabric.headroom import lab_allowance
from testbed.model.measurement import QueueCounts
from testbed.model.qos import Thresholds
from testbed.model.units import about_size
from testbed.model.wire import bytes_in, transmission_ps
from testbed.results.findings.evidence import Evidence
from testbed.results.findings.finding import Finding, about_time, counted, listed
from testbed.results.port_figures import headroom_peak

_HEADROOM = "its headroom (in switch.pfc, or in switch.groups or overrides if it is set there)"


def overruns(evidence: Evidence) -> Iterator[Finding]:
    """One for each port, about its worst priority."""
    used = [
        (port, priority, counts)
        for (_, priority), port, counts in evidence.queues
        if counts.drops.get("headroom") or (counts.pause_tx and _thresholds(port, priority))
    ]
    used.sort(key=lambda item: _gravity(*item), reverse=True)
    reported: set[str] = set()
    for port, priority, counts in used:
        if port.name not in reported and (finding := _overrun(evidence, port, priority, counts)):
            reported.add(port.name)
            yield finding


def oversized(evidence: Evidence) -> Iterator[Finding]:
    switches = evidence.fabric.switches.values()
    if short := [s for s in switches if s.memory.headroom < s.memory.headroom_wanted]:
        short.sort(key=lambda switch: switch.memory.headroom - switch.memory.headroom_wanted)
        worst, memory = short[0], short[0].memory
        others = f" It is so in {listed(s.name for s in short[1:])} too." if short[1:] else ""
        message = (
            f"The ports of {worst.name} want {about_size(memory.headroom_wanted)} of headroom, "
            f"which leaves no room in its {about_size(worst.buffer)} buffer, so it can lose "
            f"lossless packets when many of them pause at once.{others} Raise switch.buffer, or "
            "have fewer lossless priorities or less headroom."
        )
        yield Finding("headroom_exceeds_buffer", "warning", [s.name for s in short], message)


def _thresholds(port: Port, priority: int) -> Thresholds | None:
    group = port.qos.group_of(priority)
    return group.thresholds if group else None


def _gravity(port: Port, priority: int, counts: QueueCounts) -> tuple[int, int, int]:
    peak = headroom_peak(port, counts) if _thresholds(port, priority) else 0
    return counts.drops.get("headroom", 0), peak, counts.rx_bytes


def _overrun(evidence: Evidence, port: Port, priority: int, counts: QueueCounts) -> Finding | None:
    limits, drops = _thresholds(port, priority), counts.drops.get("headroom", 0)
    dropped = f"It dropped {counted(drops, 'packet')}"
    if limits is None:
        held = about_size(counts.peak_ingress_bytes or 0)
        place = f"The NIC of {port.node} was full at {held}, on priority {priority}."
        message = f"{place} {dropped}. {_why_it_kept_coming(evidence, port, priority)}"
        return Finding("pause_ineffective", "error", [port.name], message)
    peak = headroom_peak(port, counts)
    place = (
        f"Headroom at {port.name}, priority {priority}: "
        f"required {about_size(limits.headroom_required)}, "
        f"configured {about_size(limits.headroom)}, peak {about_size(peak)}."
    )
    too_small = limits.headroom < limits.headroom_required
    if evidence.modelled:
        overran, unexplained = bool(drops), bool(drops) and not too_small
    else:
        slack = lab_allowance(port.rate_bps, evidence.measurement.worst_lag_ps, port.largest_frame)
        overran, dropped = peak > limits.headroom, "Hardware would have dropped the excess"
        unexplained = overran and peak > limits.headroom_required + slack
    if unexplained:
        message = f"{place} {dropped}. {_why_it_kept_coming(evidence, port, priority)}"
        return Finding("pause_ineffective", "error", [port.name], message)
    if not too_small:
        return None
    outcome = dropped if overran else "It sufficed this time"
    message = f"{place} {outcome}. Raise {_HEADROOM}, or set it to auto."
    return Finding("headroom_too_small", "error" if overran else "warning", [port.name], message)


def _why_it_kept_coming(evidence: Evidence, port: Port, priority: int) -> str:
    peer, sent_at = evidence.fabric.opposite(port), evidence.counts(port.name).firsts_ps
    queues = evidence.counts(peer.name).priorities
    obeyed = [queue.pause_edges_ps[0] for queue in queues.values() if queue.pause_edges_ps]
    if priority not in peer.qos.lossless or peer.qos.flow_control != port.qos.flow_control:
        return f"{port.peer} ignored the pauses: give both ends the same flow control."
    if not evidence.queue((peer.name, priority)).tx_bytes:
        return (
            f"{port.peer} sends this traffic on another priority, which the pauses do not stop: "
            "give it one priority at both ends."
        )
    allowed = peer.qos.pause_response_ps
    took = min(obeyed, default=evidence.measurement.end_ps) - port.delay_ps
    took -= sent_at.get("first_pause", took)
    limits = _thresholds(port, priority)
    if limits and took > allowed + transmission_ps(port.largest_frame, port.rate_bps):
        # A longer pause_response would add headroom, but make the peer as much slower.
        enough = limits.headroom_required + bytes_in(took - allowed, port.rate_bps)
        return (
            f"{port.peer} took {'' if obeyed else 'over '}{about_time(took)} to obey a pause, and "
            f"the headroom allows for {about_time(allowed)}: mend {port.peer}, or give "
            f"{port.name} {'' if obeyed else 'over '}{-(-enough // 1000)} KB of headroom."
        )
    return (
        f"{port.peer} kept sending after a pause: it obeyed late, or the pause ran out. Mend "
        f"{port.peer}, give {port.name} more headroom, or raise switch.pfc.quanta."
    )

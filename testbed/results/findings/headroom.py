"""Finds headroom that was overrun, is too small, or does not fit the buffer."""

import math
from collections.abc import Iterator
from dataclasses import replace

from testbed.core.finding import Finding, Fix, Severity, explain
from testbed.core.measurement import SHARED_HEADROOM, QueueCounts
from testbed.core.qos import Thresholds
from testbed.core.units import MICROSECOND, NANOSECOND, SECOND, about_size
from testbed.core.wire import (
    CABLE_METRES_PER_SECOND,
    FRAME_OVERHEAD,
    bytes_in,
    in_cells,
    transmission_ps,
)
from testbed.fabric.chips.chip import full_frames
from testbed.fabric.graph import Port, Switch
from testbed.fabric.headroom import lab_allowance, required_headroom, standard_response_ps
from testbed.fabric.vendor_defaults import sized_for_metres
from testbed.results.findings.classes import how_to_obey
from testbed.results.findings.evidence import Evidence
from testbed.results.findings.fixes import overriding
from testbed.results.findings.phrases import about_time, counted, listed, size_setting
from testbed.results.port_metrics import headroom_peak

_HEADROOM = "switch.pfc.headroom (or the headroom in switch.groups or overrides, if set there)"
_TEN_NANOSECONDS = 10 * NANOSECOND


def overruns(evidence: Evidence) -> Iterator[Finding]:
    """Reports each port whose headroom was overrun or is too small, for its worst priority."""
    used = [
        (port, priority, counts)
        for (_, priority), port, counts in evidence.queues
        if (counts.drops and _own_drops(counts))
        or (counts.pause_tx and port.qos.thresholds_of(priority))
    ]
    used.sort(key=lambda item: _gravity(*item), reverse=True)
    reported: set[str] = set()
    for port, priority, counts in used:
        if port.name not in reported and (finding := _overrun(evidence, port, priority, counts)):
            reported.add(port.name)
            yield finding


def oversized(evidence: Evidence) -> Iterator[Finding]:
    """Reports the switches whose ports want more headroom than the buffer can set aside."""
    switches = evidence.fabric.switches.values()
    if short := [s for s in switches if s.memory.headroom < s.memory.headroom_wanted]:
        short.sort(key=lambda switch: switch.memory.headroom - switch.memory.headroom_wanted)
        worst, memory = short[0], short[0].memory
        room = f"its {about_size(worst.buffer)} buffer"
        if memory.slices > 1:
            room = f"their {about_size(worst.buffer // memory.slices)} slice of {room}"
        others = f" The same goes for {listed(s.name for s in short[1:])}." if short[1:] else ""
        message = explain(
            f"The ports of {worst.name} want {about_size(memory.headroom_wanted)} of headroom, "
            f"which leaves no room in {room}.{others}",
            f"{worst.name} can drop lossless packets when many of its ports pause at once",
            "Raise switch.buffer, shorten the list in switch.pfc.priorities, or lower "
            "switch.pfc.headroom",
        )
        names, fix = [switch.name for switch in short], _room_for_headroom(evidence, short)
        yield Finding("headroom_exceeds_buffer", "warning", names, message, fix=fix)


def _room_for_headroom(evidence: Evidence, switches: list[Switch]) -> Fix:
    """Returns buffers of which headroom takes half at most. A vendor's pools would not grow."""
    if any(port.name in evidence.fabric.configs for s in switches for port in s.ports):
        return ()
    fix: Fix = ()
    for switch in switches:
        memory = switch.memory
        reserved = switch.buffer // memory.slices - memory.shared - memory.headroom
        buffer = size_setting(memory.slices * (reserved + 2 * memory.headroom_wanted))
        fix += overriding(switch.name, {"buffer": buffer})
    return fix


def _gravity(port: Port, priority: int, counts: QueueCounts) -> tuple[int, int, int]:
    peak = headroom_peak(port, counts) if port.qos.thresholds_of(priority) else 0
    return _own_drops(counts), peak, counts.rx_bytes


def pool_drops(counts: QueueCounts) -> int:
    """Counts the headroom drops for which the shared pool, and not the group, had no room."""
    refusals = (counts.refusals or {}).get(SHARED_HEADROOM)
    return refusals.packets if refusals else 0


def _own_drops(counts: QueueCounts) -> int:
    return counts.drops.get("headroom", 0) - pool_drops(counts)


def _overrun(evidence: Evidence, port: Port, priority: int, counts: QueueCounts) -> Finding | None:
    limits, drops = port.qos.thresholds_of(priority), _own_drops(counts)
    dropped = f"{port.name} dropped {counted(drops, 'packet')}"
    if limits is None:
        held = about_size(counts.peak_ingress_bytes or 0)
        place = f"The NIC of {port.node} was full at {held}, on priority {priority}."
        return _ineffective(evidence, port, priority, f"{dropped}. {place}")
    peak, basis = headroom_peak(port, counts), ""
    if evidence.fabric.switches[port.node].chip:
        limits, basis = _on_its_chip(evidence, port, limits, drops)
    too_small = limits.headroom < limits.headroom_required
    if evidence.modelled and not drops and not too_small:
        return None
    place = (
        f"Headroom at {port.name}, priority {priority}: "
        f"required {about_size(limits.headroom_required)}, "
        f"configured {about_size(limits.headroom)}, peak {about_size(peak)}.{basis}"
    )
    if evidence.modelled:
        overran, unexplained = bool(drops), bool(drops) and not too_small
    else:
        slack = lab_allowance(port.rate_bps, evidence.measurement.worst_lag_ps, port.largest_frame)
        overran, dropped = peak > limits.headroom, "Hardware would have dropped the excess"
        unexplained = overran and peak > limits.headroom_required + slack
    if unexplained or (overran and ignores_pauses(evidence, port, priority)):
        return _ineffective(evidence, port, priority, f"{dropped}. {place}")
    if not too_small:
        return None
    outcome = dropped if overran else "It sufficed this time, but other traffic can overrun it"
    late_ps = _lateness_ps(evidence, port) or 0
    enough = size_setting(limits.headroom_required + _arriving_in(evidence, port, late_ps))
    message = explain(
        "Too little room is set aside for what still arrives after a pause. "
        f"{place}{_assumed_cable(evidence, port)}",
        outcome,
        f"Raise {_HEADROOM} to {enough}. {_assumed_response(evidence, port, limits)}",
    )
    severity: Severity = "error" if overran else "warning"
    fix = overriding(port.name, {"pfc.headroom": enough})
    return Finding("headroom_too_small", severity, [port.name], message, fix=fix)


def _on_its_chip(
    evidence: Evidence, port: Port, limits: Thresholds, drops: int
) -> tuple[Thresholds, str]:
    """Says what the requirement rests on. Small packets can need more than a chip's own figure."""
    switch, peer = evidence.fabric.switches[port.node], evidence.fabric.opposite(port)
    loop = port.rate_bps, port.delay_ps, peer.qos.pause_response_ps, port.largest_frame
    worst = required_headroom(*loop, switch.memory.cell) + limits.unusable_headroom
    if drops and limits.headroom_required <= limits.headroom < worst:
        basis = f" That is for small packets, which each take {switch.memory.cell} B cells."
        return replace(limits, headroom_required=worst), basis
    if limits.unusable_headroom:
        return limits, f" A {switch.chip} never fills {about_size(limits.unusable_headroom)} of it."
    if limits.headroom_required > full_frames(*loop, switch.memory.cell):
        return limits, f" The requirement is what vendors reserve on a {switch.chip}."
    return limits, ""


def _ineffective(evidence: Evidence, port: Port, priority: int, harm: str) -> Finding:
    cause, advice, fix = _why_it_kept_coming(evidence, port, priority)
    return Finding("pause_ineffective", "error", [port.name], explain(cause, harm, advice), fix=fix)


def _assumed_response(evidence: Evidence, port: Port, limits: Thresholds) -> str:
    """Says which pause response the requirement rests on, and with which the headroom would do."""
    peer = evidence.fabric.opposite(port)
    assumed_ps = peer.qos.pause_response_ps
    key = f"{'nic' if evidence.faces_host(port.name) else 'switch'}.pause_response"
    standard = assumed_ps == standard_response_ps(port.rate_bps)
    assumption = (
        f"The requirement assumes that {port.peer} takes {_precisely(assumed_ps)} to obey a pause "
        f"({key}{', by default the most that IEEE 802.3 allows' if standard else ''})."
    )
    # The requirement is for the worst frames. This is for those that came.
    sizes = [-(-c.bytes // c.packets) for c in evidence.entering(port.name) if c.packets]
    frame, cell = max(sizes, default=port.largest_frame), _cell(evidence, port)
    usable = limits.headroom - limits.unusable_headroom
    on_the_wire = usable * (frame + FRAME_OVERHEAD) // in_cells(frame, cell)
    spare = on_the_wire - required_headroom(port.rate_bps, port.delay_ps, 0, frame)
    if spare <= 0:
        return f"{assumption} Even an instant response could overrun this headroom."
    response_ps = transmission_ps(spare, port.rate_bps) // _TEN_NANOSECONDS * _TEN_NANOSECONDS
    return (
        f"{assumption} For this run's packets, the headroom would do with a response of "
        f"{_precisely(response_ps)} or less."
    )


def _assumed_cable(evidence: Evidence, port: Port) -> str:
    """Points out a vendor's automatic headroom that is sized for a shorter cable."""
    text = evidence.fabric.configs.get(port.name)
    if not text or any(group and group.headroom for group in text.qos.group_buffers):
        return ""
    sized_for = sized_for_metres(text)
    metres = math.ceil(port.delay_ps * CABLE_METRES_PER_SECOND / SECOND)
    if sized_for is None or sized_for >= metres:
        return ""
    return f" The switch sizes it for {sized_for} m of cable, and this one is {metres} m long."


def _precisely(picoseconds: int) -> str:
    return f"{round(picoseconds / MICROSECOND, 2):g} us"


def _cell(evidence: Evidence, port: Port) -> int:
    return evidence.fabric.switches[port.node].memory.cell


def _arriving_in(evidence: Evidence, port: Port, time_ps: int) -> int:
    """Returns the headroom that this much more time to obey a pause takes up."""
    frame = port.largest_frame
    return bytes_in(time_ps, port.rate_bps) * in_cells(frame, _cell(evidence, port)) // frame


def ignores_pauses(evidence: Evidence, port: Port, priority: int) -> bool:
    peer = evidence.fabric.opposite(port)
    return priority not in peer.qos.pfc_rx or peer.qos.flow_control != port.qos.flow_control


def _lateness_ps(evidence: Evidence, port: Port) -> int | None:
    """Returns how much too late the peer obeyed the first pause, or None if it never did."""
    peer = evidence.fabric.opposite(port)
    queues = evidence.counts(peer.name).priorities.values()
    obeyed = [queue.pause_edges_ps[0] for queue in queues if queue.pause_edges_ps]
    sent_ps = evidence.counts(port.name).firsts_ps.get("first_pause")
    if not obeyed:
        return None
    if sent_ps is None:
        return 0
    late_ps = min(obeyed) - sent_ps - port.delay_ps - peer.qos.pause_response_ps
    return late_ps if late_ps > transmission_ps(port.largest_frame, port.rate_bps) else 0


def _why_it_kept_coming(evidence: Evidence, port: Port, priority: int) -> tuple[str, str, Fix]:
    """Returns why the peer sent on after a pause, the advice, and the fix if a setting cures it."""
    peer = evidence.fabric.opposite(port)
    if ignores_pauses(evidence, port, priority):
        cause = f"{port.peer} ignored the pauses of {port.name}, so no headroom can be enough"
        return cause, *how_to_obey(port, peer, [priority])
    if not evidence.queue((peer.name, priority)).tx_bytes:
        cause = f"{port.peer} sends this traffic on another priority, which the pauses do not stop"
        return cause, f"Give {port.name} and {peer.name} the same trust and dscp_map", ()
    allowed_ps, late_ps = peer.qos.pause_response_ps, _lateness_ps(evidence, port)
    repair = f"Repair {port.peer}, so that it obeys pauses in time"
    if late_ps is None:
        return f"{port.peer} had obeyed no pause by the end of the run", repair, ()
    if (limits := port.qos.thresholds_of(priority)) and late_ps:
        # A longer pause_response would add headroom, but make the peer as much slower.
        enough = limits.headroom_required + _arriving_in(evidence, port, late_ps)
        cause = (
            f"{port.peer} took {about_time(allowed_ps + late_ps)} to obey a pause, and the "
            f"headroom allows for {about_time(allowed_ps)}"
        )
        if 2 * enough > evidence.fabric.switches[port.node].buffer:
            no_room = f"{port.node} has no room for the headroom that this delay would take"
            return cause, f"{repair}. {no_room}", ()
        kilobytes = math.ceil(enough / 1000)
        fix = overriding(port.name, {"pfc.headroom": f"{kilobytes}KB"})
        return cause, f"{repair}, or give {port.name} {kilobytes} KB of headroom", fix
    cause = f"{port.peer} kept sending after a pause: it obeyed late, or the pause ran out"
    return cause, f"{repair}, raise the pfc.headroom of {port.name}, or raise switch.pfc.quanta", ()

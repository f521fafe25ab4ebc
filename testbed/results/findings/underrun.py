"""Finds bottlenecks that ran dry because their senders were paused, and resumed too late."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from testbed.core.crossings import Crossing
from testbed.core.finding import Finding, explain
from testbed.core.qos import PriorityGroup
from testbed.core.units import about_size
from testbed.core.wire import bytes_in, transmission_ps
from testbed.fabric.graph import Port
from testbed.results.findings.evidence import Evidence, Queue
from testbed.results.findings.pause_levels import (
    how_to_resume_at,
    pause_level,
    pause_loop_ps,
    resume_level,
)
from testbed.results.findings.pause_trees import Trees
from testbed.results.findings.phrases import about_time, listed
from testbed.results.findings.progress import Delivery
from testbed.results.hooks import rule_hooks

_LEAST_IDLE = 0.05  # of the time in which the port had senders
_FEWEST_PAUSES = 3
_FRAMES_IN_A_QUEUE = 3  # A port at which no more ever waited was no bottleneck.
_LEAST_SHARE = 0.1  # of a sender's pauses, for a port to count as their root
_MOST_ROOTS = 32  # that are looked into


class _Loop(NamedTuple):
    """An ingress group that resumes its sender with less than it could drain in the meantime."""

    paused: Queue  # the sender's
    entry: Port
    group: PriorityGroup
    level: int  # the bytes that it holds when it sends XON
    time_ps: int  # from then until the sender's data arrives


class _Underrun(NamedTuple):
    idle: float  # the share of the time
    root: Port
    loops: list[_Loop]  # the one that cost most comes first


def underruns(evidence: Evidence) -> Iterator[Finding]:
    """Reports the ports that pauses left idle, with the thresholds that cure it."""
    loops = [loop for queue in evidence.pauses if (loop := _short_loop(evidence, queue))]
    trees, by_root = Trees(evidence), dict[str, list[_Loop]]()
    for loop in loops:
        shares = _targets(evidence, loop) if evidence.measurement.voqs else trees.roots(loop.paused)
        for root, share in shares.items():
            if share > _LEAST_SHARE:
                by_root.setdefault(root, []).append(loop)
    roots = sorted(by_root, key=lambda root: -evidence.counts(root).tx_bytes)[:_MOST_ROOTS]
    found = [hit for root in roots if (hit := _underrun(evidence, root, by_root[root]))]
    if found:
        yield _finding(evidence, sorted(found, key=lambda underrun: -underrun.idle))


def _targets(evidence: Evidence, loop: _Loop) -> dict[str, float]:
    """Returns each egress port's share of what a scheduled fabric's ingress took in."""
    sizes = Counter[str]()
    for crossing in evidence.behind(loop.paused):
        if receiver := evidence.receiver(crossing):
            sizes[receiver.port.peer_port] += crossing.bytes
    return {name: size / sizes.total() for name, size in sizes.items() if size}


def _short_loop(evidence: Evidence, paused: Queue) -> _Loop | None:
    sender, entry = evidence.fabric.ports[paused[0]], evidence.far_end(paused[0])
    group = entry.qos.group_of(paused[1])
    if not group or not group.thresholds or evidence.pauses[paused].count < _FEWEST_PAUSES:
        return None
    if sender.qos.flow_control == "pause" and not evidence.queue(paused).tx_bytes:
        return None  # Global pause stops the idle priorities too.
    waiting = sum(extension.waiting_bytes(evidence, entry) for extension in rule_hooks())
    if pause_level(evidence, entry, group) < waiting:
        return None  # That is xoff_below_credit_loop.
    time_ps = pause_loop_ps(evidence, entry) + transmission_ps(waiting, entry.rate_bps)
    level = resume_level(evidence, entry, group)
    if level >= bytes_in(time_ps, entry.rate_bps):
        return None
    return _Loop(paused, entry, group, level, time_ps)


def _underrun(evidence: Evidence, name: str, loops: list[_Loop]) -> _Underrun | None:
    """Measures the port's idle time, and counts no more of it than the pauses account for."""
    root, counts = evidence.fabric.ports[name], evidence.counts(name)
    if evidence.peak_frames(root) <= _FRAMES_IN_A_QUEUE or _slowed_by_control(evidence, name):
        return None
    extents = [evidence.pauses[loop.paused].extent for loop in loops]
    start, stop = min(first for first, _ in extents), max(last for _, last in extents)
    carried = _carried(evidence, evidence.leaving(name), start, stop)
    if not carried or stop <= start:
        return None
    busy_ps = transmission_ps(int(carried), root.rate_bps)
    flows = {crossing.flow for crossing in evidence.leaving(name)}
    dry_ps: dict[_Loop, float] = {}
    for loop, (first, last) in zip(loops, extents, strict=True):
        own = [crossing for crossing in evidence.behind(loop.paused) if crossing.flow in flows]
        rate = _carried(evidence, own, first, last) / max(last - first, 1)
        share = min(rate / (carried / (stop - start)), 1)
        each_ps = share * loop.time_ps - transmission_ps(loop.level, root.rate_bps)
        if each_ps > 0:
            dry_ps[loop] = each_ps * evidence.pauses[loop.paused].count
    idle_ps = max(min(stop - start - busy_ps - counts.paused_ps, sum(dry_ps.values())), 0)
    idle = idle_ps / max(idle_ps + busy_ps, 1)
    if idle < _LEAST_IDLE:
        return None
    return _Underrun(idle, root, sorted(dry_ps, key=lambda x: -dry_ps[x]))


def _slowed_by_control(evidence: Evidence, name: str) -> bool:
    """Tells whether senders slowed down for the port's marks, which also explains idle time."""
    senders = filter(None, map(evidence.sender, evidence.leaving(name)))
    marked = evidence.counts(name).ecn_marks
    return bool(marked) and any(sender.settings.congestion_control for sender in senders)


def _carried(evidence: Evidence, crossings: list[Crossing], start_ps: int, stop_ps: int) -> float:
    """Returns the bytes on the wire that these packets took up in that time."""
    carried = 0.0
    for crossing in crossings:
        overhead = evidence.fabric.ports[crossing.ingress].frame_overhead
        size, share = crossing.bytes + overhead * crossing.packets, 1.0
        if crossing.flow is not None:
            delivery = Delivery(evidence, evidence.flows[crossing.flow])
            if delivery.total:
                share = delivery.between(start_ps, stop_ps) / delivery.total
        carried += size * share
    return carried


def _finding(evidence: Evidence, found: list[_Underrun]) -> Finding:
    idle, root, loops = found[0]
    worst = loops[0]
    needs = {
        loop.entry.name: (loop.entry, loop.group, _needed_level(loop, underrun.root))
        for underrun in found
        for loop in underrun.loops
    }
    greatest = max(needs.values(), key=lambda need: need[2])
    advice, fix = how_to_resume_at(evidence, *greatest)
    others = [underrun.root.name for underrun in found[1:]]
    more = f" {listed(others)} ran dry too." if others else ""
    message = explain(
        f"{worst.entry.name} ends its pause of {worst.entry.peer} too late. It then holds about "
        f"{about_size(worst.level)}, which runs out in the {about_time(worst.time_ps)} until new "
        "data arrives",
        f"{root.name} stood idle for {idle:.0%} of the time in which its senders had data for "
        f"it.{more}",
        advice,
    )
    return Finding("pfc_underrun", "warning", [root.name, *others, *needs], message, fix=fix)


def _needed_level(loop: _Loop, root: Port) -> int:
    rate_bps = min(root.rate_bps, loop.entry.rate_bps)
    return bytes_in(loop.time_ps, rate_bps) + 2 * loop.entry.largest_frame

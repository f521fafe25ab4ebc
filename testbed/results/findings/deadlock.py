"""Finds PFC deadlocks: cycles of paused queues, each of which waits for the next."""

import math
from collections import Counter
from collections.abc import Callable, Iterator

from testbed.core.finding import Finding, explain
from testbed.results.findings.evidence import Evidence, Queue
from testbed.results.findings.phrases import about_time

_REMEDY = "Change topology.links or topology.routes so that the paths form no cycle"
_MOST_TRIPS = 64  # that are looked into


def deadlocks(evidence: Evidence) -> Iterator[Finding]:
    """Reports a deadlock that lasted to the end, or else one that a watchdog broke."""
    if finding := _at_the_end(evidence) or _broken_by_watchdog(evidence):
        yield finding


def _at_the_end(evidence: Evidence) -> Finding | None:
    """Finds a cycle of queues whose peers cannot drain to XON while the others are stuck."""
    crossings = evidence.crossings_at(evidence.measurement.crossings.paused_bytes)
    stuck = {(c.egress, c.priority) for c in crossings if c.egress}
    ahead: dict[Queue, Counter[Queue]] = {queue: Counter() for queue in stuck}
    in_switch: Counter[str] = Counter()
    own: Counter[Queue] = Counter()
    for queue in stuck:
        own[queue] = sum(c.paused_bytes for c in evidence.leaving(*queue))
        in_switch[evidence.fabric.ports[queue[0]].node] += own[queue]
        for c in evidence.behind(queue):
            if c.paused_bytes and c.egress:
                ahead[queue][c.egress, c.priority] += c.paused_bytes

    def waits_for(queue: Queue) -> list[Queue]:
        blockers = sorted(stuck & ahead[queue].keys())
        held = sum(ahead[queue][blocker] for blocker in blockers)
        total = in_switch[evidence.fabric.ports[queue[0]].peer]
        return blockers if held and _keeps_pausing(evidence, queue, held, total) else []

    while freed := {queue for queue in stuck if not waits_for(queue)}:
        stuck -= freed
        for queue in freed:
            in_switch[evidence.fabric.ports[queue[0]].node] -= own[queue]
    if not stuck:
        return None
    cycle = cycle_from(min(stuck), waits_for)
    began = [pauses.spans[-1][0] for queue in cycle if (pauses := evidence.pauses.get(queue))]
    since = f"From {about_time(max(began))} to the end" if began else "At the end"
    watched = any(evidence.fabric.ports[name].qos.watchdog for name, _ in cycle)
    outcome = "They will never send again"
    if watched:
        outcome = "The run ended before the watchdog broke the deadlock"
    effect = f"{since} of the run, these ports stood still. {outcome}"
    message = explain(_described(cycle), effect, _REMEDY)
    return Finding("pfc_deadlock", "error", [name for name, _ in cycle], message)


def _keeps_pausing(evidence: Evidence, queue: Queue, held: int, in_switch: int) -> bool:
    """Tells whether the peer would still pause once all but the stuck bytes had left it."""
    entry = evidence.far_end(queue[0])
    group = entry.qos.group_of(queue[1])
    if not group or not group.thresholds:
        return False
    limits, quota = group.thresholds, group.quota
    if not evidence.modelled:
        return held > limits.xon
    pausing = max(evidence.queue((entry.name, p)).pausing_bytes or 0 for p in group.priorities)
    if held >= pausing:  # No departure is to come, and only one can end the pause.
        return pausing > 0
    memory = evidence.fabric.switches[entry.node].memory
    free = max(min(memory.ingress_pools.get(quota.pool or "", math.inf), memory.shared), 0)
    free = max(free - (0 if quota.pool else in_switch - held) - held, 0)
    alpha = quota.finite_alpha
    xoff = held + free if alpha is None else quota.reserved + alpha * free
    return held > min(xoff, limits.xoff) - (limits.xoff - limits.xon)


def _broken_by_watchdog(evidence: Evidence) -> Finding | None:
    events = (e for e in evidence.measurement.events if e.kind == "watchdog_trip")
    trips = [event for event in events if not evidence.faces_host(event.where[0])]
    for trip in trips[:_MOST_TRIPS]:
        name = trip.where[0]
        for priority, counts in evidence.counts(name).priorities.items():
            if counts.watchdog_trips and (
                cycle := _cycle_at(evidence, (name, priority), trip.time_ps)
            ):
                message = explain(
                    _described(cycle),
                    f"These ports stood still until the watchdog of {name} broke the deadlock at "
                    f"{about_time(trip.time_ps)} by dropping packets. It can form again",
                    _REMEDY,
                )
                return Finding("pfc_deadlock", "warning", [port for port, _ in cycle], message)
    return None


def _cycle_at(evidence: Evidence, tripped: Queue, time_ps: int) -> list[Queue]:
    """Finds a cycle of queues long paused by then, unless one of them waited for a host."""
    watchdog = evidence.fabric.ports[tripped[0]].qos.watchdog
    assert watchdog
    lately = watchdog.detect_ps // 2

    def is_frozen(queue: Queue) -> bool:
        pauses = evidence.pauses.get(queue)
        return pauses is not None and pauses.within(time_ps - lately, time_ps) == lately

    waits: dict[Queue, list[Queue]] = {}
    frontier = [tripped] if is_frozen(tripped) else []
    for queue in frontier:
        if evidence.faces_host(queue[0]):
            return []
        if queue not in waits:
            ahead = {
                (c.egress, c.priority) for c in evidence.behind(queue) if c.held_ps and c.egress
            }
            waits[queue] = sorted(filter(is_frozen, ahead))
            frontier += waits[queue]
    while ends := [queue for queue, ahead in waits.items() if waits.keys().isdisjoint(ahead)]:
        for queue in ends:
            del waits[queue]
    return cycle_from(min(waits), lambda q: [n for n in waits[q] if n in waits]) if waits else []


def cycle_from(start: Queue, waits_for: Callable[[Queue], list[Queue]]) -> list[Queue]:
    walk = [start]
    while (following := waits_for(walk[-1])[0]) not in walk:
        walk.append(following)
    return walk[walk.index(following) :]


def _described(cycle: list[Queue]) -> str:
    ports = " -> ".join(name for name, _ in (*cycle, cycle[0]))
    return (
        f"On priority {cycle[0][1]}, each port of a cycle was paused until the next one drains: "
        f"{ports}"
    )

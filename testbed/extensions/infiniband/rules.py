"""The findings of an InfiniBand run: why ports lacked credits, and what came of it."""

from collections.abc import Iterator, Sequence

from testbed.core.faults import CreditLoss
from testbed.core.finding import Finding, explain
from testbed.core.units import about_size
from testbed.core.wire import bytes_in
from testbed.extensions.infiniband.congestion_trees import grow_trees, peer_kept_up
from testbed.extensions.infiniband.model import MOST_CREDITS
from testbed.fabric.graph import Fabric
from testbed.results.findings import (
    ideal_nic,
    incomplete,
    losses,
    marks,
    retransmissions,
    starvation,
    traffic,
)
from testbed.results.findings.deadlock import cycle_from
from testbed.results.findings.evidence import Evidence, Queue
from testbed.results.findings.phrases import (
    about_time,
    counted,
    flow_name,
    flows_between,
    flows_of,
)
from testbed.results.hooks import Rule, RuleHooks, Rules

_NOTICEABLE = 0.1  # of the time that a port sent


def credit_loops(evidence: Evidence) -> Iterator[Finding]:
    """Finds a cycle of virtual lanes, each of which waits for credits that the next one holds."""
    wanted = {
        (name, lane): size
        for name, counts in evidence.measurement.ports.items()
        for lane, size in (counts.credit.wanted_bytes.items() if counts.credit else ())
    }

    def waits_for(queue: Queue) -> list[Queue]:
        """Nothing, if its packet would fit once all but the stuck lanes have drained."""
        link = evidence.far_end(queue[0]).qos.credit
        assert link
        held = [
            ((c.egress, c.priority), c.paused_bytes)
            for c in evidence.behind(queue)
            if c.paused_bytes and c.egress and (c.egress, c.priority) in wanted
        ]
        fits = sum(size for _, size in held) + wanted[queue] <= link.buffer_bytes
        return [] if fits else sorted(ahead for ahead, _ in held)

    while freed := [queue for queue in wanted if not waits_for(queue)]:
        for queue in freed:
            del wanted[queue]
    if wanted:
        cycle = cycle_from(min(wanted), waits_for)
        since = max(evidence.pauses[queue].spans[-1][0] for queue in cycle)
        ports = " -> ".join(name for name, _ in (*cycle, cycle[0]))
        message = explain(
            f"On lane {cycle[0][1]}, each port of a cycle waited for credits that the next one "
            f"holds: {ports}",
            f"From {about_time(since)} to the end of the run, these ports stood still. They will "
            "never get their credits",
            "Change topology.links or topology.routes so that the paths form no cycle, or move "
            "one of its flows to another virtual lane with 'sl'",
        )
        yield Finding("credit_loop", "error", [name for name, _ in cycle], message)


def spreading(evidence: Evidence) -> Iterator[Finding]:
    for tree in grow_trees(evidence):
        if not tree.victims:
            continue
        worst, flow = tree.victims[0], tree.victims[0].flow
        start, stop = evidence.life(flow)
        culprits = flows_of(evidence.flows[n] for n in tree.contributors)
        hurt = flows_between(
            [victim.flow for victim in tree.victims], which=f" not bound for {tree.root}"
        )
        remedy = "Set nic.congestion_control to ibcc or rrcc so that the senders slow down"
        senders = (evidence.source(evidence.flows[n]) for n in tree.contributors)
        if all(sender.settings.congestion_control for sender in senders):
            remedy = "Tune nic.congestion_control to act sooner"
        message = explain(
            f"{tree.root} was the root of a congestion tree, fed by {culprits}. Behind it, "
            f"{counted(len(tree.branches), 'port')} ran out of credits",
            f"That held up {hurt}. {flow_name(flow)} of '{flow.group}' waited at {worst.queue[0]} "
            f"for {about_time(worst.held_ps)} of its {about_time(stop - start)}",
            f"{remedy}, or give the flows that were held up an 'sl' on another virtual lane",
        )
        where = [tree.root, *(victim.queue[0] for victim in tree.victims)]
        yield Finding("head_of_line_blocking", "warning", where, message)


def short_windows(evidence: Evidence) -> Iterator[Finding]:
    waits = {queue: pauses.total_ps for queue, pauses in evidence.pauses.items()}
    for queue in sorted(waits, key=lambda queue: -waits[queue]):
        port, link = evidence.fabric.ports[queue[0]], evidence.far_end(queue[0]).qos.credit
        assert link
        lost = bytes_in(waits[queue], port.rate_bps)
        is_short = _needed_window(evidence, port.name) > link.window_bytes
        noticeable = lost > _NOTICEABLE * evidence.queue(queue).tx_bytes
        if is_short and noticeable and peer_kept_up(evidence, queue):
            remedy = "Raise switch.credit.buffer, or shorten the link or switch.credit.interval"
            if link.buffer_blocks >= MOST_CREDITS:
                remedy = (
                    "A lane can have no more credits: use several (switch.virtual_lanes), or "
                    "shorten the link or switch.credit.interval"
                )
            message = explain(
                f"The credits of {port.name} cover {about_size(link.window_bytes)}, but it can "
                f"send {about_size(_needed_window(evidence, port.name))} in a round trip and an "
                "update interval",
                f"{port.name} lacked credits on lane {queue[1]} for {about_time(waits[queue])}, "
                f"though {port.peer} kept up",
                remedy,
            )
            yield Finding("credits_too_few", "warning", [port.name], message)


def _needed_window(evidence: Evidence, name: str) -> int:
    port, link = evidence.fabric.ports[name], evidence.far_end(name).qos.credit
    assert link
    return bytes_in(2 * port.delay_ps + link.interval_ps, port.rate_bps) + 2 * port.largest_frame


def too_small_to_mark(evidence: Evidence) -> Iterator[Finding]:
    for queue, port, counts in evidence.queues:
        fecn = port.qos.credit and port.qos.credit.fecn
        if not fecn or counts.ecn_marks or (counts.peak_queue_bytes or 0) <= fecn.threshold_bytes:
            continue
        data = list(filter(evidence.is_data, evidence.leaving(*queue)))
        if data and all(c.bytes < c.packets * fecn.smallest_bytes for c in data):
            message = explain(
                f"The packets at {port.name} averaged under {about_size(fecn.smallest_bytes)}, "
                "the least that it marks",
                f"It passed its threshold on lane {queue[1]} and marked nothing, so no sender "
                "heard of the congestion",
                "Lower switch.fecn.packet_size",
            )
            yield Finding("never_marked", "note", [port.name], message)


def lost_updates(evidence: Evidence) -> Iterator[Finding]:
    faulty = (fault.port for fault in evidence.fabric.faults if isinstance(fault, CreditLoss))
    for name in dict.fromkeys(faulty):
        credit, far = evidence.counts(name).credit, evidence.far_end(name).name
        if credit and credit.updates_lost:
            message = explain(
                f"{name} lost {credit.updates_lost} of its {credit.updates_sent} credit updates",
                f"{far} lacked credits for {about_time(evidence.counts(far).paused_ps)}. The next "
                "update to arrive makes up for those before it",
                "Repair the link",
            )
            yield Finding("link_loss", "warning", [name], message)


def slow_hosts(evidence: Evidence) -> Iterator[Finding]:
    for queue, pauses in evidence.pauses.items():
        host = evidence.far_end(queue[0])
        held = evidence.queue((host.name, queue[1])).peak_ingress_bytes or 0
        if evidence.faces_host(queue[0]) and held and not peer_kept_up(evidence, queue):
            message = explain(
                f"{host.node} took data in more slowly than it came, and its adapter filled to "
                f"{about_size(held)}",
                f"{queue[0]} lacked credits on lane {queue[1]} for {about_time(pauses.total_ps)}",
                "Repair the host, or slow its senders with nic.congestion_control",
            )
            yield Finding("slow_receiver", "warning", [host.node, queue[0]], message)


# These replace Ethernet's rules, of which some stay. Causes come before their effects.
_RULES: Rules = {
    traffic.interruption: [],
    credit_loops: ["credit_loop"],
    slow_hosts: ["slow_receiver"],
    losses.undeliverable: [],
    losses.faulty_links: [],
    lost_updates: ["link_loss"],
    short_windows: ["credits_too_few"],
    marks.control_without_marks: [],
    spreading: ["head_of_line_blocking"],
    starvation.starved_flows: [],
    too_small_to_mark: ["never_marked"],
    marks.ignored_marks: [],
    incomplete.incomplete_flows: [],
    retransmissions.needless_retransmissions: [],
    ideal_nic.unreal_message_rates: [],
}


def _choose(fabric: Fabric, rules: Sequence[Rule]) -> Sequence[Rule]:
    return list(_RULES) if fabric.is_infiniband else rules


def _freezes(fabric: Fabric, rules: Sequence[Rule]) -> Sequence[Rule]:
    return [credit_loops] if fabric.is_infiniband else rules


HOOKS = RuleHooks(_RULES, _choose, _freezes)

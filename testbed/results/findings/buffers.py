"""Finds packets that were dropped for lack of room, and the limit that they met."""

from collections.abc import Iterator

from testbed.core.crossings import Crossing
from testbed.core.finding import Finding, Fix, explain, setting
from testbed.core.measurement import SHARED_HEADROOM, Refusals
from testbed.core.qos import BufferProfile
from testbed.core.units import about_size
from testbed.fabric.graph import Port
from testbed.results.findings.evidence import Evidence, Queue
from testbed.results.findings.fixes import lossless_everywhere
from testbed.results.findings.phrases import counted, flows_of, listed


def full_queues(evidence: Evidence) -> Iterator[Finding]:
    """Reports each queue or NIC that dropped packets because it was full."""
    full = evidence.drops("buffer")
    curable = {q[1] for q, _ in full} - {q[1] for q, _ in full if _is_limited(evidence, q)}
    for_all = lossless_everywhere(evidence.fabric, curable) if curable else ()
    for queue, drops in full:
        port, with_pfc = evidence.fabric.ports[queue[0]], for_all if queue[1] in curable else ()
        if port.node in evidence.fabric.switches:
            yield _full_queue(evidence, queue, drops, with_pfc)
            continue
        held = about_size(evidence.queue(queue).peak_ingress_bytes or 0)
        message = explain(
            f"{port.node} took packets in more slowly than they came, and its NIC was full at "
            f"{held}. Priority {queue[1]} is lossy there, so it could not pause the senders",
            f"{port.node} dropped {counted(drops, 'packet')} on priority {queue[1]}",
            f"Make that priority lossless, with {queue[1]} among the pfc.priorities of "
            f"{port.name} and {port.peer_port}, or lower the senders' 'rate'",
        )
        yield Finding("buffer_overflow", "warning", [port.name], message, fix=with_pfc)


def overcommitted(evidence: Evidence) -> Iterator[Finding]:
    """Reports a tc switch that dropped nothing, but held more than its buffer would."""
    for name, peak in evidence.measurement.peak_buffer_bytes.items():
        switch = evidence.fabric.switches[name]
        if evidence.modelled or peak <= switch.buffer:
            continue
        if not any(evidence.counts(port.name).drops.get("buffer") for port in switch.ports):
            message = explain(
                f"The queues of {name} together held {about_size(peak)}, and its buffer is "
                f"{about_size(switch.buffer)}",
                "Hardware would have dropped the excess, which this backend let through",
                "Raise switch.buffer, or lower switch.pfc.xoff",
            )
            yield Finding("buffer_overcommitted", "error", [name], message)


def _is_limited(evidence: Evidence, queue: Queue) -> bool:
    """Tells whether it has an egress limit, which drops a lossless priority too."""
    limits = evidence.fabric.ports[queue[0]].qos.queues
    return bool(limits) and limits[queue[1]] != BufferProfile()


def _full_queue(evidence: Evidence, queue: Queue, drops: int, with_pfc: Fix) -> Finding:
    name, priority = queue
    port, here = evidence.fabric.ports[name], evidence.leaving(*queue)
    losing = [crossing for crossing in here if crossing.dropped] or here
    what = f"{name} dropped {counted(drops, 'packet')} on priority {priority} ({flows_of(losing)})"
    # The headroom pool's drops are of what came in here.
    refusals = {
        k: r for k, r in (evidence.queue(queue).refusals or {}).items() if k != SHARED_HEADROOM
    }
    entries = _entries(evidence, losing if refusals else here)
    unpaused = [entry for entry in entries if priority not in entry.qos.pfc_tx]
    lossless = bool(entries) and not unpaused
    if refusals:
        limit = max(refusals, key=lambda limit: refusals[limit].packets)
        why, remedy = _limit_met(evidence, queue, entries, limit, refusals[limit])
        if others := drops - refusals[limit].packets:
            why += f" ({others} of the dropped packets met other limits)"
    elif lossless:
        why, remedy = _tc_lossless_limit(evidence, port, entries)
    else:
        why, remedy = _tc_limit(evidence, queue)
    cause = f"At {name}, {why}"
    if lossless:
        message = explain(cause, f"{what}, although it is lossless", f"To cure it, {remedy}")
        return Finding("lossless_drops", "error", [name], message)
    # A pause stops only the priority that the sender itself gave the packets.
    is_misread = any(port.qos.dscp_priorities[c.dscp] != priority for c in losing)
    fix = () if is_misread else with_pfc
    if losing and not any(map(evidence.is_data, losing)):
        what += ". They were ACKs or CNPs, not data"
        cure, fix = f"To make room for them, {remedy}", ()
    elif losing and all(c.flow is not None and evidence.flows[c.flow].delivery for c in losing):
        cure = (
            "UET is meant to run lossy, so lower switch.ecn.min and switch.ecn.max, set "
            f"'switch.trimming: true', or {remedy}"
        )
        can_trim = not (port.qos.trims or evidence.measurement.voqs)
        fix = setting({"switch.trimming": True}) if can_trim else ()
    elif all(entry.qos.flow_control == "none" for entry in unpaused):
        cause += ". Flow control is off, so nothing paused the senders"
        cure = (
            f"Set 'switch.flow_control: pfc' with {priority} among switch.pfc.priorities, or "
            f"{remedy}"
        )
    else:
        places = listed(entry.name for entry in unpaused)
        cause += f". Priority {priority} is lossy at {places}, so nothing paused the senders"
        cure = f"Make it lossless there, with {priority} among pfc.priorities, or {remedy}"
    return Finding("buffer_overflow", "warning", [name], explain(cause, what, cure), fix=fix)


def _entries(evidence: Evidence, crossings: list[Crossing]) -> list[Port]:
    return [evidence.fabric.ports[name] for name in dict.fromkeys(c.ingress for c in crossings)]


def _limit_met(
    evidence: Evidence, queue: Queue, entries: list[Port], limit: str, refusals: Refusals
) -> tuple[str, str]:
    """Returns the cause and the remedy of drops in the modelled switch."""
    port, held = evidence.fabric.ports[queue[0]], about_size(refusals.most_bytes)
    switch = evidence.fabric.switches[port.node]
    memory, whole = switch.memory, about_size(switch.buffer // switch.memory.slices)
    whole += f" (one of {memory.slices} slices)" * (memory.slices > 1)
    if limit == "wred":
        return _early_drop(port, queue[1], "WRED")
    if limit == "headroom_pool":
        return (
            f"the ports of {port.node} want {about_size(memory.headroom_wanted)} of headroom, but "
            f"only {about_size(memory.headroom)} fits in its {whole} buffer, and that ran out",
            "raise switch.buffer, shorten the list in switch.pfc.priorities, or lower "
            "switch.pfc.headroom",
        )
    groups = [group for entry in entries if (group := entry.qos.group_of(queue[1]))]
    if limit == "default_alpha" or (
        limit == "ingress_pool" and any(group.quota.is_default for group in groups)
    ):
        share = about_size(memory.lossy_share)
        return (
            f"the queue held up to {held}, its part of the {share} that lossy traffic shares in "
            f"the {whole} buffer of {port.node}",
            "raise switch.buffer",
        )
    side, _, kind = limit.partition("_")
    if side == "egress":
        holder, key, pools = "the egress queue", f"switch.queues.{queue[1]}", memory.egress_pools
        quotas = [port.qos.queues[queue[1]]]
    else:
        holder = f"the ingress group of {listed(entry.name for entry in entries)}"
        key, pools = "switch.groups", memory.ingress_pools
        quotas = [group.quota for group in groups]
    quota = next((q for q in quotas if getattr(q, kind, None) is not None), BufferProfile())
    if kind == "limit" and quota.limit is not None:
        return f"{holder} reached its limit of {about_size(quota.limit)}", f"raise limit in {key}"
    if kind == "alpha" and quota.alpha is not None:
        why = f"{holder} met its dynamic threshold (alpha {quota.alpha:g}), at {held} or less"
        return why, f"raise alpha in {key}"
    if quota.pool:
        why = f"the {side} pool '{quota.pool}' was full at {about_size(pools[quota.pool])}"
        why += f", in one of {memory.slices} slices" * (memory.slices > 1)
        return why, f"raise switch.pools.{quota.pool}.size"
    why = f"the {whole} buffer of {port.node} was full"
    if side == "ingress" and memory.shared < switch.buffer:
        why = (
            f"the {about_size(memory.shared)} of shared memory in {port.node} was full (the rest "
            f"of its {whole} is headroom or reserved)"
        )
    return why, "raise switch.buffer"


def _tc_lossless_limit(evidence: Evidence, port: Port, entries: list[Port]) -> tuple[str, str]:
    buffer = evidence.fabric.switches[port.node].buffer
    limits = [entry.qos.thresholds for entry in entries if entry.qos.thresholds]
    needed = sum(limit.xoff + limit.headroom_required for limit in limits)
    if needed <= buffer:
        why = f"pauses from {listed(entry.name for entry in entries)} did not stop the senders"
        return why, "give those senders 'obeys_pause: true' and a shorter pause_response"
    why = (
        f"its {len(entries)} ingress ports can hold {about_size(needed)} before their pauses "
        f"take effect, and the buffer is {about_size(buffer)}"
    )
    return why, "raise switch.buffer or lower switch.pfc.xoff"


def _tc_limit(evidence: Evidence, queue: Queue) -> tuple[str, str]:
    port = evidence.fabric.ports[queue[0]]
    buffer = evidence.fabric.switches[port.node].buffer
    had_room = (evidence.queue(queue).peak_queue_bytes or 0) + port.largest_frame <= buffer
    if port.qos.marking_of(queue[1]) and had_room:
        return _early_drop(port, queue[1], "RED")
    return f"the queue reached its limit of {about_size(buffer)}", "raise switch.buffer"


def _early_drop(port: Port, priority: int, marker: str) -> tuple[str, str]:
    marking = port.qos.marking_of(priority)
    assert marking
    why = f"{marker} drops what is not ECN-capable above {about_size(marking.min_bytes)}"
    return why, "leave that priority out of switch.ecn.priorities"

"""Explains why a deep queue brought no pause or no ECN mark."""

from collections.abc import Iterator

from testbed.core.crossings import Crossing
from testbed.core.finding import Finding, explain
from testbed.core.measurement import QueueCounts
from testbed.core.units import about_size
from testbed.fabric.graph import Port
from testbed.results.findings.evidence import Evidence, Queue
from testbed.results.findings.phrases import counted
from testbed.results.port_metrics import xoff_bytes

_FRAMES_IN_A_QUEUE = 3  # Fewer wait wherever two links meet.
_SET_ECT = "Have the senders set ECT in the IP header: nic.ect for RoCE, nic.tcp_ecn for TCP"


def never_paused(evidence: Evidence) -> Iterator[Finding]:
    """Notes that no switch paused although flow control is on and a queue built up."""
    switches = evidence.fabric.switches.values()
    ports = [port for switch in switches for port in switch.ports if port.qos.pfc_tx]
    if not ports or any(evidence.counts(port.name).pause_tx for port in ports):
        return
    if all(flow.delivery for flow in evidence.flows):  # UET is meant to be lossy.
        return
    for (name, priority), _, counts in _deepest(evidence)[:1]:
        entries = dict.fromkeys(_held_at(evidence, c) for c in evidence.leaving(name, priority))
        levels = [
            (queue.peak_ingress_bytes or 0, xoff, entry)
            for entry in entries
            for queue in [evidence.queue((entry, priority))]
            if (xoff := xoff_bytes(evidence.fabric.ports[entry], priority, queue))
        ]
        where, cause = [name], f"Priority {priority} is lossy at the ports that feed {name}"
        advice = f"To see pauses, add {priority} to the pfc.priorities of those ports"
        if levels:
            peak, xoff, entry = max(levels, key=lambda level: level[0] / level[1])
            where.append(entry)
            cause = (
                "XOFF counts each ingress port apart, and none reached it. Of the "
                f"{counted(len(entries), 'port')} that fed {name}, {entry} came nearest: peak "
                f"{about_size(peak)}, XOFF {about_size(xoff)}"
            )
            advice = (
                "Nothing needs to change. To see pauses, lower switch.pfc.xoff or "
                "switch.pfc.alpha, or send more"
            )
        message = explain(
            cause, f"No switch paused, though {_depth(name, priority, counts)}", advice
        )
        yield Finding("never_paused", "note", where, message)


def _held_at(evidence: Evidence, crossing: Crossing) -> str:
    """Names the ingress port that counts these packets. A scheduled fabric has only the first."""
    if evidence.measurement.voqs and (sender := evidence.sender(crossing)):
        return sender.port.peer_port
    return crossing.ingress


def never_marked(evidence: Evidence) -> Iterator[Finding]:
    """Notes that nothing was marked although ECN is on and a queue built up."""
    if any(counts.ecn_marks for counts in evidence.measurement.ports.values()):
        return
    if not any(port.qos.marking for port in evidence.fabric.ports.values()):
        return
    if evidence.measurement.voqs:  # They mark, and the egress queues do not.
        return
    for (name, priority), port, counts in _deepest(evidence)[:1]:
        marking, peak = port.qos.marking_of(priority), counts.peak_queue_bytes or 0
        not_capable = f"The packets at {name} were not ECN-capable"
        if not marking:
            cause = f"ECN is off for priority {priority} at {name}"
            advice = f"Turn it on with switch.ecn, with {priority} among its priorities"
        elif counts.refusals and "wred" in counts.refusals:
            cause, advice = f"{not_capable}, so WRED dropped them", _SET_ECT
        elif _sent_without_ect(evidence, (name, priority)):
            cause, advice = not_capable, "Set 'nic.ect: true' on their senders"
        elif peak <= marking.min_bytes + port.largest_frame:
            cause = f"Marking begins above {about_size(marking.min_bytes)} in a queue"
            advice = "To see marks, lower switch.ecn.min"
        elif peak > marking.max_bytes + 2 * port.largest_frame and not counts.paused_ps:
            cause = (
                f"{not_capable}, since the queue passed {about_size(marking.max_bytes)}, above "
                "which all that are get a mark"
            )
            advice = _SET_ECT
        else:
            cause = (
                f"The chance of a mark rises from 0 at {about_size(marking.min_bytes)} to "
                f"{marking.probability:.2%} at {about_size(marking.max_bytes)}, and no "
                "ECN-capable packet drew one"
            )
            advice = "To see marks, lower switch.ecn.max, or raise switch.ecn.probability"
        effect = f"Nothing was marked, though {_depth(name, priority, counts)}"
        message = explain(cause, effect, advice)
        yield Finding("never_marked", "note", [name], message)


def _sent_without_ect(evidence: Evidence, queue: Queue) -> bool:
    data = list(filter(evidence.is_data, evidence.leaving(*queue)))
    return bool(data) and all(
        c.roce and (nic := evidence.sender(c)) and not nic.settings.ect for c in data
    )


def _deepest(evidence: Evidence) -> list[tuple[Queue, Port, QueueCounts]]:
    queued = [
        (queue, port, counts)
        for queue, port, counts in evidence.queues
        if (counts.peak_queue_bytes or 0) > _FRAMES_IN_A_QUEUE * port.largest_frame
    ]
    return sorted(queued, key=lambda item: -(item[2].peak_queue_bytes or 0))


def _depth(name: str, priority: int, counts: QueueCounts) -> str:
    return f"{name} queued {about_size(counts.peak_queue_bytes or 0)} on priority {priority}"

"""Finds flows that did not finish, delivered nothing, or were stuck when the run ended."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from testbed.core.finding import Finding, Severity, explain
from testbed.core.flows import Flow
from testbed.core.units import about_size
from testbed.core.wire import transmission_ps
from testbed.results.findings import waits
from testbed.results.findings.balancing import suffers_from_reordering
from testbed.results.findings.dead_ends import DeadEnd, DeadEnds
from testbed.results.findings.deadlock import deadlocks
from testbed.results.findings.evidence import Evidence, grouped
from testbed.results.findings.hosts import pausing_hosts
from testbed.results.findings.jobs import blames_flows
from testbed.results.findings.phrases import about_time, counted, flow_name
from testbed.results.findings.progress import Delivery, readings_of
from testbed.results.findings.starvation import outranked
from testbed.results.hooks import freezes

# A timeout that doubles has sent a lost packet again twice by then, and both times in vain.
_TIMEOUTS_UNTIL_STUCK = 4

# What became of a flow, as a message says it. The gravest comes first.
_FAILED, _UNFINISHED = "failed", "did not finish"
_NOTHING, _STUCK = "delivered nothing", "had stopped delivering when the run ended"
_FROZEN, _UNANSWERED = "stood still in the frozen fabric", "did not get every reply"
_LOCKED_OUT = "had long been locked out of a full queue when the run ended"
_CUT_OFF = "had not finished at the deadline"
_SEVERITIES: dict[str, Severity] = {
    **dict.fromkeys((_FAILED, _UNFINISHED, _NOTHING, _STUCK), "error"),
    # What froze the fabric is an error of its own, and one code in `allow` accepts it.
    **dict.fromkeys((_FROZEN, _LOCKED_OUT, _UNANSWERED, _CUT_OFF), "warning"),
}


def incomplete_flows(evidence: Evidence) -> Iterator[Finding]:
    """Gives one finding for each group, about the gravest thing that became of its flows."""
    judge = _Judge(evidence)
    for group, flows in evidence.groups.items():
        if not blames_flows(evidence, group):
            continue
        by_fate = grouped((f for f in flows if not evidence.outcome(f).completed), judge.fate_of)
        if not (fate := next((fate for fate in _SEVERITIES if fate in by_fate), None)):
            continue
        affected = by_fate[fate]
        if fate == _FAILED and _UNFINISHED in by_fate:
            fate, affected = _UNFINISHED, affected + by_fate[_UNFINISHED]
        if (job := evidence.measurement.jobs.get(group)) and _FAILED not in by_fate:
            affected.sort(key=lambda flow: flow.index != job.busy_flows[0])
        if len(flows) > 1:
            subject = f"{len(affected)} of the {len(flows)} flows of '{group}'"
        else:
            subject = f"The flow of '{group}'"
        effect = f"{subject} {fate}. {judge.delivered(affected[0])}"
        if fate == _CUT_OFF:
            effect = f"{subject} {fate}, so their completion times are unknown"
            cause = "Flows arrive until the deadline, so the last ones cannot finish"
            advice = "Give the traffic entry a 'stop' well before the deadline"
        else:
            cause, advice = judge.cause_and_advice(affected[0])
        senders = [flow.src for flow in affected]
        yield Finding("incomplete", _SEVERITIES[fate], senders, explain(cause, effect, advice))


class _Judge:
    """Tells a flow that is stuck from one that only waits its turn, or for one timeout."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._end_ps = evidence, evidence.measurement.end_ps
        self._dead_ends = DeadEnds(evidence)

    def fate_of(self, flow: Flow) -> str | None:
        """Returns what is wrong with a flow that did not complete, if anything is."""
        outcome = self._evidence.outcome(flow)
        if flow.program:
            return None
        if outcome.failure:
            return _FAILED
        if flow.kind == "ping":
            answered = outcome.bytes_delivered or outcome.finish_ps
            return _UNANSWERED if answered or self._just_began(flow) else _NOTHING
        if (flow.size or flow.exchanges) and not flow.arrives_until_deadline:
            return _UNFINISHED
        if self._is_frozen(flow):
            return _FROZEN
        if outcome.bytes_delivered == 0 and not self._just_began(flow):
            return _NOTHING
        if outcome.bytes_delivered and self._is_stuck(flow):
            return _LOCKED_OUT if self._only_congested(flow) else _STUCK
        return _CUT_OFF if flow.size else None

    def delivered(self, flow: Flow) -> str:
        got = about_size(self._evidence.outcome(flow).bytes_delivered or 0)
        whole = f" of {about_size(flow.size)}" if flow.size else ""
        return f"{flow_name(flow)} delivered {got}{whole}"

    def cause_and_advice(self, flow: Flow) -> tuple[str, str]:
        """Says why the flow got no further, and what to change."""
        outcome, name = self._evidence.outcome(flow), flow_name(flow)
        if outcome.failure:
            why = outcome.failure if flow.synthetic else "its program failed"
            if flow.dst and (obstacle := self._obstacle(flow)):
                return f"{obstacle[0]}. Then {why}", obstacle[1]
            advice = "Cure what the other findings report on its path, or raise nic.timeout"
            if not flow.synthetic:
                advice = "See the program_failed finding"
            return f"{name} stopped, since {why}", advice
        if flow.size and flow.stop_ps and flow.stop_ps <= self._end_ps:
            advice = f"Raise 'stop' in the traffic entry '{flow.group}', or leave out 'size'"
            return f"{name} reached its stop time before it had sent everything", advice
        if obstacle := self._obstacle(flow):
            return obstacle
        if flow.kind == "ping" and not (outcome.client and outcome.client.exit_status is None):
            advice = "Read ping's output in the programs folder of the results"
            return f"Some requests of {name} went unanswered", advice
        cause = f"{name} was still under way when the run ended at {about_time(self._end_ps)}"
        return cause, "To give it more time, raise duration"

    def _obstacle(self, flow: Flow) -> tuple[str, str] | None:
        """Returns what stood in the flow's way, and the advice."""
        evidence, on_path = self._evidence, f"On the path of {flow_name(flow)},"
        if dead_end := self._dead_ends.of(flow):
            return f"{on_path} {dead_end.cause}", dead_end.fix
        paused = waits.paused_to_the_end(evidence, flow)
        if paused and self._is_frozen(flow):
            code = self._freezing[0].code
            noun = "a pause storm" if code == "pause_storm" else "a deadlock"
            return (
                f"{on_path} {noun} had kept {paused.queue[0]} paused for the last "
                f"{about_time(paused.time_ps)}",
                f"More time will not help: see {code}",
            )
        if paused and 2 * paused.time_ps > self._age_ps(flow):
            return (
                f"{on_path} {paused.queue[0]} had been paused for the last "
                f"{about_time(paused.time_ps)}",
                "Cure what pauses that port, or raise duration",
            )
        if lost := waits.lost_packets(evidence, flow):
            count, port, cause = lost
            advice = f"Cure the drops at {port}"
            if flow.size and not evidence.outcome(flow).failure:
                advice += " before you raise duration"
            return f"{on_path} {port} dropped {counted(count, 'packet')} ({cause})", advice
        if suffers_from_reordering(evidence, flow):
            return (
                f"Reordering made {flow_name(flow)} send packets again",
                "Cure that before you raise duration: see the reordering finding",
            )
        for queue in waits.queues_of(evidence, flow):
            if strict := evidence.strictly_above(queue):
                cause, advice = outranked(queue, strict[0])
                return f"{on_path} {cause}", advice
        return None

    def _is_frozen(self, flow: Flow) -> bool:
        if not self._freezing or not self._is_running(flow):
            return False
        paused = waits.paused_to_the_end(self._evidence, flow)
        return paused is not None and paused.queue in self._frozen_queues

    def _just_began(self, flow: Flow) -> bool:
        """Tells whether the flow's first packet may still have been in flight at the end."""
        evidence, age_ps = self._evidence, self._age_ps(flow)
        if age_ps <= 2 * evidence.round_trip_ps(flow):
            return True
        if self._dead_ends.of(flow):
            return False
        if 2 * age_ps > self._end_ps and not flow.arrives_until_deadline:
            return False
        return age_ps <= self._patience_ps(flow)

    def _is_stuck(self, flow: Flow) -> bool:
        if not self._is_running(flow):
            return False
        evidence = self._evidence
        dead_end = self._dead_ends.of(flow)
        if dead_end and self._has_met(flow, dead_end):
            return True
        # Few flows get past this, and the rest is dearer.
        readings = readings_of(evidence, flow)
        if readings and readings[-1][1] != evidence.outcome(flow).bytes_delivered:
            return False
        silent_ps = Delivery(evidence, flow).silent_ps
        if not silent_ps or silent_ps <= self._own_gaps_ps(flow):
            return False
        if dead_end:
            return silent_ps > 2 * evidence.round_trip_ps(flow)
        return 2 * silent_ps > self._age_ps(flow) and silent_ps > self._patience_ps(flow)

    def _only_congested(self, flow: Flow) -> bool:
        """Tells whether the flow waits only because a queue overflowed, and so may recover."""
        lost = waits.lost_packets(self._evidence, flow)
        return lost is not None and lost[2] == "buffer" and not self._dead_ends.of(flow)

    def _has_met(self, flow: Flow, dead_end: DeadEnd) -> bool:
        """Tells whether the flow surely ran into the dead end. A sprayed one may avoid it."""
        crossings = self._evidence.crossings_of(flow)
        if flow.delivery or any(crossing.sprayed for crossing in crossings):
            return False
        lasted_ps = self._end_ps - dead_end.since_ps
        return lasted_ps > self._evidence.round_trip_ps(flow) + self._own_gaps_ps(flow)

    def _patience_ps(self, flow: Flow) -> int:
        """Returns how long queues, pauses and lost packets can keep a healthy flow waiting."""
        evidence = self._evidence
        port = evidence.source(flow).port
        turns_ps = transmission_ps(self._queue_pairs[flow.src] * port.largest_frame, port.rate_bps)
        queued_ps = sum(wait.time_ps for wait in waits.queueing(evidence, flow))
        patience_ps = 2 * (evidence.round_trip_ps(flow) + turns_ps + queued_ps)
        patience_ps += waits.paused_ps(evidence, flow)
        if waits.lost_packets(evidence, flow):
            patience_ps += _TIMEOUTS_UNTIL_STUCK * (flow.timeout_ps or self._end_ps // 8)
        return patience_ps

    def _own_gaps_ps(self, flow: Flow) -> int:
        """Returns the longest that the flow's `gap`, `rate` and congestion control keep it idle."""
        nic = self._evidence.source(flow)
        control = nic.settings.congestion_control
        # A control that states no floor is given that of mlx5's DCQCN.
        floor_bps = getattr(control, "min_rate_bps", 10**6) if control else nic.port.rate_bps
        slowest_bps = max(min(floor_bps, (flow.rate_bps or floor_bps) // flow.qps), 1)
        return flow.gap_ps + 2 * transmission_ps(nic.port.largest_frame, slowest_bps)

    def _is_running(self, flow: Flow) -> bool:
        if flow.synthetic:
            return self._evidence.outcome(flow).finish_ps is None
        return flow.stop_ps is None or flow.stop_ps >= self._end_ps

    def _age_ps(self, flow: Flow) -> int:
        return self._end_ps - flow.start_ps

    @cached_property
    def _queue_pairs(self) -> Counter[str]:
        """Counts, by host, the queue pairs that were still sending at the end."""
        counts: Counter[str] = Counter()
        for flow in self._evidence.flows:
            if not self._evidence.outcome(flow).completed:
                counts[flow.src] += flow.qps
        return counts

    @cached_property
    def _freezing(self) -> list[Finding]:
        """Returns the storms and deadlocks that held traffic still up to the end."""
        found = freezes(self._evidence, deadlocks, pausing_hosts)
        return [finding for finding in found if finding.severity == "error"]

    @cached_property
    def _frozen_queues(self) -> set[tuple[str, int]]:
        ports = {name for finding in self._freezing for name in finding.where}
        pauses = self._evidence.pauses
        roots = [queue for queue, own in pauses.items() if own.lasts and queue[0] in ports]
        return set(self._evidence.paused_behind(roots, to_the_end=True))

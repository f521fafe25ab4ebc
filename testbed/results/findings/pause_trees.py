"""Traces each pause to the port that began it, and finds the flows that it held up in passing."""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

from testbed.core.cc_settings import DcqcnSettings
from testbed.core.crossings import Crossing
from testbed.core.finding import Finding, Fix, explain, setting
from testbed.core.flows import Flow
from testbed.core.wire import TTL
from testbed.fabric.graph import Fabric
from testbed.results.findings.evidence import Evidence, Queue
from testbed.results.findings.fixes import distinct_qos, lossless_everywhere
from testbed.results.findings.phrases import about_time, flow_name, flows_between, flows_of
from testbed.scenario.names import as_step

_LEAST_HARM = 0.1  # of a flow's time
_MOSTLY_PAUSED = 0.2  # of a queue's waiting, above which it passes another port's congestion on
_GUILTY = 0.1  # a flow whose own ports caused this share of a queue's pauses is no victim there
_MOST_ROOTS = 16
_SPARE_DSCPS = (34, 42, 18, 10, 26)  # one for each priority from 1 to 5, by the usual map


class Victim(NamedTuple):
    flow: Flow
    queue: Queue  # where it was held longest
    held_ps: int
    lost_ps: int  # less, if it could catch up


def victims(evidence: Evidence) -> Iterator[Finding]:
    """Reports head-of-line blocking, once for each port at which the pauses began."""
    if not evidence.pauses:
        return
    by_root = victims_by_root(evidence, Trees(evidence))
    at_roots = (c.flow for root in by_root for c in evidence.leaving(root) if evidence.is_data(c))
    guilty = {evidence.flows[index].group for index in at_roots if index is not None}
    for root in sorted(by_root, key=lambda root: -sum(v.lost_ps for v in by_root[root])):
        held = list(dict.fromkeys(victim.flow.group for victim in by_root[root]))
        fix = _to_a_spare_priority(evidence, held) if guilty.isdisjoint(held) else ()
        yield _finding(evidence, root, by_root[root], fix)


def victims_by_root(evidence: Evidence, trees: "Trees") -> dict[str, list[Victim]]:
    """Groups the flows that pauses held up by the port at their root, worst hit first."""
    by_root: dict[str, list[Victim]] = {}
    for flow in _long_held(evidence):
        if found := _as_victim(evidence, trees, flow):
            by_root.setdefault(found[0], []).append(found[1])
    return {root: sorted(hurt, key=lambda v: -v.lost_ps) for root, hurt in by_root.items()}


class Trees:
    """A pause is blamed on the egress ports that the pausing group's bytes were waiting for."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._roots: dict[Queue, dict[str, float]] = {}
        self._relays: dict[Queue, bool] = {}

    def roots(self, queue: Queue, depth: int = 0) -> dict[str, float]:
        """Returns each root's share of a queue's pauses. A deadlock's share goes to none."""
        if queue not in self._roots:
            self._roots[queue] = {}  # which is what a cycle finds
            if self._evidence.faces_host(queue[0]):
                self._roots[queue] = {queue[0]: 1.0}
            elif depth < TTL:
                self._roots[queue] = self._trace(queue, depth)
        return self._roots[queue]

    def roots_during(self, queue: Queue, start_ps: int, stop_ps: int) -> dict[str, float]:
        return self.roots(queue)

    def next_toward(self, queue: Queue, root: str | None) -> Queue | None:
        """Returns what a paused queue waited for most, toward a root or round a cycle."""
        for ahead, _ in self._evidence.waited_for(queue).most_common(_MOST_ROOTS):
            relays = self._relays_pauses(ahead)
            if ahead[0] == root or (relays and (root is None or root in self.roots(ahead))):
                return ahead
        return None

    def _trace(self, queue: Queue, depth: int) -> dict[str, float]:
        occupancy = self._evidence.waited_for(queue)
        shares: dict[str, float] = {}
        total = occupancy.total()
        for ahead, amount in occupancy.most_common(_MOST_ROOTS):
            roots = self.roots(ahead, depth + 1) if self._relays_pauses(ahead) else {ahead[0]: 1.0}
            for root, share in roots.items():
                shares[root] = shares.get(root, 0) + share * amount / total
        return dict(sorted(shares.items(), key=lambda item: -item[1])[:_MOST_ROOTS])

    def _relays_pauses(self, queue: Queue) -> bool:
        if queue not in self._evidence.pauses:
            return False
        if queue not in self._relays:
            ports, table = self._evidence.fabric.ports, self._evidence.measurement.crossings
            rows = self._evidence.rows_leaving(*queue)
            held, waited = (sum(map(c.__getitem__, rows)) for c in (table.held_ps, table.waited_ps))
            inflow = sum(ports[name].rate_bps for name in set(map(table.ingress.__getitem__, rows)))
            oversubscribed = inflow > ports[queue[0]].rate_bps
            self._relays[queue] = held > (_MOSTLY_PAUSED * waited if oversubscribed else 0)
        return self._relays[queue]


def _long_held(evidence: Evidence) -> Iterator[Flow]:
    """Yields the flows that pauses can have held for long enough, which few are."""
    table, held_ps = evidence.measurement.crossings, dict[int, float]()
    for direction, held in compress(
        zip(table.direction, table.held_ps, strict=True), table.held_ps
    ):
        index = table.flow[direction]
        held_ps[index] = held_ps.get(index, 0) + held
    at_node_ps: dict[str, int] = {}
    for (name, _), pauses in evidence.pauses.items():
        node = evidence.fabric.ports[name].node
        at_node_ps[node] = max(at_node_ps.get(node, 0), pauses.total_ps)
    for flow, (start, stop) in zip(evidence.flows, evidence.lives, strict=True):
        least = _LEAST_HARM * (stop - start)
        if held_ps.get(flow.index, 0) > least or at_node_ps.get(flow.src, 0) > least:
            yield flow


def _as_victim(evidence: Evidence, trees: Trees, flow: Flow) -> tuple[str, Victim] | None:
    crossings = list(evidence.onward(flow))
    start, stop = evidence.life(flow)
    least = _LEAST_HARM * (stop - start)
    pairs = evidence.nic_pairs(flow)
    senders = [nics[0].port for nics in pairs]
    # A stalled flow may not have got to its last port yet.
    ends = {port.name for port in senders} | {nics[1].port.peer_port for nics in pairs if nics[1:]}
    # A host has no queue to time, since its flows make their packets when it is their turn.
    waits = {(port.name, port.qos.dscp_priorities[flow.dscp]): stop - start for port in senders}
    if flow.program or flow.exchanges or flow.dst is None:
        waits.clear()  # It may have had nothing to send.
    for c in crossings:
        if c.held_ps and c.egress:
            waits[c.egress, c.priority] = waits.get((c.egress, c.priority), 0) + c.held_ps
    worst: tuple[int, Queue, str] | None = None
    for queue, wait in waits.items():
        if wait <= least or queue not in evidence.pauses:
            continue
        held = min(wait, evidence.pauses[queue].within(start, stop))
        if held > (worst[0] if worst else least):
            crossed = {c.egress for c in crossings} | ends
            roots = trees.roots_during(queue, start, stop)
            others = [root for root in roots if root not in crossed]
            innocence = sum(roots[root] for root in others)
            if innocence > 0.5 and sum(roots.values()) - innocence < _GUILTY:
                worst = held, queue, others[0]
    if worst is None:
        return None
    lost = min(worst[0], stop - start - evidence.unhindered_ps(flow))
    return (worst[2], Victim(flow, worst[1], worst[0], lost)) if lost > least else None


def _to_a_spare_priority(evidence: Evidence, groups: list[str]) -> Fix:
    """Returns the fix that gives these traffic entries a lossless priority of their own."""
    qos = next(iter(evidence.fabric.ports.values())).qos
    used = {qos.dscp_priorities[flow.dscp] for flow in evidence.flows}
    of_cnps = {qos.dscp_priorities[nic.settings.cnp_dscp] for nic in evidence.fabric.nics.values()}
    taken = {qos.classes[priority] for priority in (*used, *of_cnps, *qos.strict)}
    left = {qos.dscp_priorities[flow.dscp] for group in groups for flow in evidence.groups[group]}
    spare = [
        dscp
        for dscp in _SPARE_DSCPS
        if qos.classes[qos.dscp_priorities[dscp]] not in taken
        and _treats_alike(evidence.fabric, {qos.dscp_priorities[dscp], *left})
    ]
    # A program of the user's may choose its own DSCP.
    if not spare or any(evidence.groups[group][0].program for group in groups):
        return ()
    lossless = {qos.dscp_priorities[spare[0]], *(used & qos.pfc_tx)}
    with_pfc = lossless_everywhere(evidence.fabric, lossless)
    return with_pfc and with_pfc + setting({f"traffic.{as_step(g)}.dscp": spare[0] for g in groups})


def _treats_alike(fabric: Fabric, priorities: set[int]) -> bool:
    """Tells whether each port gives these priorities the same egress limit, marking and shaping."""
    for qos in distinct_qos(fabric):
        treatments = {
            (qos.queues and qos.queues[p], qos.marking_of(p), qos.class_shapes_bps[qos.classes[p]])
            for p in priorities
        }
        if len(treatments) > 1:
            return False
    return True


def _how_to_slow(evidence: Evidence, root: str, culprits: list[Crossing]) -> str:
    senders = [nic for c in culprits if c.roce and (nic := evidence.sender(c))]
    controls = [sender.settings.congestion_control for sender in senders]
    if not controls or not all(controls):
        return "Set switch.ecn and nic.congestion_control so that the senders slow down"
    if isinstance(controls[0], DcqcnSettings) and not evidence.counts(root).ecn_marks:
        return "The senders' DCQCN got no marks there: set switch.ecn to mark well below XOFF"
    return "The senders' congestion control was too late: make it act sooner, raise switch.pfc.xoff"


def _finding(evidence: Evidence, root: str, hurt: list[Victim], fix: Fix) -> Finding:
    port, worst = evidence.fabric.ports[root], hurt[0]
    culprits = sorted(evidence.leaving(root), key=lambda crossing: -crossing.bytes)
    culprits = [crossing for crossing in culprits if evidence.is_data(crossing)] or culprits
    flow, (start, stop) = worst.flow, evidence.life(worst.flow)
    cause = f"{root} was congested by {flows_of(culprits)}, and pauses spread back from there"
    move = "give the flows that were held up the 'dscp' of another priority"
    remedy = f"{_how_to_slow(evidence, root, culprits)}, or {move}"
    if evidence.faces_host(root) and evidence.counts(root).paused_ps:
        cause = (
            f"{port.peer} paused {root}, where {flows_of(culprits)} backed up, and pauses spread "
            "back from there"
        )
        remedy = f"Repair {port.peer}, or {move}"
    if evidence.far_end(worst.queue[0]).qos.flow_control == "pause":
        remedy = (
            "Global pause stops every priority, so use PFC ('switch.flow_control: pfc'), and "
            f"{move}"
        )
    got = ""
    if delivered := evidence.outcome(flow).bytes_delivered:
        real, ideal = (delivered * 8000 / ps for ps in (stop - start, evidence.unhindered_ps(flow)))
        got = f", and got {real:.3g} Gb/s"
        if 2 * worst.held_ps > (stop - start) * (1 - real / ideal):  # Else sharing cost it more.
            got += f" where it would get about {ideal:.3g} Gb/s alone"
    names = flows_between([victim.flow for victim in hurt], which=f" not bound for {root}")
    effect = (
        f"The pauses held up {names}. {flow_name(flow)} of '{flow.group}' was paused at "
        f"{worst.queue[0]} for {about_time(worst.held_ps)} of its {about_time(stop - start)}{got}"
    )
    message = explain(cause, effect, remedy)
    where = [root, *(victim.queue[0] for victim in hurt)]
    return Finding("head_of_line_blocking", "warning", where, message, fix=fix)

"""Where InfiniBand's ports lacked credits: each tree, from its root to its victims."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from testbed.model.faults import CreditLoss
from testbed.model.infiniband import BLOCK, MOST_CREDITS, blocks_of
from testbed.model.units import about_size
from testbed.model.wire import TTL, bytes_in
from testbed.results.findings.evidence import Evidence, Queue
from testbed.results.findings.finding import Finding, about_time, counted, listed
from testbed.results.findings.pause_trees import Trees, Victim, victims_by_root

_ERAS = 64
_RELAYED = 0.2  # of a port's stalls: an output ahead that stalled for longer is no root
_LEAST_SHARE = 0.02  # of a port's stalls, for a root to count
_NOTICEABLE = 0.1  # of the time that a port sent


@dataclass(frozen=True)
class Tree:
    root: str
    stalled_ps: int  # summed over the branches
    branches: list[str]  # the ports that lacked credits because of it, the longest first
    contributors: list[int]  # flows, the largest first
    victims: list[Victim]


class _CreditTrees(Trees):
    """Roots move in the course of a run, so each era of it is traced apart."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._era_ps = evidence.measurement.end_ps // _ERAS + 1
        self._traced: dict[tuple[Queue, int], dict[str, float]] = {}
        self._occupancies: dict[Queue, dict[int, dict[Queue, float]]] = {}

    def roots_during(self, queue: Queue, start_ps: int, stop_ps: int) -> dict[str, float]:
        pauses, shares = self._evidence.pauses[queue], defaultdict[str, float](float)
        total = pauses.within(start_ps, stop_ps)
        for era, start, stop in self._eras(start_ps, stop_ps):
            if stalled := pauses.within(start, stop):
                for root, share in self._roots_in(queue, era, 0).items():
                    shares[root] += share * stalled / total
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    def _eras(self, start_ps: int, stop_ps: int) -> Iterator[tuple[int, int, int]]:
        for era in range(start_ps // self._era_ps, stop_ps // self._era_ps + 1):
            yield era, max(era * self._era_ps, start_ps), min((era + 1) * self._era_ps, stop_ps)

    def _stalled_ps(self, queue: Queue, era: int) -> int:
        pauses = self._evidence.pauses.get(queue)
        return pauses.within(era * self._era_ps, (era + 1) * self._era_ps) if pauses else 0

    def _roots_in(self, queue: Queue, era: int, depth: int) -> dict[str, float]:
        if self._evidence.faces_host(queue[0]) or _peer_kept_up(self._evidence, queue):
            return {queue[0]: 1.0}
        if (queue, era) not in self._traced and depth < TTL:
            self._traced[queue, era] = {}  # which is what a cycle finds
            held, shares = self._occupancy(queue).get(era, {}), defaultdict[str, float](float)
            total, least = sum(held.values()), _RELAYED * self._stalled_ps(queue, era)
            for ahead, amount in held.items():
                relays = self._stalled_ps(ahead, era) > least
                roots = self._roots_in(ahead, era, depth + 1) if relays else {ahead[0]: 1.0}
                for root, share in roots.items():
                    shares[root] += share * amount / total
            self._traced[queue, era] = {r: s for r, s in shares.items() if s > _LEAST_SHARE}
        return self._traced.get((queue, era), {})

    def _occupancy(self, queue: Queue) -> dict[int, dict[Queue, float]]:
        """By era, what its peer held for each output. A flow's is spread over its life."""
        if queue not in self._occupancies:
            eras = self._occupancies[queue] = defaultdict(lambda: defaultdict(float))
            for c in self._evidence.behind(queue):
                if c.waited_ps and c.egress and c.flow is not None:
                    born, died = self._evidence.life(self._evidence.flows[c.flow])
                    mean = c.waited_ps * c.bytes / c.packets / (died + 1 - born)
                    for era, start, stop in self._eras(born, died):
                        eras[era][c.egress, c.priority] += mean * (stop + 1 - start)
        return self._occupancies[queue]


def _peer_kept_up(evidence: Evidence, queue: Queue) -> bool:
    """Its peer never held much, so its credits were on the wire or awaited an update."""
    entry = evidence.far_end(queue[0])
    assert entry.qos.credit
    held = evidence.queue((entry.name, queue[1])).peak_ingress_bytes or 0
    one_packet = blocks_of(entry.largest_frame) * BLOCK
    return (
        2 * (held - one_packet) < entry.qos.credit.buffer_bytes - one_packet or held <= one_packet
    )


def _needed_window(evidence: Evidence, name: str) -> int:
    port, link = evidence.fabric.ports[name], evidence.far_end(name).qos.credit
    assert link
    return bytes_in(2 * port.delay_ps + link.interval_ps, port.rate_bps) + 2 * port.largest_frame


def grow_trees(evidence: Evidence) -> list[Tree]:
    """The largest first."""
    trees, stalls = _CreditTrees(evidence), dict[str, Counter[str]]()
    for queue, pauses in evidence.pauses.items():
        for root, share in trees.roots_during(queue, 0, evidence.measurement.end_ps).items():
            if stalled_ps := int(share * pauses.total_ps):
                stalls.setdefault(root, Counter())[queue[0]] += stalled_ps
    victims = victims_by_root(evidence, trees) if stalls else {}
    grown = [
        Tree(
            root,
            ports.total(),
            [name for name, _ in ports.most_common()],
            _flows_through(evidence, root),
            victims.get(root, []),
        )
        for root, ports in stalls.items()
    ]
    return sorted(grown, key=lambda tree: -tree.stalled_ps)


def _flows_through(evidence: Evidence, name: str) -> list[int]:
    crossings = evidence.leaving(name) or evidence.entering(evidence.far_end(name).name)
    data = sorted(filter(evidence.is_data, crossings), key=lambda crossing: -crossing.bytes)
    return list(dict.fromkeys(c.flow for c in data if c.flow is not None))


def spreading(evidence: Evidence) -> Iterator[Finding]:
    for tree in grow_trees(evidence):
        if not tree.victims:
            continue
        worst, flow = tree.victims[0], tree.victims[0].flow
        start, stop = evidence.life(flow)
        culprits = listed(
            f"{evidence.flows[n].src} to {evidence.flows[n].dst}" for n in tree.contributors
        )
        hurt = listed(f"{victim.flow.src} to {victim.flow.dst}" for victim in tree.victims)
        remedy = "Slow those senders with ibcc or rrcc, or give the victims"
        senders = (evidence.fabric.hosts[evidence.flows[n].src] for n in tree.contributors)
        if all(sender.nic.congestion_control for sender in senders):
            remedy = "Make the congestion control act sooner, or give the victims"
        message = (
            f"{tree.root} was the root of a congestion tree, fed by {culprits}. "
            f"{counted(len(tree.branches), 'port')} ran out of credits, which held up "
            f"{counted(len(tree.victims), 'flow')} not bound for it ({hurt}): {flow.src} to "
            f"{flow.dst} of '{flow.group}' waited at {worst.queue[0]} for "
            f"{about_time(worst.held_ps)} of its {about_time(stop - start)}. {remedy} a service "
            "level on another virtual lane."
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
        if is_short and noticeable and _peer_kept_up(evidence, queue):
            remedy = "Raise switch.credit.buffer, or shorten the link or switch.credit.interval"
            if link.buffer_blocks >= MOST_CREDITS:
                remedy = "A lane can have no more: use several, or shorten the link or the interval"
            message = (
                f"{port.name} lacked credits on lane {queue[1]} for {about_time(waits[queue])}, "
                f"though {port.peer} kept up. A round trip and an update interval take "
                f"{about_size(_needed_window(evidence, port.name))}, and its credits cover "
                f"{about_size(link.window_bytes)}. {remedy}."
            )
            yield Finding("credits_too_few", "warning", [port.name], message)


def too_small_to_mark(evidence: Evidence) -> Iterator[Finding]:
    for queue, port, counts in evidence.queues:
        fecn = port.qos.credit and port.qos.credit.fecn
        if not fecn or counts.ecn_marks or (counts.peak_queue_bytes or 0) <= fecn.threshold_bytes:
            continue
        data = list(filter(evidence.is_data, evidence.leaving(*queue)))
        if data and all(c.bytes < c.packets * fecn.smallest_bytes for c in data):
            message = (
                f"{port.name} passed its threshold on lane {queue[1]} and marked nothing, so no "
                f"sender heard of it. Its packets averaged under {about_size(fecn.smallest_bytes)}"
                ", the least that it marks: lower switch.fecn.packet_size."
            )
            yield Finding("never_marked", "note", [port.name], message)


def lost_updates(evidence: Evidence) -> Iterator[Finding]:
    faulty = (fault.port for fault in evidence.fabric.faults if isinstance(fault, CreditLoss))
    for name in dict.fromkeys(faulty):
        credit, far = evidence.counts(name).credit, evidence.far_end(name).name
        if credit and credit.updates_lost:
            message = (
                f"{name} lost {credit.updates_lost} of its {credit.updates_sent} credit updates, "
                f"and {far} lacked credits for {about_time(evidence.counts(far).paused_ps)}. The "
                "next update to arrive makes up for those before it. Mend the link."
            )
            yield Finding("link_loss", "warning", [name], message)


def slow_hosts(evidence: Evidence) -> Iterator[Finding]:
    for queue, pauses in evidence.pauses.items():
        host = evidence.far_end(queue[0])
        held = evidence.queue((host.name, queue[1])).peak_ingress_bytes or 0
        if evidence.faces_host(queue[0]) and held and not _peer_kept_up(evidence, queue):
            message = (
                f"{host.node} took data in more slowly than it came: its adapter filled to "
                f"{about_size(held)}, and {queue[0]} lacked credits on lane {queue[1]} for "
                f"{about_time(pauses.total_ps)}. Mend the host, or have congestion control "
                "slow its senders."
            )
            yield Finding("slow_receiver", "warning", [host.node, queue[0]], message)

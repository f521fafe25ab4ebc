"""Finds flows that got next to nothing for long, while their rivals at a bottleneck did well."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from testbed.core.finding import Finding, explain
from testbed.core.flows import Flow
from testbed.core.units import MICROSECOND
from testbed.core.wire import bytes_in
from testbed.fabric.graph import Port
from testbed.results.findings import waits
from testbed.results.findings.evidence import Evidence, Queue, grouped
from testbed.results.findings.phrases import about_time, flow_name, flows_between
from testbed.results.findings.progress import Delivery

_STARVED = 0.25  # of what its rivals got on average, and of what its path could give it
_BUSY = 0.5  # of a link's rate, in payload that was delivered
_SLICES, _FEWEST_SLICES = 32, 4  # of the run, and in a row for a flow to count as starved
_SHORTEST_PS = 500 * MICROSECOND
_FEWEST_PACKETS = 32  # that it missed
_FRAMES_IN_A_QUEUE = 3
_MOST_FLOWS = 20_000  # that are looked into, counted once at each port


class _Member(NamedTuple):
    """A flow at one port."""

    flow: Flow
    priority: int
    queue_pairs: int  # those of its own that take this path


class _Starved(NamedTuple):
    flow: Flow
    queue: Queue
    start_ps: int
    stop_ps: int
    own_gbps: float  # for each queue pair
    rivals_gbps: float


def starved_flows(evidence: Evidence) -> Iterator[Finding]:
    """Reports the flows that starved, with the port at which they did."""
    if evidence.measurement.end_ps < _SHORTEST_PS:
        return
    search = _Search(evidence)
    by_flow: dict[int, _Starved] = {}
    budget = _MOST_FLOWS
    for port in _contended_ports(evidence):
        members = search.members(port)
        for starved in search.starved_at(port, members):
            by_flow.setdefault(starved.flow.index, starved)
        if (budget := budget - len(members)) < 0:
            break
    longest_first = sorted(by_flow.values(), key=lambda one: one.start_ps - one.stop_ps)
    for hurt in grouped(longest_first, lambda one: one.queue[0]).values():
        yield _finding(evidence, hurt)


def _contended_ports(evidence: Evidence) -> list[Port]:
    """Returns the ports with a queue, the busiest first, and then NICs with a strict priority."""
    queued = evidence.busiest_first(
        port
        for port in evidence.fabric.ports.values()
        if evidence.peak_frames(port) > _FRAMES_IN_A_QUEUE
        or (evidence.measurement.voqs and port.peer in evidence.fabric.hosts)
    )
    nics = (nic.port for nic in evidence.fabric.nics.values() if nic.port.qos.strict)
    return queued + [
        port
        for port in nics
        if any(
            evidence.strictly_above((port.name, p)) for p in evidence.counts(port.name).priorities
        )
    ]


class _Search:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        end_ps = evidence.measurement.end_ps
        self._edges = [end_ps * n // _SLICES for n in range(_SLICES + 1)]
        self._slice_ps = end_ps / _SLICES
        self._gains: dict[int, dict[int, float]] = {}
        self._members: dict[str, list[_Member]] = {}
        self._shares: dict[str, list[float]] = {}

    def members(self, port: Port) -> list[_Member]:
        """Returns the flows with measured deliveries whose data all takes this port."""
        if port.name not in self._members:
            evidence = self._evidence
            at_edge = port.node in evidence.fabric.hosts or evidence.faces_host(port.name)
            table, rows = evidence.rows_sent_by(port)
            connections = {
                (index, table.priority[row], table.connection[direction])
                for row in rows
                if (index := table.flow[direction := table.direction[row]]) >= 0
                and table.src[direction] == evidence.flows[index].src
                and (at_edge or not table.sprayed[direction])
                and evidence.outcome(evidence.flows[index]).bytes_delivered is not None
            }
            counts = Counter((index, priority) for index, priority, _ in connections)
            for flow in self._silent_by_host.get(port.node, ()):
                senders = (evidence.fabric.nics_of(flow, n)[0] for n in range(flow.qps))
                if here := sum(nic.port is port for nic in senders):
                    counts[flow.index, port.qos.dscp_priorities[flow.dscp]] = here
            self._members[port.name] = [
                _Member(evidence.flows[index], priority, min(count, evidence.flows[index].qps))
                for (index, priority), count in sorted(counts.items())
            ]
        return self._members[port.name]

    def starved_at(self, port: Port, members: list[_Member]) -> Iterator[_Starved]:
        if len(members) < 2:
            return
        suspects = [member for member in members if self._may_starve(member.flow, port)]
        if not suspects:
            return
        # By priority and slice: the payload delivered, and the queue pairs that were running.
        payload = {member.priority: [0] * _SLICES for member in members}
        running = {priority: [0] * _SLICES for priority in payload}
        for flow, priority, queue_pairs in members:
            for number, gain in self._gains_of(flow).items():
                payload[priority][number] += int(gain * queue_pairs)
            for number in self._whole_slices(flow):
                running[priority][number] += queue_pairs
        least = _BUSY * bytes_in(int(self._slice_ps), port.rate_bps)
        busy = {n for n, size in enumerate(_totals(payload, payload)) if size > least}
        counts = self._evidence.counts(port.name)
        if counts.drops and counts.tx_bytes > least * _SLICES:
            busy = set(range(_SLICES))  # Packets that are sent again fill it, and deliver little.
        rivalry = {}
        for priority in payload:
            # Weights give other priorities more by design. Only a strict one is a rival.
            rivals = {priority, *self._evidence.strictly_above((port.name, priority))}
            rivalry[priority] = _totals(running, rivals), _totals(payload, rivals)
        for flow, priority, queue_pairs in suspects if busy else ():
            all_running, all_payload = rivalry[priority]
            gains, usual = self._gains_of(flow), {}
            for number in busy.intersection(self._whole_slices(flow)):
                others = all_running[number] - queue_pairs
                theirs = all_payload[number] - gains[number] * queue_pairs
                if others and gains[number] < _STARVED * theirs / others:
                    usual[number] = theirs / others
            if found := self._longest_stretch(flow, (port.name, priority), usual):
                yield found

    def _longest_stretch(
        self, flow: Flow, queue: Queue, usual: dict[int, float]
    ) -> _Starved | None:
        if len(usual) < _FEWEST_SLICES:
            return None
        gains, entitled = self._gains_of(flow), self._entitled(flow)
        owed = {number: min(usual[number], entitled[number]) for number in usual}
        runs = groupby(range(_SLICES), lambda n: n in owed and gains[n] < _STARVED * owed[n])
        slices = max((list(run) for starved, run in runs if starved), key=len, default=[])
        if len(slices) < _FEWEST_SLICES:
            return None
        start_ps, stop_ps = self._edges[slices[0]], self._edges[slices[-1] + 1]
        too_few = sum(owed[number] for number in slices) < _FEWEST_PACKETS * flow.payload
        if too_few or stop_ps - start_ps < self._ordinary_wait_ps(flow):
            return None
        own, rivals = (sum(table[n] for n in slices) for table in (gains, usual))
        gbps = 8000 / (stop_ps - start_ps)
        return _Starved(flow, queue, start_ps, stop_ps, own * gbps, rivals * gbps)

    def _may_starve(self, flow: Flow, port: Port) -> bool:
        """Tells whether the flow always had data to send, was owed enough, and met no fault."""
        start_ps, stop_ps = self._evidence.life(flow)
        if stop_ps - start_ps < max(_SHORTEST_PS, _FEWEST_SLICES * self._slice_ps):
            return False
        slices = self._whole_slices(flow)
        owed = sum(self._equal_shares(port)[slices.start : slices.stop])
        if owed < _FEWEST_PACKETS * flow.payload:
            return False
        if flow.gap_ps or flow.step or flow.in_job or flow.exchanges or flow.dst is None:
            return False
        if not flow.synthetic and flow.index not in self._evidence.measurement.series.flows:
            return False
        faulty = self._faulty_ports
        return not faulty or not any(q[0] in faulty for q in waits.queues_of(self._evidence, flow))

    def _ordinary_wait_ps(self, flow: Flow) -> int:
        """Returns how long its turn in the queues, or the timeout for a lost tail, can take."""
        evidence = self._evidence
        wait_ps = 2 * sum(wait.time_ps for wait in waits.queueing(evidence, flow))
        if flow.size and waits.lost_packets(evidence, flow):
            wait_ps += 3 * flow.timeout_ps // 2
        return max(wait_ps, _SHORTEST_PS)

    def _entitled(self, flow: Flow) -> list[float]:
        """Returns the least that one queue pair gets in each slice, if links are shared equally."""
        evidence = self._evidence
        ports = [nics[0].port for nics in evidence.nic_pairs(flow)]
        ports += (evidence.fabric.ports[c.egress] for c in evidence.onward(flow) if c.egress)
        shares = [self._equal_shares(port) for port in ports]
        if flow.rate_bps:
            shares.append([bytes_in(int(self._slice_ps), flow.rate_bps) / flow.qps] * _SLICES)
        return list(map(min, zip(*shares, strict=True)))

    def _equal_shares(self, port: Port) -> list[float]:
        """Divides the bytes that a port can send in each slice among the queue pairs that ran."""
        if port.name not in self._shares:
            joined = [0] * (_SLICES + 1)  # less those that left
            for flow, _, queue_pairs in self.members(port):
                slices = self._slices(flow)
                joined[slices.start] += queue_pairs
                joined[slices.stop] -= queue_pairs
            size = bytes_in(int(self._slice_ps), port.rate_bps)
            self._shares[port.name] = [size / (n or 1) for n in accumulate(joined[:-1])]
        return self._shares[port.name]

    def _gains_of(self, flow: Flow) -> dict[int, float]:
        """Returns, for each slice in which the flow ran, the payload of one of its queue pairs."""
        if flow.index not in self._gains:
            delivery, slices = Delivery(self._evidence, flow), self._slices(flow)
            totals = delivery.totals_at(self._edges[slices.start : slices.stop + 1])
            gains = [(after - before) / flow.qps for before, after in pairwise(totals)]
            self._gains[flow.index] = dict(enumerate(gains, slices.start))
        return self._gains[flow.index]

    def _slices(self, flow: Flow) -> range:
        """Returns the slices in which the flow ran, however briefly."""
        start_ps, stop_ps = self._evidence.life(flow)
        first = min(int(start_ps / self._slice_ps), _SLICES - 1)
        return range(first, min(int(stop_ps / self._slice_ps) + 1, _SLICES))

    def _whole_slices(self, flow: Flow) -> range:
        """Returns the slices through which the flow ran from end to end."""
        start_ps, stop_ps = self._evidence.life(flow)
        return range(bisect_left(self._edges, start_ps), bisect_right(self._edges, stop_ps) - 1)

    @cached_property
    def _faulty_ports(self) -> set[str]:
        names = {fault.port for fault in self._evidence.fabric.faults}
        return names | {self._evidence.far_end(name).name for name in names}

    @cached_property
    def _silent_by_host(self) -> dict[str, list[Flow]]:
        """Groups the flows that never got a packet out of their NIC."""
        flows, seen = self._evidence.flows, set(self._evidence.measurement.crossings.flow)
        return grouped((f for f in flows if f.index not in seen and f.synthetic), lambda f: f.src)


def _totals(by_priority: dict[int, list[int]], priorities: Iterable[int]) -> list[int]:
    """Adds up the figures of these priorities, slice by slice."""
    rows = (by_priority[priority] for priority in priorities if priority in by_priority)
    return list(map(sum, zip(*rows, strict=True)))


def _finding(evidence: Evidence, hurt: list[_Starved]) -> Finding:
    flow, queue, start_ps, stop_ps, own_gbps, rivals_gbps = hurt[0]
    each = " for each queue pair" if flow.qps > 1 else ""
    others = ""
    if hurt[1:]:
        others = (
            " That port also starved "
            f"{flows_between([one.flow for one in hurt[1:]], 'other flow')}."
        )
    cause, fix = _cause_and_fix(evidence, flow, queue)
    effect = (
        f"{flow_name(flow)} of '{flow.group}' was starved at {queue[0]} from "
        f"{about_time(start_ps)} to {about_time(stop_ps)}: it got {own_gbps:.3g} Gb/s{each}, "
        f"while the other flows there averaged {rivals_gbps:.3g} Gb/s.{others}"
    )
    message = explain(cause, effect, fix)
    return Finding("starved_flow", "warning", [queue[0], *(one.flow.src for one in hurt)], message)


def outranked(queue: Queue, strict: int) -> tuple[str, str]:
    """Returns the cause and the advice for a queue that waits behind a strict priority."""
    return (
        f"{queue[0]} serves priority {strict} strictly before priority {queue[1]}",
        f"Take {strict} out of scheduler.strict and give both a share in scheduler.weights, or "
        f"limit the 'rate' of the traffic on priority {strict}",
    )


def _cause_and_fix(evidence: Evidence, flow: Flow, queue: Queue) -> tuple[str, str]:
    name = flow_name(flow)
    if strict := evidence.strictly_above(queue):
        return outranked(queue, strict[0])
    if any(crossing.dropped for crossing in evidence.onward(flow)):
        fix = (
            f"Make priority {queue[1]} lossless in switch.pfc.priorities, or keep the queue short "
            "with switch.ecn and 'nic.congestion_control: dcqcn'"
        )
        if flow.delivery:
            fix = "Lower switch.ecn.min and switch.ecn.max, or set 'switch.trimming: true'"
        return (
            f"The packets of {name} met a full queue, and it waited out timeouts while the other "
            "flows sent",
            fix,
        )
    pause = waits.longest_pause(evidence, flow)
    start_ps, stop_ps = evidence.life(flow)
    paused = (
        pause and 2 * evidence.pauses[pause.queue].within(start_ps, stop_ps) > stop_ps - start_ps
    )
    control = evidence.source(flow).settings.congestion_control
    if flow.delivery or (control and not paused):
        other = f", or use {control.fairer}" if control and control.fairer else ""
        return (
            f"Congestion control held {name} at a low rate, and let the other flows keep theirs",
            f"Tune nic.congestion_control to raise a low rate faster{other}",
        )
    return (
        f"Flow control shares a link among ports and not among flows, and {name} came in at one "
        "port with other flows",
        "Slow each sender with nic.congestion_control, so that the fabric need not stop whole "
        "links",
    )

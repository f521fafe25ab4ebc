"""Holds a run's fabric, flows and measurement, with the look-ups that metrics and rules share."""

from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from itertools import accumulate, chain, pairwise, repeat
from operator import attrgetter, sub
from typing import Any, TypeVar

from testbed.core.crossings import Crossing, CrossingTable
from testbed.core.faults import LinkDown
from testbed.core.flows import Flow
from testbed.core.measurement import FlowOutcome, Measurement, PortCounts, QueueCounts, Reordering
from testbed.core.pause import PRIORITIES
from testbed.core.wire import FRAME_OVERHEAD, ROCE_HEADERS, transmission_ps
from testbed.extensions.infiniband import model as infiniband
from testbed.fabric.graph import Fabric, Nic, Port
from testbed.training.plan import JobPlan

Queue = tuple[str, int]  # a port and a priority

_Item = TypeVar("_Item")
_MOST_CROSSINGS_KEPT = 1 << 15


def grouped(items: Iterable[_Item], key: Callable[[_Item], Any]) -> dict[Any, list[_Item]]:
    """Groups items by a key, and keeps their order."""
    groups: dict[Any, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _rows_by(column: Iterable[_Item]) -> "dict[_Item, array[int]]":
    rows: dict[_Item, array[int]] = defaultdict(partial(array, "I"))
    for row, value in enumerate(column):
        rows[value].append(row)
    return rows


class Pauses:
    """When a queue's peer had it paused. A long run has millions, so they are kept in arrays."""

    def __init__(self, edges_ps: Sequence[int], end_ps: int) -> None:
        self.lasts = len(edges_ps) % 2 == 1  # until the end of the run
        edges = array("q", edges_ps)
        if edges and max(edges) > end_ps:
            edges = array("q", [min(edge, end_ps) for edge in edges])
        edges.append(end_ps)
        self._starts, stops = edges[:-1:2], edges[1::2]
        self._totals = array("q", accumulate(map(sub, stops, self._starts), initial=0))
        self.total_ps = self._totals[-1]

    @property
    def lengths(self) -> list[int]:
        return [after - before for before, after in pairwise(self._totals)]

    @cached_property
    def longest_ps(self) -> int:
        return max(self.lengths)

    @property
    def last_ps(self) -> int:
        return self._totals[-1] - self._totals[-2]

    @property
    def count(self) -> int:
        return len(self._starts)

    @property
    def extent(self) -> tuple[int, int]:
        """Returns the start of the first pause and the end of the last."""
        return self._starts[0], self._starts[-1] + self.last_ps

    def stretched(self, sending_ps: int) -> int:
        """Returns how long that much sending takes between these pauses, on average."""
        first, last = self.extent
        slowed_ps = sending_ps * (last - first) // max(last - first - self.total_ps, 1)
        return min(slowed_ps, sending_ps + self.total_ps)

    @property
    def spans(self) -> list[tuple[int, int]]:
        return [(at, at + length) for at, length in zip(self._starts, self.lengths, strict=True)]

    def within(self, start_ps: int, stop_ps: int) -> int:
        return self.until(stop_ps) - self.until(start_ps)

    def until(self, time_ps: int) -> int:
        begun = bisect_right(self._starts, time_ps)
        if not begun:
            return 0
        return min(self._totals[begun], self._totals[begun - 1] + time_ps - self._starts[begun - 1])


def _hop_ps(port: Port) -> int:
    return port.transit_ps + transmission_ps(port.largest_frame, port.rate_bps)


@dataclass(frozen=True)
class Evidence:
    fabric: Fabric
    flows: list[Flow]
    measurement: Measurement
    jobs: dict[str, JobPlan] = field(default_factory=dict)  # by traffic entry

    def outcome(self, flow: Flow) -> FlowOutcome:
        return self.outcomes[flow.index]

    @cached_property
    def outcomes(self) -> list[FlowOutcome]:
        return [self.measurement.flows.get(flow.index) or FlowOutcome() for flow in self.flows]

    def counts(self, port: str) -> PortCounts:
        return self.measurement.ports.get(port) or PortCounts()

    def source(self, flow: Flow) -> Nic:
        """Returns the NIC on which the flow's first queue pair started to send."""
        return self.fabric.nics[flow.nics[0][0] if flow.nics else flow.src]

    def requester(self, flow: Flow) -> Nic:
        """Returns the NIC that posts the flow's messages: for a READ, the data's receiver."""
        return self.fabric.nics_of(flow)[-1] if flow.verb == "read" else self.source(flow)

    def follows_nic_model(self, flow: Flow) -> bool:
        """Whether the model's latency and message rate apply, as they do not to live programs."""
        is_simulated = flow.uses_rxe and self.measurement.backend == "sim"
        return is_simulated or flow.kind in ("roce", "ib")

    def sender(self, crossing: Crossing) -> Nic | None:
        return self.fabric.nics.get(crossing.src_nic or crossing.src or "")

    def receiver(self, crossing: Crossing) -> Nic | None:
        return self.fabric.nics.get(crossing.dst_nic or crossing.dst or "")

    def nic_pairs(self, flow: Flow) -> list[tuple[Nic, ...]]:
        """Lists the pairs of NICs that the flow was given, and those that it failed over to."""
        pairs = list(flow.nic_pairs)
        for c in self.crossings_of(flow) if flow.nics else ():
            if c.src == flow.src and c.src_nic and c.dst_nic:
                pairs.append((c.src_nic, c.dst_nic))
        return [tuple([self.fabric.nics[name] for name in pair]) for pair in dict.fromkeys(pairs)]

    @cached_property
    def groups(self) -> dict[str, list[Flow]]:
        return grouped(self.flows, attrgetter("group"))

    @cached_property
    def groups_of_programs(self) -> dict[str, list[Flow]]:
        return {name: flows for name, flows in self.groups.items() if not flows[0].synthetic}

    def crossings_of(self, flow: Flow) -> list[Crossing]:
        rows = map(self.measurement.crossings.rows_of, self.directions_of(flow))
        return self.crossings_at(chain.from_iterable(rows))

    def crossings_at(self, rows: Iterable[int]) -> list[Crossing]:
        """Returns these rows of the measurement's table."""
        return list(map(self._crossing, rows))

    def directions_of(self, flow: Flow) -> Sequence[int]:
        order, firsts = self._directions_by_flow
        return order[firsts[flow.index] : firsts[flow.index + 1]]

    @cached_property
    def flows_by_host_port(self) -> dict[str, list[Flow]]:
        """Groups the flows that started by each port at which they were sent or received."""
        flows: dict[str, list[Flow]] = {}
        for flow in self.flows:
            if flow.start_ps < self.measurement.end_ps:
                for name in {nic.port.name for pair in self.nic_pairs(flow) for nic in pair}:
                    flows.setdefault(name, []).append(flow)
        return flows

    def reorderings_of(self, flow: Flow) -> list[Reordering]:
        """Returns how a flow's data was reordered. Programs between two hosts share one count."""
        return self._reorderings.get((flow.index if flow.synthetic else -1, flow.src, flow.dst), [])

    @cached_property
    def reorderings_by_host(self) -> dict[str | None, list[Reordering]]:
        """Groups the reorderings by receiver, without the ACKs of synthetic traffic."""
        seen = self.measurement.reorderings
        of_data = (one for one in seen if one.flow < 0 or one.src == self.flows[one.flow].src)
        return grouped(of_data, attrgetter("dst"))

    @property
    def modelled(self) -> bool:
        return self.measurement.backend != "kernel"

    def queue(self, queue: Queue) -> QueueCounts:
        return self.counts(queue[0]).priorities.get(queue[1]) or QueueCounts()

    def peak_frames(self, port: Port) -> float:
        """Returns the deepest that a port's queues got, in its largest frames."""
        peak = self.counts(port.name).peak_queue_bytes
        return peak / port.largest_frame if peak else 0

    def busiest_first(self, ports: Iterable[Port]) -> list[Port]:
        return sorted(ports, key=lambda port: -self.counts(port.name).tx_bytes / port.rate_bps)

    def far_end(self, port: str) -> Port:
        return self.fabric.opposite(self.fabric.ports[port])

    def faces_host(self, port: str) -> bool:
        return self.fabric.ports[port].peer in self.fabric.hosts

    def drops(self, cause: str) -> list[tuple[Queue, int]]:
        """Lists the queues with drops of this cause, and their counts, worst first."""
        found = [(q, n) for q, _, counts in self.dropping_queues if (n := counts.drops.get(cause))]
        return sorted(found, key=lambda item: -item[1])

    def port_drops(self, cause: str) -> dict[str, int]:
        """Counts each port's drops of this cause, worst first."""
        found = [(name, n) for name, drops in self._port_drops.items() if (n := drops.get(cause))]
        return dict(sorted(found, key=lambda item: -item[1]))

    @cached_property
    def _port_drops(self) -> dict[str, dict[str, int]]:
        return {name: own.drops for name, own in self.measurement.ports.items() if own.drops}

    @cached_property
    def dropping_queues(self) -> list[tuple[Queue, Port, QueueCounts]]:
        return [queue for queue in self.queues if queue[2].drops]

    @cached_property
    def queues(self) -> list[tuple[Queue, Port, QueueCounts]]:
        return [
            ((name, priority), port, counts)
            for name, port in self.fabric.ports.items()
            for priority, counts in self.counts(name).priorities.items()
        ]

    @cached_property
    def pauses(self) -> dict[Queue, Pauses]:
        """Maps each queue that was ever paused to its pauses."""
        end = self.measurement.end_ps
        return {q: Pauses(c.pause_edges_ps, end) for q, _, c in self.queues if c.pause_edges_ps}

    @cached_property
    def failed_ports(self) -> set[str]:
        """Names both ends of each link that was ever down."""
        ports = {fault.port for fault in self.fabric.faults if isinstance(fault, LinkDown)}
        return ports | {self.far_end(name).name for name in ports}

    def leaving(self, port: str, priority: int | None = None) -> list[Crossing]:
        return self.crossings_at(self.rows_leaving(port, priority))

    def rows_leaving(self, port: str, priority: int | None = None) -> Sequence[int]:
        rows, priorities = self._by_egress.get(port, ()), self.measurement.crossings.priority
        return rows if priority is None else [row for row in rows if priorities[row] == priority]

    def entering(self, port: str) -> list[Crossing]:
        return self.crossings_at(self._by_ingress.get(port, ()))

    def rows_sent_by(self, port: Port) -> tuple[CrossingTable, Sequence[int]]:
        """Returns what a port sent, be it a switch's or a host's, as some rows of a table."""
        if port.node in self.fabric.switches:
            return self.measurement.crossings, self._by_egress.get(port.name, ())
        if port.peer in self.fabric.switches:
            return self.measurement.crossings, self._by_ingress.get(port.peer_port, ())
        stand_ins = self._back_to_back.get(port.name, ())
        return CrossingTable.of(stand_ins), range(len(stand_ins))

    @cached_property
    def _back_to_back(self) -> dict[str, list[Crossing]]:
        """Stands in for the crossings of links that have no switch to record them, by sender."""
        made: dict[str, list[Crossing]] = {}
        for flow in self.flows:
            delivered = self.outcome(flow).bytes_delivered or 0
            for number in range(flow.qps if flow.dst and delivered else 0):
                nics = self.fabric.nics_of(flow, number)
                if (port := nics[0].port).peer == flow.dst and port.name not in self.failed_ports:
                    ends = flow.src, flow.dst, port.peer_port, None
                    priority = port.qos.dscp_priorities[flow.dscp]
                    crossing = Crossing(*ends, priority, flow.dscp, False, True, number, flow.index)
                    crossing.packets, crossing.bytes = 1, delivered // flow.qps
                    crossing.src_nic, crossing.dst_nic = nics[0].name, nics[1].name
                    made.setdefault(port.name, []).append(crossing)
        return made

    def behind(self, queue: Queue) -> list[Crossing]:
        """Returns the traffic taken in by the ingress group that pauses this queue."""
        return self.crossings_at(self.rows_behind(queue))

    def rows_behind(self, queue: Queue) -> list[int]:
        entry, table = self.far_end(queue[0]), self.measurement.crossings
        rows = self._by_ingress.get(entry.name, ())
        if entry.qos.credit:  # A switch may change a packet's lane.
            lanes = self.fabric.ports[queue[0]].qos.dscp_priorities
            return [row for row in rows if lanes[table.dscp[table.direction[row]]] == queue[1]]
        if group := entry.qos.group_of(queue[1]):
            return [row for row in rows if table.priority[row] in group.priorities]
        return []

    def waited_for(self, queue: Queue) -> Counter[Queue]:
        """Weighs the queues in which the traffic behind a paused queue waited, in byte-times."""
        if queue not in self._waits:
            table, waits = self.measurement.crossings, dict[Queue, int]()
            for row in self.rows_behind(queue):
                if (waited_ps := table.waited_ps[row]) and (egress := table.egress[row]):
                    ahead = egress, table.priority[row]
                    amount = int(waited_ps) * table.bytes[row] // table.packets[row]
                    waits[ahead] = waits.get(ahead, 0) + amount
            self._waits[queue] = Counter(waits)
        return self._waits[queue]

    @cached_property
    def _waits(self) -> dict[Queue, Counter[Queue]]:
        return {}

    def paused_behind(self, roots: Iterable[Queue], to_the_end: bool = False) -> list[Queue]:
        """Returns the roots, and then the queues to which their pauses spread back."""
        reached = dict.fromkeys(roots)
        frontier = list(reached)
        for queue in frontier:
            for feeder in self._held_feeders(queue):
                if feeder not in reached and (self.pauses[feeder].lasts or not to_the_end):
                    reached[feeder] = None
                    frontier.append(feeder)
        return frontier

    def _held_feeders(self, queue: Queue) -> Iterator[Queue]:
        """Yields the paused queues upstream whose packets waited out a pause in this one."""
        for crossing in self.leaving(*queue):
            if not crossing.held_ps:
                continue
            sender = self.far_end(crossing.ingress)
            if self.measurement.voqs and (nic := self.sender(crossing)):
                sender = nic.port  # Cells wait at the first switch.
            lane = sender.qos.dscp_priorities[crossing.dscp]
            stopped = (lane if sender.qos.credit else crossing.priority,)
            for priority in PRIORITIES if sender.qos.flow_control == "pause" else stopped:
                if (sender.name, priority) in self.pauses:
                    yield sender.name, priority

    def strictly_above(self, queue: Queue) -> list[int]:
        """Returns the priorities with traffic that the port always serves before this queue."""
        strict = self.fabric.ports[queue[0]].qos.strict
        busy = (p for p, counts in self.counts(queue[0]).priorities.items() if counts.tx_bytes)
        above = [p for p in busy if p in strict and (queue[1] not in strict or p > queue[1])]
        sent = sum(self.queue((queue[0], priority)).tx_bytes for priority in above)
        # A strict priority that carries only CNPs holds nothing up.
        return above if 10 * sent > self.counts(queue[0]).tx_bytes else []

    @cached_property
    def pausing_groups(self) -> Counter[str]:
        """Counts, by switch, the ingress groups that took data in and paused their senders."""
        pausing = (port for _, port, counts in self.queues if counts.pause_tx and counts.rx_bytes)
        return Counter(port.node for port in pausing)

    @cached_property
    def bytes_in_voqs(self) -> int:
        """Returns the most that a scheduled fabric can have held for one egress port."""
        return sum(voqs.peak_bytes for voqs in self.measurement.voqs.values())

    def round_trip_ps(self, flow: Flow) -> int:
        """Returns the round trip of a full packet on the flow's longest path, when that is idle."""
        return max(map(self._round_trip_ps, self.nic_pairs(flow)))

    def _round_trip_ps(self, nics: tuple[Nic, ...]) -> int:
        edges = nics[0].port.peer, nics[-1].port.peer
        if edges not in self._trunk_times:
            trunks = self.fabric.hops(nics[0].name, nics[1].name)[1:-1] if nics[1:] else []
            self._trunk_times[edges] = sum(max(map(_hop_ps, step)) for step in trunks)
        return 2 * (self._trunk_times[edges] + sum(_hop_ps(nic.port) for nic in nics))

    @cached_property
    def _trunk_times(self) -> dict[tuple[str, str], int]:
        return {}

    def is_data(self, crossing: Crossing) -> bool:
        """Tells data from ACKs, CNPs and READ requests. A user's program may send both ways."""
        if (known := self._is_data_by_sender(crossing.flow, crossing.src)) is not None:
            return known
        sender = self.sender(crossing)
        notifies = sender and sender.settings.congestion_control and crossing.roce
        return not (sender and notifies and crossing.dscp == sender.settings.cnp_dscp)

    def row_is_data(self, table: CrossingTable, row: int) -> bool:
        """Does as `is_data`, but seldom needs to make the crossing."""
        direction = table.direction[row]
        known = self._is_data_by_sender(table.flow[direction], table.src[direction])
        return self.is_data(table.crossing(row)) if known is None else known

    def _is_data_by_sender(self, index: int | None, src: str | None) -> bool | None:
        """Returns None unless the flow is known, and the sender settles it."""
        if index is None or index < 0:
            return None
        flow = self.flows[index]
        if src == flow.src:
            return True
        return None if flow.program or flow.exchanges else False

    def onward(self, flow: Flow) -> Iterator[Crossing]:
        table = self.measurement.crossings
        own = (table.rows_of(d) for d in self.directions_of(flow) if table.src[d] == flow.src)
        return map(self._crossing, chain.from_iterable(own))

    def life(self, flow: Flow) -> tuple[int, int]:
        return self.lives[flow.index]

    @cached_property
    def lives(self) -> list[tuple[int, int]]:
        """Lists when each flow began and ended."""
        lives, end_ps = [], self.measurement.end_ps
        for flow, outcome in zip(self.flows, self.outcomes, strict=True):
            start = flow.start_ps if outcome.start_ps is None else outcome.start_ps
            stop = outcome.finish_ps or end_ps
            lives.append((start, stop if stop > start else start))
        return lives

    def unhindered_ps(self, flow: Flow) -> int:
        """Estimates how long what the flow delivered would have taken on an idle path."""
        ports, size = self.fabric.ports, self.outcome(flow).bytes_delivered or 0
        path = [self.source(flow).port]
        path += {c.ingress: ports[c.egress] for c in self.onward(flow) if c.egress}.values()
        side_by_side = min(len(set(names)) for names in zip(*flow.nic_pairs, strict=True))
        rate = side_by_side * min(port.rate_bps for port in path)
        each = infiniband.HEADERS if path[0].qos.credit else ROCE_HEADERS + FRAME_OVERHEAD
        headers = size * each // flow.payload if flow.payload else 0
        sending = transmission_ps(size + headers, min(rate, flow.rate_bps or rate))
        gaps = size // flow.message // flow.qps * flow.gap_ps if flow.message else 0
        if flow.message and self.follows_nic_model(flow):
            interval_ps = self.requester(flow).settings.model.message_interval_ps
            sending = max(sending, size // flow.message // flow.qps * interval_ps)
        return sending + gaps + 2 * sum(port.transit_ps for port in path) // flow.qps

    @cached_property
    def _crossing(self) -> Callable[[int], Crossing]:
        return lru_cache(_MOST_CROSSINGS_KEPT)(self.measurement.crossings.crossing)

    @cached_property
    def _directions_by_flow(self) -> tuple[Sequence[int], Sequence[int]]:
        """Returns the table's directions in order of flow, and where each flow's begin."""
        flows = self.measurement.crossings.flow
        counts = Counter(flows)
        firsts = accumulate(map(counts.get, range(-1, len(self.flows)), repeat(0)))
        return array("I", sorted(range(len(flows)), key=flows.__getitem__)), array("I", firsts)

    @cached_property
    def _by_egress(self) -> Mapping[str | None, Sequence[int]]:
        return _rows_by(self.measurement.crossings.egress)

    @cached_property
    def _by_ingress(self) -> Mapping[str, Sequence[int]]:
        return _rows_by(self.measurement.crossings.ingress)

    @cached_property
    def _reorderings(self) -> dict[tuple[int, str | None, str | None], list[Reordering]]:
        return grouped(self.measurement.reorderings, attrgetter("flow", "src", "dst"))

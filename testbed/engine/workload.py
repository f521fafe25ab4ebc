"""Sets synthetic flows up as connections between NICs, and says how they went."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from testbed.core.flows import Flow
from testbed.core.measurement import NIC_COUNTERS, FlowOutcome
from testbed.core.opcodes import FIRST_SYNTHETIC_QP
from testbed.core.series import MOST_FLOWS, MOST_GROUPS, Curve
from testbed.engine.connection_table import ConnectionTable
from testbed.engine.nic import Nic
from testbed.engine.packet import FlowKey, PacketPool, Receiver
from testbed.engine.parts import extension_parts
from testbed.engine.transport.base import Transport, TransportContext
from testbed.engine.transport.collective_steps import chain
from testbed.engine.transport.connection import Connection
from testbed.engine.transport.roce import Roce
from testbed.fabric import graph
from testbed.fabric.graph import Fabric
from testbed.fabric.nic_choice import standbys

_TRANSPORTS: dict[str, type[Transport]] = {"roce": Roce, **extension_parts().transports}
# Python gives memory back by the megabyte, and only if nothing new has been put there meanwhile.
_KEYS_FREED_AT_ONCE = 16384


def first_queue_pairs(flows: Sequence[Flow]) -> "array[int]":
    """Returns each flow's first number, by index. A connection has two: its receiver's first."""
    numbers = array("i", [0]) * (max((flow.index for flow in flows), default=0) + 1)
    first = FIRST_SYNTHETIC_QP
    for flow in flows:
        numbers[flow.index] = first
        first += 2 * flow.qps
    return numbers


class BondedQueuePair(NamedTuple):
    """A queue pair that may fail over, since a NIC of its has standbys."""

    flow: Flow
    nics: tuple[graph.Nic, graph.Nic]  # on which it started
    connection: Connection
    flow_keys: list[FlowKey]


class Workload:
    def __init__(
        self, fabric: Fabric, flows: Sequence[Flow], addresses: Mapping[str, int], seed: int
    ) -> None:
        """`addresses` is by NIC."""
        self.packets = packets = PacketPool()
        self.nics = {
            name: Nic(plan, addresses[name], packets, seed) for name, plan in fabric.nics.items()
        }
        context = TransportContext(fabric, self.nics, seed, self._ended)
        self.controls, self.flow_keys = context.controls, context.flow_keys
        self.on_finished: Callable[[], None] = lambda: None
        self.on_opened: Callable[[int], object] = lambda _: None  # with its place in `bonded`
        self.bonded: list[BondedQueuePair] = []
        self._fabric, self._flows = fabric, flows
        groups = dict.fromkeys(map(attrgetter("group"), flows))
        self._tallies = {group: context.tallies[group] for group in groups}
        self.transports = {kind: make(context) for kind, make in _TRANSPORTS.items()}
        self._numbers, self._opened_ps = first_queue_pairs(flows), dict[int, int]()
        self.connections = ConnectionTable(len(self._numbers))
        timed = [flow for flow in flows if not flow.in_job]
        # A NIC serves its queue pairs as they were made, whatever the order of the entries.
        for flow in sorted(timed, key=attrgetter("group")):
            self._connect_all(flow)
        context.forget_draws()
        chain(timed, self.connections_of)
        self._running = sum(flow.qps for flow in timed)
        self.group_curves: dict[str, Curve] = {group: [] for group in self._tallies}
        self.flow_curves: dict[int, Curve] = {f.index: [] for f in flows if f.index < MOST_FLOWS}

    def hold(self) -> Callable[[], None]:
        """Keeps the run going until the function that it returns is called."""
        self._running += 1
        return self._ended

    def open(self, flow: Flow) -> list[Connection]:
        """Connects a job's flow during the run. The job must take over each one's `on_end`."""
        first, self._opened_ps[flow.index] = len(self.bonded), flow.start_ps
        self._connect_all(flow)
        self.on_opened(first)
        return self.connections_of(flow)

    def connections_of(self, flow: Flow) -> list[Connection]:
        """Lists a flow's connections. A job's flow has none until it is opened."""
        return self.connections.of(flow.index)

    def finished(self) -> bool:
        return not self._running

    def bytes_delivered(self) -> int:
        return sum(tally.bytes for tally in self._tallies.values())

    def sample(self, now: int, all_groups: bool) -> None:
        """Adds a point to each curve that series.csv will show, or also to the other groups'."""
        for group, curve in islice(self.group_curves.items(), None if all_groups else MOST_GROUPS):
            curve.append((now, self._tallies[group].bytes))
        totals = self.connections.delivered([*self.flow_curves])
        for curve, delivered in zip(self.flow_curves.values(), totals, strict=True):
            curve.append((now, delivered))

    def outcomes(self) -> dict[int, FlowOutcome]:
        return {flow.index: self._outcome(flow) for flow in self._flows}

    def take_apart(self, outcomes: dict[int, FlowOutcome]) -> Iterator[FlowKey]:
        """Fills in the outcomes, and yields the flow keys for the last time.

        It frees each flow's objects as it goes, so that what is read from them takes their room.
        """
        # By index. A dict would come on top of the run's peak memory, and add 2% to it.
        unread: list[Flow | None] = [None] * len(self._numbers)
        for one in self._flows:
            unread[one.index] = one
        nobody = Receiver()
        while batch := self.flow_keys[:_KEYS_FREED_AT_ONCE]:
            del self.flow_keys[:_KEYS_FREED_AT_ONCE]
            for key in batch:
                # A real program's key may name a later flow, or none.
                if 0 <= key.flow < len(unread) and (flow := unread[key.flow]):
                    outcomes[flow.index], unread[flow.index] = self._outcome(flow), None
                    self.connections.remove(flow.index)
            yield from batch
            for key in batch:
                key.receiver, key.encode = nobody, None  # which would hold it in a cycle
        outcomes |= {flow.index: self._outcome(flow) for flow in unread if flow}

    def counters(self) -> dict[str, dict[str, int]]:
        """Adds up, by host, the counters of the NICs that had anything to do."""
        hosts: dict[str, dict[str, int]] = {}
        for nic in (nic for nic in self.nics.values() if nic.queues):
            totals = hosts.setdefault(nic.plan.host, dict.fromkeys(NIC_COUNTERS, 0))
            for counter in NIC_COUNTERS:
                totals[counter] += getattr(nic.counters, counter)
        return hosts

    def _outcome(self, flow: Flow) -> FlowOutcome:
        if not (connections := self.connections_of(flow)):
            return FlowOutcome(bytes_delivered=0, retransmitted_packets=0)
        outcome = self.transports[flow.kind].outcome(flow, connections)
        outcome.start_ps = self._opened_ps.get(flow.index, outcome.start_ps)
        return outcome

    def _connect_all(self, flow: Flow) -> None:
        transport, connections = self.transports[flow.kind], []
        for number in range(flow.qps):
            first_key = len(self.flow_keys)
            connection = transport.connect(flow, number, self._numbers[flow.index] + 2 * number)
            connections.append(connection)
            if flow.nics:
                self._note_standbys(flow, number, connection, self.flow_keys[first_key:])
        self.connections.add(flow.index, connections)

    def _note_standbys(
        self, flow: Flow, number: int, connection: Connection, flow_keys: list[FlowKey]
    ) -> None:
        source, sink = self._fabric.nics_of(flow, number)
        if source.bond or sink.bond or (flow.posted and standbys(self._fabric, source, True)[1:]):
            self.bonded.append(BondedQueuePair(flow, (source, sink), connection, flow_keys))

    def _ended(self) -> None:
        self._running -= 1
        if not self._running:
            self.on_finished()

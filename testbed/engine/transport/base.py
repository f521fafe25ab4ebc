"""What every kind of synthetic traffic is set up with, and what it gives back."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping

from testbed.core.flows import Flow
from testbed.core.measurement import FlowOutcome
from testbed.core.units import NEVER
from testbed.core.wire import ECT
from testbed.engine.cc.controls import Controls
from testbed.engine.nic import Nic
from testbed.engine.packet import FlowKey
from testbed.engine.transport.connection import (
    Connection,
    ConnectionSettings,
    DeliveredBytes,
    settings_key,
)
from testbed.fabric.graph import Fabric
from testbed.fabric.round_trip import RoundTrips


class TransportContext:
    """What the transports of one run share."""

    def __init__(
        self, fabric: Fabric, nics: Mapping[str, Nic], seed: int, on_end: Callable[[], None]
    ) -> None:
        """`on_end` is called for each connection, when it has finished or failed."""
        self.fabric, self.nics, self.seed, self._on_end = fabric, nics, seed, on_end
        self.round_trips = RoundTrips(fabric)
        self.controls = Controls(self.round_trips)
        self.flow_keys: list[FlowKey] = []
        self.tallies: dict[str, DeliveredBytes] = defaultdict(DeliveredBytes)  # by group
        self._drawn: dict[tuple[str, str, int], dict[str | None, int]] = defaultdict(dict)
        self._settings: dict[object, ConnectionSettings] = {}

    def ends(self, flow: Flow, number: int) -> tuple[Nic, Nic]:
        """Returns the NICs that send and receive the data of one of a flow's queue pairs."""
        names = flow.nics[number] if flow.nics else (flow.src, flow.dst or flow.src)
        return self.nics[names[0]], self.nics[names[-1]]

    def draw(self, flow: Flow, number: int) -> tuple[int, int]:
        """Returns a connection's first PSN and UDP source port, which other flows do not alter."""
        drawn = self._drawn[flow.group, flow.src, number]
        drawn[flow.dst] = count = drawn.get(flow.dst, 0) + 1
        text = f"{self.seed} {flow.group} {flow.src} {flow.dst} {number} {count}"
        digest = hashlib.blake2b(text.encode(), digest_size=5).digest()
        bits = int.from_bytes(digest) >> 2
        return bits >> 14, 0xC000 | bits & 0x3FFF

    def forget_draws(self) -> None:
        """Frees the record of the draws. No group that has drawn may draw again."""
        self._drawn.clear()

    def add_flow_key(
        self, flow: Flow, ends: tuple[Nic, Nic], ports: tuple[int, int], dscp: int, dest_qp: int
    ) -> FlowKey:
        """Registers one direction of a connection. `ends` and UDP `ports` have the sender first."""
        sender, target = ends
        flow_key = FlowKey(sender.address, target.address, ports[0], dscp, dest_qp)
        flow_key.route(sender.plan, target.plan, ports[1])
        flow_key.flow, flow_key.ecn = flow.index, ECT if sender.plan.settings.ect else 0
        self.flow_keys.append(flow_key)
        return flow_key

    def connection(
        self, flow: Flow, number: int, data: FlowKey, answers: FlowKey, first_psn: int
    ) -> Connection:
        """Makes a connection, which shares its settings with any earlier one that is alike."""
        source, sink = self.ends(flow, number)
        sender, receiver = source.plan.settings, sink.plan.settings
        key = settings_key(flow), id(sender), id(receiver)
        if flow.posted or (settings := self._settings.get(key)) is None:
            settings = ConnectionSettings(flow, sender, receiver, self.tallies[flow.group])
            self._settings[key] = settings
        return Connection(flow, number, data, answers, first_psn, settings, self._on_end)


class Transport:
    """One kind of synthetic traffic, for one run."""

    def __init__(self, context: TransportContext) -> None:
        self.context = context

    def connect(self, flow: Flow, number: int, queue_pair: int) -> Connection:
        """Sets up one of a flow's `qps`, with `queue_pair` as receiver and the next as sender."""
        raise NotImplementedError

    def receiver_moved(self, connection: Connection, sink: Nic) -> None:
        """Is told when a failover has changed the bond member that the data arrives on."""

    def outcome(self, flow: Flow, connections: list[Connection]) -> FlowOutcome:
        finish_ps, completed, delivered, resent, failure = 0, True, 0, 0, None
        for connection in connections:
            finish_ps = max(finish_ps, connection.finished_at)
            completed &= connection.completed
            delivered += connection.bytes_delivered
            resent += connection.retransmitted
            if connection.failed:
                failure = "its retries ran out (nic.retries timeouts in a row)"
        end_ps = None if finish_ps == NEVER else finish_ps
        return FlowOutcome(flow.start_ps, end_ps, completed, delivered, resent, failure)

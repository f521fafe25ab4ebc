"""Sets synthetic flows up as connections between NICs, and says how they went."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence

from testbed.engine.cc.controls import Controls
from testbed.engine.nic import Nic
from testbed.engine.packet import Conversation, PacketPool, Receiver
from testbed.engine.transport.connection import Connection, Tally
from testbed.engine.transport.notifier import Notifier
from testbed.engine.transport.read import Reader, ReadResponder
from testbed.engine.transport.requester import Requester
from testbed.engine.transport.responder import Responder
from testbed.engine.transport.selective import SelectiveRequester, SelectiveResponder
from testbed.fabric.graph import Fabric
from testbed.model.flows import Flow
from testbed.model.measurement import NIC_COUNTERS, FlowOutcome
from testbed.model.opcodes import FIRST_SYNTHETIC_QP
from testbed.model.series import MOST_FLOWS, Curve
from testbed.model.units import NEVER
from testbed.model.wire import ROCE_PORT


def queue_pairs(flows: Iterable[Flow]) -> dict[int, range]:
    """By flow, two numbers for each connection: that of the data's receiver, then its sender's."""
    numbers, first = {}, FIRST_SYNTHETIC_QP
    for flow in flows:
        numbers[flow.index] = range(first, first + 2 * flow.qps)
        first += 2 * flow.qps
    return numbers


class Workload:
    def __init__(
        self, fabric: Fabric, flows: Sequence[Flow], addresses: Mapping[str, int], seed: int
    ) -> None:
        packets = PacketPool()
        self.nics = {
            name: Nic(host, addresses[name], packets) for name, host in fabric.hosts.items()
        }
        self.controls = Controls()
        self.conversations: list[Conversation] = []
        self.on_finished: Callable[[], None] = lambda: None
        self._flows, self._seed = flows, seed
        self._tallies = {flow.group: Tally() for flow in flows}
        numbers = queue_pairs(flows)
        self._connections = {
            flow.index: [
                self._connect(flow, n, qp) for n, qp in enumerate(numbers[flow.index][::2])
            ]
            for flow in flows
        }
        self._running = sum(flow.qps for flow in flows)
        self.group_curves: dict[str, Curve] = {group: [] for group in self._tallies}
        self.flow_curves: dict[int, Curve] = {f.index: [] for f in flows if f.index < MOST_FLOWS}

    def finished(self) -> bool:
        return not self._running

    def bytes_delivered(self) -> int:
        return sum(tally.bytes for tally in self._tallies.values())

    def sample(self, now: int) -> None:
        """Adds a point to each curve."""
        for group, curve in self.group_curves.items():
            curve.append((now, self._tallies[group].bytes))
        for index, curve in self.flow_curves.items():
            curve.append((now, sum(c.bytes_delivered for c in self._connections[index])))

    def outcomes(self) -> dict[int, FlowOutcome]:
        return {flow.index: _outcome(flow, self._connections[flow.index]) for flow in self._flows}

    def counters(self) -> dict[str, dict[str, int]]:
        """Of the NICs that had anything to do."""
        return {
            name: {counter: getattr(nic.counters, counter) for counter in NIC_COUNTERS}
            for name, nic in self.nics.items()
            if nic.queues
        }

    def _ended(self) -> None:
        self._running -= 1
        if not self._running:
            self.on_finished()

    def _connect(self, flow: Flow, number: int, queue_pair: int) -> Connection:
        source, sink = self.nics[flow.src], self.nics[flow.hosts[1]]
        draw = hashlib.blake2b(
            f"{self._seed} {flow.group} {flow.index} {number}".encode(), digest_size=5
        )
        first_psn, port = divmod(int.from_bytes(draw.digest()) >> 2, 1 << 14)

        def converse(sender: Nic, target: Nic, dscp: int, dest_qp: int) -> Conversation:
            conversation = Conversation(
                sender.address, target.address, 0xC000 | port, dscp, dest_qp
            )
            conversation.route(sender.host.index, target.host.index, ROCE_PORT)
            conversation.flow = flow.index
            self.conversations.append(conversation)
            return conversation

        data = converse(source, sink, flow.dscp, queue_pair)
        answers = converse(sink, source, flow.dscp, queue_pair + 1)
        cnps = None
        if sink.host.nic.cnp_interval_ps is not None:
            cnps = converse(sink, source, sink.host.nic.cnp_dscp, queue_pair + 1)
        connection = Connection(flow, number, data, answers, first_psn, self._tallies[flow.group])
        answers.receiver, data.receiver = self._ends(flow, connection, Notifier(sink, cnps))
        if cnps:
            cnps.receiver = answers.receiver
        return connection

    def _ends(
        self, flow: Flow, connection: Connection, notifier: Notifier
    ) -> tuple[Receiver, Receiver]:
        """The data's sender and its receiver."""
        source, sink = self.nics[flow.src], self.nics[flow.hosts[1]]
        control = self.controls.make(source.host, flow.start_ps)
        selective = source.host.nic.selective
        if flow.verb == "read":
            reader = Reader(sink, connection, notifier, self._ended)
            reader.wake()
            return ReadResponder(source, connection, control, selective), reader
        sender = (SelectiveRequester if selective else Requester)(
            source, connection, control, self._ended
        )
        sender.wake()
        return sender, (SelectiveResponder if selective else Responder)(sink, connection, notifier)


def _outcome(flow: Flow, connections: list[Connection]) -> FlowOutcome:
    finish_ps = max(connection.finished_at for connection in connections)
    failed = any(connection.failed for connection in connections)
    return FlowOutcome(
        start_ps=flow.start_ps,
        finish_ps=None if finish_ps == NEVER else finish_ps,
        completed=all(connection.completed for connection in connections),
        bytes_delivered=sum(connection.bytes_delivered for connection in connections),
        retransmitted_packets=sum(connection.retransmitted for connection in connections),
        failure="its retries ran out (nic.retries timeouts in a row)" if failed else None,
    )

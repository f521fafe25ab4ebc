"""Moves the queue pairs of bonds to other members when routes change."""

from dataclasses import dataclass, field

from testbed.engine.endpoint import Endpoint
from testbed.engine.network import Network
from testbed.engine.packet import FlowKey
from testbed.engine.workload import BondedQueuePair, Workload
from testbed.fabric import graph
from testbed.fabric.nic_choice import NicPair, failed_over
from testbed.fabric.routing import Reachability


@dataclass
class Failover:
    """Moves a queue pair off its own members only while they have no path, and then back."""

    network: Network
    workload: Workload
    _moved: dict[int, NicPair] = field(default_factory=dict)  # by place in `workload.bonded`
    _reachability: Reachability | None = None  # since the last change of routes

    def update(self, reachability: Reachability) -> None:
        self._reachability = reachability
        earlier = self.place(0)
        # Packets under way keep to the members that they were sent to.
        for flow_key, copy in earlier.items():
            copy.trimmed = flow_key.trimmed and earlier[flow_key.trimmed]
        for packet in self.network.packets_under_way() if earlier else ():
            packet.flow_key = earlier.get(packet.flow_key, packet.flow_key)
        self.workload.flow_keys += earlier.values()

    def place(self, first: int) -> dict[FlowKey, FlowKey]:
        """Looks at the queue pairs from `first` on. Returns each moved flow key's old self."""
        earlier: dict[FlowKey, FlowKey] = {}
        if self._reachability is None:
            return earlier
        for number, queue_pair in enumerate(self.workload.bonded[first:], first):
            flow, home = queue_pair.flow, queue_pair.nics
            key = f"{self.network.seed} {flow.src} {flow.dst} {queue_pair.connection.psn(0)}"
            nics = failed_over(self.network.fabric, home, self._reachability, key, flow.posted)
            if nics != self._moved.get(number, home):
                self._moved[number] = nics
                earlier |= {old: _copy_of(old) for old in queue_pair.flow_keys}
                self._move(queue_pair, nics)
        return earlier

    def _move(self, queue_pair: BondedQueuePair, nics: NicPair) -> None:
        data, answers = queue_pair.connection.data, queue_pair.connection.answers
        for flow_key in queue_pair.flow_keys:
            sender, target = nics if flow_key.src == data.src else nics[::-1]
            flow_key.source, flow_key.target = sender.index, target.index
            flow_key.onward, flow_key.ahead, flow_key.routes_version = None, None, 0
            flow_key.moved_to = self.network.nics[sender.name]
        self._move_endpoint(answers.receiver, nics[0], data.dscp)
        self._move_endpoint(data.receiver, nics[1], answers.dscp)
        transport = self.workload.transports[queue_pair.flow.kind]
        transport.receiver_moved(queue_pair.connection, self.workload.nics[nics[1].name])
        for nic in nics:
            self.network.nics[nic.name].attend()

    def _move_endpoint(self, end: object, nic: graph.Nic, dscp: int) -> None:
        """An end that only posts replies stays, since its old port passes those on."""
        if isinstance(end, Endpoint):
            end.move_to(self.workload.nics[nic.name].queue_for(dscp))


def _copy_of(old: FlowKey) -> FlowKey:
    """Makes a flow key that keeps the old members, and the record of the path between them."""
    copy = FlowKey(old.src, old.dst, old.source_port, old.dscp, old.dest_qp)
    copy.source, copy.target = old.source, old.target
    copy.onward, copy.ahead = old.onward, old.ahead  # The routes have changed, so not the version.
    copy.flow, copy.entropy, copy.receiver = old.flow, old.entropy, old.receiver
    copy.roce, copy.sprayed, copy.encode = old.roce, old.sprayed, old.encode
    return copy

"""Works out, once for each conversation, how its packets cross a switch."""

import socket
from collections.abc import Mapping

from testbed.linux.agent.conversations import (
    Conversation,
    Conversations,
    Key,
    RoceConversation,
    TcpConversation,
)
from testbed.linux.agent.egress import Egress, Passage
from testbed.linux.agent.gate import Gate
from testbed.linux.agent.ingress import Occupancy
from testbed.linux.lab import Lab
from testbed.linux.netlink import Netlink
from testbed.model.measurement import Crossing, QueueCounts
from testbed.model.opcodes import FIRST_SYNTHETIC_QP
from testbed.model.wire import ROCE_PORT

_TCP, _UDP = 6, 17
_ROCE_PORT = ROCE_PORT.to_bytes(2)
_IPV4 = b"\x08\x00"


class Passages:
    def __init__(
        self,
        lab: Lab,
        gates: Mapping[str, Gate],
        ingresses: Mapping[tuple[str, int], Occupancy],
        egresses: Mapping[int, Egress],
        netlink: Netlink,
        conversations: Conversations,
    ) -> None:
        self._fabric, self._gates, self._netlink = lab.fabric, gates, netlink
        self._ingresses, self._egresses, self._conversations = ingresses, egresses, conversations
        self._hosts = {address.packed: host for host, address in lab.addresses.items()}
        self._known: dict[tuple[object, ...], Passage] = {}

    def crossings(self) -> list[Crossing]:
        return [passage.crossing for passage in self._known.values()]

    def of(self, gate: Gate, frame: bytes, pcp: int | None) -> Passage:
        protocol = frame[23]
        later_fragment = frame[20] & 0x1F or frame[21]
        ports = frame[34:38] if protocol in (_TCP, _UDP) and not later_fragment else b""
        queue_pair = frame[47:50] if protocol == _UDP and ports[2:] == _ROCE_PORT else b""
        key = (gate, frame[:14], pcp, frame[15] >> 2, protocol, frame[26:34], ports, queue_pair)
        passage = self._known.get(key)
        if passage is None:
            passage = self._known[key] = self._discover(gate, frame, pcp, ports, queue_pair)
        return passage

    def _discover(
        self, gate: Gate, frame: bytes, pcp: int | None, ports: bytes, queue_pair: bytes
    ) -> Passage:
        port, dscp = gate.port, frame[15] >> 2
        priority = port.qos.classify(dscp, pcp)
        if priority not in gate.counts.priorities:
            priority = 0
        egress = self._route(gate, frame, ports)
        crossing = Crossing(
            src=self._hosts.get(frame[26:30]),
            dst=self._hosts.get(frame[30:34]),
            ingress=port.name,
            egress=egress.port.name if egress else None,
            priority=priority,
            dscp=dscp,
            tagged=pcp is not None,
            roce=bool(queue_pair),
            connection=int.from_bytes(queue_pair or ports[2:]),
        )
        conversation = self._conversation(crossing, frame[23], int.from_bytes(ports[:2]))
        at_host = self._host_counts(egress, crossing) if egress else None
        return Passage(
            crossing,
            self._ingresses[port.name, priority],
            egress,
            sent=conversation if port.peer == crossing.src else None,
            delivered=conversation if at_host else None,
            at_host=at_host,
        )

    def _route(self, gate: Gate, frame: bytes, ports: bytes) -> Egress | None:
        if frame[:6] != gate.port.mac or frame[12:14] != _IPV4 or frame[30:34] not in self._hosts:
            return None
        try:
            ifindex = self._netlink.egress_of(gate.ifindex, frame[26:34], frame[23], ports)
        except OSError:
            return None
        return self._egresses.get(ifindex)

    def _conversation(self, crossing: Crossing, protocol: int, port: int) -> Conversation | None:
        if not crossing.src or not crossing.dst:
            return None
        if crossing.roce and crossing.connection < FIRST_SYNTHETIC_QP:
            key = Key(crossing.src, crossing.dst, 0, crossing.connection)
            return self._conversations.setdefault(key, RoceConversation())
        if protocol == socket.IPPROTO_TCP and port:
            key = Key(crossing.src, crossing.dst, port, crossing.connection)
            return self._conversations.setdefault(key, TcpConversation())
        return None

    def _host_counts(self, egress: Egress, crossing: Crossing) -> QueueCounts | None:
        if egress.port.peer not in self._fabric.hosts:
            return None
        host = self._gates[self._fabric.opposite(egress.port).name]
        pcp = crossing.priority if egress.port.qos.trust == "pcp" else None
        priorities = host.counts.priorities
        return priorities.get(host.port.qos.classify(crossing.dscp, pcp), priorities[0])

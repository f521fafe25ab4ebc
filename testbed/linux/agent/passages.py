"""Works out, once for each conversation, how its packets cross a switch."""

from collections.abc import Mapping
from functools import partial

from testbed.linux.agent.conversations import Conversations
from testbed.linux.agent.doorstep import Doorstep
from testbed.linux.agent.egress import Egress, Passage
from testbed.linux.agent.gate import Gate
from testbed.linux.agent.headers import IPV4, conversation_of, ends_of, hosts_by_address
from testbed.linux.agent.ingress import Occupancy
from testbed.linux.lab import Lab
from testbed.linux.netlink import Netlink
from testbed.model.measurement import Crossing


class Passages:
    def __init__(
        self,
        lab: Lab,
        gates: Mapping[str, Gate],
        ingresses: Mapping[tuple[str, int], Occupancy],
        egresses: Mapping[int, Egress],
        netlink: Netlink,
        conversations: Conversations,
        doorsteps: Mapping[str, Doorstep],
    ) -> None:
        self._fabric, self._gates, self._netlink = lab.fabric, gates, netlink
        self._ingresses, self._egresses, self._conversations = ingresses, egresses, conversations
        self._hosts, self._doorsteps = hosts_by_address(lab), doorsteps
        self._known: dict[tuple[object, ...], Passage] = {}
        self._crossings: dict[tuple[object, ...], Crossing] = {}

    def crossings(self) -> list[Crossing]:
        return list(self._crossings.values())

    def forget_routes(self) -> None:
        self._known.clear()

    def forget_all(self) -> None:
        self._known.clear()
        self._crossings.clear()

    def of(self, gate: Gate, frame: bytes, pcp: int | None) -> Passage:
        ends = ends_of(frame)
        key = (gate, frame[:14], pcp, frame[15] >> 2, frame[23], frame[26:34], ends)
        passage = self._known.get(key)
        if passage is None:
            passage = self._known[key] = self._discover(key, gate, frame, pcp)
        return passage

    def _discover(self, key: object, gate: Gate, frame: bytes, pcp: int | None) -> Passage:
        port, dscp, (ports, queue_pair) = gate.port, frame[15] >> 2, ends_of(frame)
        priority, egress = gate.classify(dscp, pcp), self._route(gate, frame, ports)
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
        crossing = self._crossings.setdefault((key, egress), crossing)
        conversation = conversation_of(self._conversations, self._hosts, frame, ports, queue_pair)
        sent = (
            conversation if port.peer == crossing.src and port.peer not in self._doorsteps else None
        )
        passage = Passage(crossing, self._ingresses[port.name, priority], egress, sent)
        if not egress or egress.port.peer not in self._fabric.hosts:
            return passage
        host = self._gates[self._fabric.opposite(egress.port).name]
        there = host.classify(dscp, priority if egress.port.qos.trust == "pcp" else None)
        if doorstep := self._doorsteps.get(host.port.node):
            intake = doorstep.intake
            return passage._replace(expect=partial(intake.expect, there) if intake else None)
        return passage._replace(delivered=conversation, at_host=host.counts.priorities[there])

    def _route(self, gate: Gate, frame: bytes, ports: bytes) -> Egress | None:
        if frame[:6] != gate.port.mac or frame[12:14] != IPV4 or frame[30:34] not in self._hosts:
            return None
        try:
            ifindex = self._netlink.egress_of(gate.ifindex, frame[26:34], frame[23], ports)
        except OSError:
            return None
        return self._egresses.get(ifindex)

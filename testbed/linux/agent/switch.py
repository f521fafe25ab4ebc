"""Follows every packet through one switch: in when it leaves the wire, out when it is dequeued."""

import math
import socket
from collections.abc import Mapping

from testbed.fabric.graph import Port, Switch
from testbed.linux import namespaces
from testbed.linux.agent.conversations import Conversations
from testbed.linux.agent.egress import Egress, Queue, Queued
from testbed.linux.agent.gate import Gate
from testbed.linux.agent.ingress import LosslessOccupancy, Occupancy, Pauser
from testbed.linux.agent.passages import Passages
from testbed.linux.agent.timeliness import Timeliness
from testbed.linux.lab import Lab
from testbed.linux.loop import Loop, now_ns
from testbed.linux.netlink import Netlink
from testbed.linux.tap import Sighting, Tap
from testbed.linux.tc.elements import plug_number
from testbed.linux.tc.queues import frame_overhead
from testbed.model.measurement import Crossing
from testbed.model.wire import transmission_ps

_IPV4, _CONTROL = b"\x08\x00", b"\x88\x08"
_HEADERS = 60
_SLOTS = 8192
# A packet can wait a while between the wire and its queue, since the agent outranks ksoftirqd.
_SETTLED_NS = 250_000_000


class SwitchWatch:
    """Make it inside the switch's namespace."""

    def __init__(
        self,
        lab: Lab,
        switch: Switch,
        gates: Mapping[str, Gate],
        netlink: Netlink,
        loop: Loop,
        timeliness: Timeliness,
        conversations: Conversations,
    ) -> None:
        self.switch = switch
        self.buffer = Occupancy()
        self.deadline_ns = 0
        self._lab, self._gates, self._netlink = lab, gates, netlink
        self._timeliness = timeliness
        self._wires: dict[int, Gate] = {}
        self._egresses: dict[int, Egress] = {}
        self._pausers: list[Pauser] = []
        self._ingresses: dict[tuple[str, int], Occupancy] = {}
        for port in switch.ports:
            gate = gates[port.name]
            self._wires[socket.if_nametoindex(lab.wire(port))] = gate
            self._egresses[gate.ifindex] = Egress(lab, gate)
            self._count_ingress(gate, loop)
        self._passages = Passages(
            lab, gates, self._ingresses, self._egresses, netlink, conversations
        )
        self._frozen_ns = math.inf
        self._forwarding = namespaces.sysctl("net/ipv4/ip_forward").open("wb", buffering=0)
        self._tap = Tap(None, _HEADERS, _SLOTS)
        loop.watch(self._tap.fileno(), self._catch_up)

    def freeze(self) -> None:
        """Stops forwarding, or what is on the wires would overflow queues that no longer drain."""
        self._forwarding.write(b"0")
        self._frozen_ns = now_ns()
        for pauser in self._pausers:
            pauser.silenced = True

    def finish(self) -> list[Crossing]:
        """Adds peaks to the gates' counts."""
        self._audit(settled_ns=0)
        timeliness = self._timeliness
        timeliness.missed_sightings += self._tap.missed()
        for egress in self._egresses.values():
            timeliness.worst_idle_share = max(timeliness.worst_idle_share, egress.idle_share())
            egress.gate.counts.peak_queue_bytes = egress.occupancy.peak
            for priority in egress.gate.paused:
                for packet in egress.queues[priority].packets:
                    packet.passage.crossing.paused_bytes += packet.charged
            for priority, counts in egress.gate.counts.priorities.items():
                counts.peak_queue_bytes = egress.queues[priority].occupancy.peak
                counts.peak_ingress_bytes = self._ingresses[egress.port.name, priority].peak
        return self._passages.crossings()

    def _count_ingress(self, gate: Gate, loop: Loop) -> None:
        lab, port = self._lab, gate.port
        pauser = Pauser(lab, gate, self._gates[lab.fabric.opposite(port).name])
        self._pausers.append(pauser)
        whole_port = LosslessOccupancy(lab, pauser, None, loop, self._audit)
        for priority in gate.counts.priorities:
            occupancy = Occupancy()
            if port.qos.flow_control == "pause":
                occupancy = whole_port
            elif priority in port.qos.lossless:
                occupancy = LosslessOccupancy(lab, pauser, priority, loop, self._audit)
            self._ingresses[port.name, priority] = occupancy

    def _catch_up(self) -> None:
        oldest_ns = 0
        for sighting in self._tap.read():
            oldest_ns = oldest_ns or sighting[0]
            self._see(sighting)
        if oldest_ns:
            self._timeliness.lagged(now_ns() - oldest_ns)

    def _see(self, sighting: Sighting) -> None:
        at_ns, ifindex, size, pcp, frame = sighting
        if gate := self._wires.get(ifindex):
            if frame[12:14] == _CONTROL:
                gate.on_frame(frame, at_ns)
            elif at_ns < self._frozen_ns:
                self._arrive(gate, frame.ljust(_HEADERS, b"\0"), size, pcp, at_ns)
        elif (egress := self._egresses.get(ifindex)) and frame[12:14] == _IPV4:
            self._depart(egress, frame.ljust(_HEADERS, b"\0"), size, at_ns)

    def _arrive(self, gate: Gate, frame: bytes, size: int, pcp: int | None, at_ns: int) -> None:
        passage = self._passages.of(gate, frame, pcp)
        crossing, ingress, egress, sent, _, _ = passage
        crossing.packets += 1
        gate.counts.priorities[crossing.priority].rx_bytes += size
        if sent:
            sent.sent(frame, at_ns - self._time_on_link_ns(gate.port, size))
        if egress is None:
            self._drop(crossing, gate, "no_route", at_ns)
        elif size > egress.port.largest_frame and frame[20] & 0x40:  # Don't fragment.
            self._drop(crossing, egress.gate, "mtu", at_ns)
        else:
            queue = egress.queues[crossing.priority]
            if self._will_drop(egress.port, queue, size, frame[15] & 3):
                crossing.dropped += 1
                egress.gate.firsts_ns.setdefault("first_drop", at_ns)
                size = 0
            queue.packets.append(Queued(frame[18:20] + frame[26:38], size, at_ns, passage))
            for occupancy in (ingress, queue.occupancy, egress.occupancy, self.buffer):
                occupancy.add(size, at_ns)

    def _will_drop(self, port: Port, queue: Queue, size: int, ecn: int) -> bool:
        """Nothing shows a qdisc's drop when it happens, and a count left too high would pause."""
        depth, marking = queue.occupancy.bytes, port.qos.marking
        if depth + size > self.switch.buffer:
            return True
        if ecn or not marking or depth < marking.max_bytes:
            return False
        return queue.priority in marking.priorities - port.qos.lossless

    def _depart(self, egress: Egress, frame: bytes, size: int, at_ns: int) -> None:
        identity = frame[18:20] + frame[26:38]
        queue = egress.find(identity)
        if queue is None:
            self._timeliness.missed_sightings += 1
            return
        while queue.packets[0].identity != identity:
            self._write_off(egress, queue, at_ns)
        packet = self._dequeue(egress, queue, at_ns)
        passage = packet.passage
        passage.crossing.dropped -= not packet.charged
        ready_ns = max(packet.arrived_ns, egress.gate.resumed_ns[queue.priority])
        forwarding_ns = egress.transmit(size, ready_ns, at_ns)
        if forwarding_ns is not None:
            self._timeliness.forwarding_ns += forwarding_ns
            self._timeliness.forwarded += 1
        if passage.at_host:
            passage.at_host.rx_bytes += size
            arrival_ns = egress.free_ns + self._lab.wall_ns(egress.port.delay_ps)
            if passage.delivered and arrival_ns <= self.deadline_ns:
                passage.delivered.delivered(frame, arrival_ns)

    def _dequeue(self, egress: Egress, queue: Queue, at_ns: int) -> Queued:
        packet = queue.packets.popleft()
        for occupancy in (packet.passage.ingress, queue.occupancy, egress.occupancy, self.buffer):
            occupancy.remove(packet.charged, at_ns)
        return packet

    def _write_off(self, egress: Egress, queue: Queue, at_ns: int) -> None:
        packet = self._dequeue(egress, queue, at_ns)
        packet.passage.crossing.dropped += bool(packet.charged)
        egress.gate.firsts_ns.setdefault("first_drop", packet.arrived_ns)

    def _audit(self, settled_ns: int = _SETTLED_NS) -> None:
        """Writes off what we still hold for a queue that the kernel says is empty."""
        asked_ns = now_ns()
        empty = [
            (egress, queue)
            for ifindex, egress in self._egresses.items()
            for queue in egress.queues.values()
            if queue.packets
            and not self._netlink.queued_packets(ifindex, plug_number(queue.priority))
        ]
        for sighting in self._tap.read_all():
            self._see(sighting)
        for egress, queue in empty:
            while queue.packets and queue.packets[0].arrived_ns < asked_ns - settled_ns:
                self._write_off(egress, queue, asked_ns)

    @staticmethod
    def _drop(crossing: Crossing, gate: Gate, cause: str, at_ns: int) -> None:
        crossing.dropped += 1
        gate.firsts_ns.setdefault("first_drop", at_ns)
        for counts in (gate.counts, gate.counts.priorities[crossing.priority]):
            counts.drops[cause] = counts.drops.get(cause, 0) + 1

    def _time_on_link_ns(self, port: Port, size: int) -> int:
        size += frame_overhead(self._lab.fabric.opposite(port))
        return self._lab.wall_ns(port.delay_ps + transmission_ps(size, port.rate_bps))

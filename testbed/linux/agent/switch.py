"""Follows every packet through one switch: in when it leaves the wire, out when it is dequeued."""

import math
import socket
from collections.abc import Mapping

from testbed.fabric.graph import Port, Switch
from testbed.linux import namespaces
from testbed.linux.agent.conversations import Conversations
from testbed.linux.agent.doorstep import Doorstep
from testbed.linux.agent.egress import Egress, Queue, Queued
from testbed.linux.agent.gate import Gate
from testbed.linux.agent.headers import HEADERS, IPV4
from testbed.linux.agent.ingress import Occupancy, Pauser, occupancies
from testbed.linux.agent.passages import Passages
from testbed.linux.agent.timeliness import Timeliness
from testbed.linux.agent.trace import QUEUED, SENT, Trace
from testbed.linux.lab import Lab
from testbed.linux.loop import Loop, now_ns
from testbed.linux.netlink import Netlink
from testbed.linux.quick_requests import rule_request
from testbed.linux.tap import Sighting, Tap
from testbed.linux.tc.elements import plug_number
from testbed.model.measurement import Crossing

_CONTROL = b"\x88\x08"
_MAIN_RULE = 32766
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
        doorsteps: Mapping[str, Doorstep],
        trace: Trace,
    ) -> None:
        self.switch = switch
        self.buffer = Occupancy()
        self.deadline_ns = 0
        self.pausers: dict[str, Pauser] = {}
        self._lab, self._gates, self._netlink = lab, gates, netlink
        self._timeliness, self._note = timeliness, trace.note
        self._rule = _MAIN_RULE
        self._hosts: dict[Gate, Port] = {}  # those whose sending is seen only here
        self._wires: dict[int, Gate] = {}
        self._egresses: dict[int, Egress] = {}
        self._ingresses: dict[tuple[str, int], Occupancy] = {}
        for port in switch.ports:
            gate = gates[port.name]
            self._wires[socket.if_nametoindex(lab.wire(port))] = gate
            self._egresses[gate.ifindex] = Egress(lab, gate)
            self._count_ingress(gate, loop)
            if port.peer in lab.fabric.hosts and port.peer not in doorsteps:
                self._hosts[gate] = lab.fabric.opposite(port)
        self._passages = Passages(
            lab, gates, self._ingresses, self._egresses, netlink, conversations, doorsteps
        )
        self._frozen_ns = math.inf
        self._forwarding = namespaces.sysctl("net/ipv4/ip_forward").open("wb", buffering=0)
        self._tap = Tap(None, HEADERS, _SLOTS)
        loop.watch(self._tap.fileno(), self._catch_up)

    def freeze(self) -> None:
        """Stops forwarding, or what is on the wires would overflow queues that no longer drain."""
        self._forwarding.write(b"0")
        self._frozen_ns = now_ns()

    def reroute(self, table: int) -> None:
        """A rule ahead of all the earlier ones changes every route at once."""
        self._see_all()
        self._rule -= 1
        self._netlink.ask(rule_request(self._rule, table))
        self._passages.forget_routes()

    def egress_of(self, gate: Gate) -> Egress:
        return self._egresses[gate.ifindex]

    def note_peaks(self, egress: Egress) -> None:
        """In its gate's counts."""
        egress.gate.counts.peak_queue_bytes = egress.occupancy.peak
        for priority, counts in egress.gate.counts.priorities.items():
            counts.peak_queue_bytes = egress.queues[priority].occupancy.peak
            counts.peak_ingress_bytes = self._ingresses[egress.port.name, priority].peak

    def review(self) -> None:
        """For a lab that stays up: judges the time since the last call, and forgets its flows."""
        self._audit()
        timeliness, shares = self._timeliness, map(Egress.take_idle_share, self._egresses.values())
        timeliness.missed_sightings += self._tap.missed()
        timeliness.worst_idle_share = max(timeliness.worst_idle_share, *shares)
        self._passages.forget_all()

    def finish(self) -> list[Crossing]:
        """Adds peaks to the gates' counts."""
        self._audit(settled_ns=0)
        timeliness = self._timeliness
        timeliness.missed_sightings += self._tap.missed()
        for egress in self._egresses.values():
            timeliness.worst_idle_share = max(timeliness.worst_idle_share, egress.idle_share())
            self.note_peaks(egress)
            for queue in egress.queues.values():
                for packet in queue.packets:
                    egress.charge(packet, int(self._frozen_ns))
            for priority in egress.gate.paused:
                for packet in egress.queues[priority].packets:
                    packet.passage.crossing.paused_bytes += packet.charged
        return self._passages.crossings()

    def _count_ingress(self, gate: Gate, loop: Loop) -> None:
        lab, port = self._lab, gate.port
        pauser = Pauser(lab, gate, self._gates[lab.fabric.opposite(port).name], loop)
        pauser.audit = self._audit
        self.pausers[port.name] = pauser
        assert port.qos.thresholds
        for priority, occupancy in occupancies(pauser, port.qos.thresholds).items():
            self._ingresses[port.name, priority] = occupancy

    def _catch_up(self) -> None:
        oldest_ns = 0
        for sighting in self._tap.read():
            oldest_ns = oldest_ns or sighting[0]
            self._see(sighting)
        if oldest_ns:
            self._timeliness.lagged(now_ns() - oldest_ns)

    def _see_all(self) -> None:
        for sighting in self._tap.read_all():
            self._see(sighting)

    def _see(self, sighting: Sighting) -> None:
        at_ns, ifindex, size, pcp, frame = sighting
        if gate := self._wires.get(ifindex):
            if host := self._hosts.get(gate):
                self._note((gate.sent_ns(size, at_ns), host.index, SENT, size))
            if frame[12:14] == _CONTROL:
                gate.on_frame(frame, at_ns)
            elif at_ns < self._frozen_ns:
                self._arrive(gate, frame.ljust(HEADERS, b"\0"), size, pcp, at_ns)
        elif egress := self._egresses.get(ifindex):
            self._note((at_ns, egress.port.index, SENT, size))
            if frame[12:14] == IPV4:
                self._depart(egress, frame.ljust(HEADERS, b"\0"), size, at_ns)

    def _arrive(self, gate: Gate, frame: bytes, size: int, pcp: int | None, at_ns: int) -> None:
        passage = self._passages.of(gate, frame, pcp)
        crossing, egress = passage.crossing, passage.egress
        crossing.packets += 1
        crossing.bytes += size
        gate.counts.priorities[crossing.priority].rx_bytes += size
        if passage.sent:
            passage.sent.sent(frame, gate.sent_ns(size, at_ns))
        if egress is None or frame[22] <= 1:  # Its time to live is up.
            self._drop(crossing, gate, "no_route", at_ns)
        elif size > egress.port.largest_frame and frame[20] & 0x40:  # Don't fragment.
            self._drop(crossing, egress.gate, "mtu", at_ns)
        else:
            queue = egress.queues[crossing.priority]
            if self._will_drop(egress.port, queue, size, frame[15] & 3):
                crossing.dropped += 1
                egress.gate.firsts_ns.setdefault("first_drop", at_ns)
                size = 0
            paused_ns = egress.gate.paused_so_far_ns(queue.priority, at_ns)
            self._enqueue(
                egress, Queued(frame[18:20] + frame[26:38], size, at_ns, paused_ns, passage)
            )

    def _enqueue(self, egress: Egress, packet: Queued) -> None:
        queue = egress.queues[packet.passage.crossing.priority]
        queue.packets.append(packet)
        for occupancy in (packet.passage.ingress, queue.occupancy, egress.occupancy, self.buffer):
            occupancy.add(packet.charged, packet.arrived_ns)
        self._note((packet.arrived_ns, egress.port.index, QUEUED, egress.occupancy.bytes))

    def _will_drop(self, port: Port, queue: Queue, size: int, ecn: int) -> bool:
        """Nothing shows a qdisc's drop when it happens, and a count left too high would pause."""
        depth, marking = queue.occupancy.bytes, port.qos.marking
        if depth + size > self.switch.buffer:
            return True
        if ecn or not marking or not marking.drops_unmarkable or depth < marking.max_bytes:
            return False
        return queue.priority in marking.priorities - port.qos.lossless

    def _depart(self, egress: Egress, frame: bytes, size: int, at_ns: int) -> None:
        identity = frame[18:20] + frame[26:38]
        queue = egress.find(identity) or self._redirect(egress, identity, at_ns)
        if queue is None:
            self._timeliness.missed_sightings += 1
            return
        while queue.packets[0].identity != identity:
            self._write_off(egress, queue, at_ns)
        packet = self._dequeue(egress, queue, at_ns)
        passage = packet.passage
        passage.crossing.dropped -= not packet.charged
        egress.charge(packet, at_ns)
        ready_ns = max(packet.arrived_ns, egress.gate.resumed_ns[queue.priority])
        forwarding_ns = egress.transmit(size, ready_ns, at_ns)
        if forwarding_ns is not None:
            self._timeliness.forwarding_ns += forwarding_ns
            self._timeliness.forwarded += 1
        arrival_ns = egress.free_ns + egress.delay_ns
        if passage.expect:
            passage.expect(arrival_ns)
        if passage.at_host:
            passage.at_host.rx_bytes += size
            if passage.delivered and arrival_ns <= self.deadline_ns:
                passage.delivered.delivered(frame, arrival_ns)

    def _redirect(self, egress: Egress, identity: bytes, at_ns: int) -> Queue | None:
        """Moves a packet that came just as the routes changed, and was expected at another port."""
        for other in self._egresses.values() if self._rule != _MAIN_RULE else ():
            if queue := other.find(identity):
                packet = next(packet for packet in queue.packets if packet.identity == identity)
                queue.packets.remove(packet)
                egress.queues[queue.priority].packets.appendleft(packet)
                for left, entered in ((queue, egress.queues[queue.priority]), (other, egress)):
                    left.occupancy.remove(packet.charged, at_ns)
                    entered.occupancy.add(packet.charged, at_ns)
                return egress.queues[queue.priority]
        return None

    def _dequeue(self, egress: Egress, queue: Queue, at_ns: int) -> Queued:
        packet = queue.packets.popleft()
        for occupancy in (packet.passage.ingress, queue.occupancy, egress.occupancy, self.buffer):
            occupancy.remove(packet.charged, at_ns)
        self._note((at_ns, egress.port.index, QUEUED, egress.occupancy.bytes))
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
            and not self._netlink.queue(ifindex, plug_number(queue.priority)).packets
        ]
        self._see_all()
        for egress, queue in empty:
            while queue.packets and queue.packets[0].arrived_ns < asked_ns - settled_ns:
                self._write_off(egress, queue, asked_ns)

    @staticmethod
    def _drop(crossing: Crossing, gate: Gate, cause: str, at_ns: int) -> None:
        crossing.dropped += 1
        gate.firsts_ns.setdefault("first_drop", at_ns)
        gate.count_drops(crossing.priority, cause, 1)

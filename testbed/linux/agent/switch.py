"""Follows every packet through one switch: in when it leaves the wire, out when it is dequeued."""

import math
import socket
from collections.abc import Mapping

from testbed.core.crossings import Crossing
from testbed.fabric.graph import Port, Switch
from testbed.linux import namespaces
from testbed.linux.agent.context import AgentContext
from testbed.linux.agent.egress import Egress, Queue, Queued
from testbed.linux.agent.flow_trackers import HEADERS, IPV4
from testbed.linux.agent.gate import Gate
from testbed.linux.agent.hops import HopTable
from testbed.linux.agent.host_tap import HostTap
from testbed.linux.agent.ingress import Occupancy, PauseSender, occupancies
from testbed.linux.agent.trace import QUEUED, SENT
from testbed.linux.loop import now_ns
from testbed.linux.netlink import rule_request
from testbed.linux.tap import CapturedFrame, Tap
from testbed.linux.tc.elements import plug_number

_CONTROL = b"\x88\x08"
_MAIN_RULE = 32766
_SLOTS = 8192
# A packet can wait a while between the wire and its queue, since the agent outranks ksoftirqd.
_SETTLED_NS = 250_000_000


class SwitchMonitor:
    """Keeps a copy of one switch's queues. Make it inside the switch's namespace."""

    def __init__(
        self,
        context: AgentContext,
        switch: Switch,
        gates: Mapping[str, Gate],
        host_taps: Mapping[str, HostTap],
    ) -> None:
        layout = context.layout
        self.switch = switch
        self.buffer = Occupancy()
        self.pausers: dict[str, PauseSender] = {}
        self._context, self._netlink = context, context.netlink(switch.name)
        self._lag, self._note = context.lag, context.trace.note
        self._rule = _MAIN_RULE
        self._hosts: dict[Gate, Port] = {}  # those whose sending is seen only here
        self._wires: dict[int, Gate] = {}
        self._egresses: dict[int, Egress] = {}
        self._ingresses: dict[tuple[str, int], Occupancy] = {}
        for port in switch.ports:
            gate = gates[port.name]
            self._wires[socket.if_nametoindex(layout.wire(port))] = gate
            self._egresses[gate.ifindex] = Egress(layout, gate)
            self._count_ingress(gate, gates[port.peer_port])
            if port.peer in layout.fabric.hosts and port.peer_port not in host_taps:
                self._hosts[gate] = layout.fabric.opposite(port)
        self._hops = HopTable(context, gates, self._ingresses, self._egresses, host_taps)
        self._frozen_ns = math.inf
        self._forwarding = namespaces.sysctl("net/ipv4/ip_forward").open("wb", buffering=0)
        self._tap = Tap(None, HEADERS, _SLOTS)
        context.loop.watch(self._tap.fileno(), self._catch_up)

    def freeze(self) -> None:
        """Stops forwarding, or what is on the wires would overflow queues that no longer drain."""
        self._forwarding.write(b"0")
        self._frozen_ns = now_ns()

    def reroute(self, table: int) -> None:
        """Changes every route at once, by a rule ahead of all the earlier ones."""
        self._see_all()
        self._rule -= 1
        self._netlink.ask(rule_request(self._rule, table))
        self._hops.forget_routes()

    def egress_of(self, gate: Gate) -> Egress:
        return self._egresses[gate.ifindex]

    def note_peaks(self, egress: Egress) -> None:
        """Copies the port's peak depths to its gate's counts."""
        egress.gate.counts.peak_queue_bytes = egress.occupancy.peak
        for priority, counts in egress.gate.counts.priorities.items():
            counts.peak_queue_bytes = egress.queues[priority].occupancy.peak
            counts.peak_ingress_bytes = self._ingresses[egress.port.name, priority].peak

    def update_lag(self) -> None:
        """Adds the frames that were missed, and the links' lost time, since the last call."""
        lag, shares = self._lag, map(Egress.take_idle_share, self._egresses.values())
        lag.lost_frames += self._tap.missed()
        lag.worst_idle_share = max(lag.worst_idle_share, *shares)

    def forget_flows(self) -> None:
        self._audit()
        self._hops.forget_all()

    def finish(self) -> list[Crossing]:
        """Adds peaks to the gates' counts, and returns what crossed the switch."""
        self._audit(settled_ns=0)
        for egress in self._egresses.values():
            self.note_peaks(egress)
            for queue in egress.queues.values():
                for packet in queue.packets:
                    egress.charge(packet, int(self._frozen_ns))
            for priority in egress.gate.paused:
                for packet in egress.queues[priority].packets:
                    packet.hop.crossing.paused_bytes += packet.charged
        return self._hops.crossings()

    def _count_ingress(self, gate: Gate, peer: Gate) -> None:
        port, pauser = gate.port, PauseSender(self._context, gate, peer)
        pauser.audit = self._audit
        self.pausers[port.name] = pauser
        assert port.qos.thresholds
        for priority, occupancy in occupancies(pauser, port.qos.thresholds).items():
            self._ingresses[port.name, priority] = occupancy

    def _catch_up(self) -> None:
        oldest_ns = 0
        for captured in self._tap.read():
            oldest_ns = oldest_ns or captured[0]
            self._see(captured)
        if oldest_ns:
            now, context = now_ns(), self._context
            self._lag.lagged(now - oldest_ns)
            context.loop.rest_until(now if self._tap.has_frames() else now + context.rest_ns)

    def _see_all(self) -> None:
        for captured in self._tap.read_all():
            self._see(captured)

    def _see(self, captured: CapturedFrame) -> None:
        at_ns, ifindex, size, pcp, frame = captured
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
        hop = self._hops.of(gate, frame, pcp)
        crossing, egress = hop.crossing, hop.egress
        crossing.packets += 1
        crossing.bytes += size
        gate.counts.priorities[crossing.priority].rx_bytes += size
        if hop.sent:
            hop.sent.sent(frame, gate.sent_ns(size, at_ns))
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
            self._enqueue(egress, Queued(frame[18:20] + frame[26:38], size, at_ns, paused_ns, hop))

    def _enqueue(self, egress: Egress, packet: Queued) -> None:
        queue = egress.queues[packet.hop.crossing.priority]
        queue.packets.append(packet)
        for occupancy in (packet.hop.ingress, queue.occupancy, egress.occupancy, self.buffer):
            occupancy.add(packet.charged, packet.arrived_ns)
        self._note((packet.arrived_ns, egress.port.index, QUEUED, egress.occupancy.bytes))

    def _will_drop(self, port: Port, queue: Queue, size: int, ecn: int) -> bool:
        """Nothing shows a qdisc's drop when it happens, and a count left too high would pause."""
        depth, marking = queue.occupancy.bytes, port.qos.marking_of(queue.priority)
        if depth + size > self.switch.buffer:
            return True
        if ecn or not marking or not marking.drops_unmarkable or depth < marking.max_bytes:
            return False
        return queue.priority not in port.qos.pfc_tx

    def _depart(self, egress: Egress, frame: bytes, size: int, at_ns: int) -> None:
        identity = frame[18:20] + frame[26:38]
        queue = egress.find(identity) or self._redirect(egress, identity, at_ns)
        if queue is None:
            self._lag.lost_frames += 1
            return
        if queue.packets[0].identity != identity:
            self._bring_to_front(egress, queue, identity, at_ns)
        packet = self._dequeue(egress, queue, at_ns)
        hop = packet.hop
        hop.crossing.dropped -= not packet.charged
        egress.charge(packet, at_ns)
        ready_ns = max(packet.arrived_ns, egress.gate.resumed_ns[queue.priority])
        forwarding_ns = egress.transmit(size, ready_ns, at_ns)
        if forwarding_ns is not None:
            self._lag.forwarding_ns += forwarding_ns
            self._lag.forwarded += 1
        arrival_ns = egress.free_ns + egress.delay_ns
        if hop.expect:
            hop.expect(arrival_ns)
        if hop.at_host:
            hop.at_host.rx_bytes += size
            if hop.delivered and arrival_ns <= self._context.deadline_ns:
                hop.delivered.delivered(frame, arrival_ns)

    def _bring_to_front(self, egress: Egress, queue: Queue, identity: bytes, at_ns: int) -> None:
        """Writes off the packets ahead of one that has left, unless it may have overtaken them.

        Linux keeps the order of one port's frames, but not the order in which several ports' came.
        """
        leaving = next(packet for packet in queue.packets if packet.identity == identity)
        overtaken = []
        while (ahead := queue.packets[0]) is not leaving:
            is_recent = ahead.arrived_ns > leaving.arrived_ns - _SETTLED_NS
            is_of_another_port = ahead.hop.crossing.ingress != leaving.hop.crossing.ingress
            if ahead.charged and is_recent and is_of_another_port:
                overtaken.append(queue.packets.popleft())
            else:
                self._write_off(egress, queue, at_ns)
        queue.packets.extendleft(reversed([queue.packets.popleft(), *overtaken]))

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
        for occupancy in (packet.hop.ingress, queue.occupancy, egress.occupancy, self.buffer):
            occupancy.remove(packet.charged, at_ns)
        self._note((at_ns, egress.port.index, QUEUED, egress.occupancy.bytes))
        return packet

    def _write_off(self, egress: Egress, queue: Queue, at_ns: int) -> None:
        packet = self._dequeue(egress, queue, at_ns)
        packet.hop.crossing.dropped += bool(packet.charged)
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

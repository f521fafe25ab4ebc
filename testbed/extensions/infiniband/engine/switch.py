"""An input-buffered switch. A packet holds its input's credits until its output sends it."""

from collections import deque
from typing import Any

from testbed.core.qos import BufferProfile, PriorityGroup
from testbed.core.units import NEVER
from testbed.core.wire import CONGESTION_EXPERIENCED, ECT, TTL
from testbed.engine.packet import Packet
from testbed.engine.port import Lane, Port
from testbed.engine.switch.buffer import Group
from testbed.engine.switch.forwarding import SwitchPort
from testbed.engine.switch.paths import ForwardingTable
from testbed.engine.switch.queue import Queue
from testbed.extensions.infiniband.engine.credits import Credits
from testbed.fabric.graph import Switch

_ELIGIBLE = 1  # as a packet's `ecn`, while it waits: it may get FECN when it leaves


class ByDestination(ForwardingTable):
    """D-mod-k: all for one host leaves by one port. On a fat tree, each link down serves one."""

    def configure(self, switch: Switch) -> None:
        self._stride = switch.stride

    def choose(self, packet: Packet, ports: list[Port]) -> int:
        return packet.flow_key.entropy // self._stride % len(ports)


class Input:
    """A virtual output queue: what one input port holds for one lane of one output."""

    def __init__(self) -> None:
        self.packets: deque[Packet] = deque()
        self.stalled_before = 0  # the lane's total, when the first packet became the first


class OutputLane(Queue):
    """One virtual lane of an output port, which serves its inputs in turn, a packet each."""

    def __init__(self, port: "CreditSwitchPort", number: int, group: Group) -> None:
        super().__init__(port, number, group, None, None)
        link = port.plan.qos.credit
        fecn = link.fecn if link else None
        self.credits = port.credits
        self._draws: Any = port.draws() if fecn else None
        self._inputs: dict[int, Input] = {}
        self._turns: deque[Input] = deque()
        self._threshold = fecn.threshold_bytes if fecn else NEVER
        self._smallest = fecn.smallest_bytes if fecn else 0
        self._marking_rate = fecn.marking_rate if fecn else 0
        self._marks_as_victim = bool(fecn and fecn.as_victim)

    @property
    def packets(self) -> list[Any]:
        return [packet for waiting in self._turns for packet in waiting.packets]

    def push(self, packet: Packet, now: int) -> None:
        packet.at, packet.paused_before = now, self.paused_ps(now)
        if self.bytes >= self._threshold and packet.size >= self._smallest and packet.ecn == ECT:
            packet.ecn = _ELIGIBLE
        waiting = self._inputs.get(packet.hop_stats.ingress)
        if waiting is None:
            waiting = self._inputs[packet.hop_stats.ingress] = Input()
        if not waiting.packets:
            waiting.stalled_before = packet.paused_before
            self._turns.append(waiting)
        waiting.packets.append(packet)
        self._count(packet.charge)
        if self.paused:
            return
        if self.port.is_idle(now):
            self.port.serve()
        else:
            self.port.request_service()

    def take(self, now: int) -> Packet | None:
        waiting = self._turns[0]
        packet = waiting.packets[0]
        if not self.credits.spend(self, packet, now):
            return None
        stalled_ps = self.paused_ps(now)
        if packet.ecn == _ELIGIBLE:
            self._mark(packet, stalled_ps > waiting.stalled_before)
        waiting.stalled_before = stalled_ps
        waiting.packets.popleft()
        self._turns.popleft()
        if waiting.packets:
            self._turns.append(waiting)
        packet.hop_stats.waited_ps += now - packet.at
        packet.hop_stats.held_ps += stalled_ps - packet.paused_before
        self._count(-packet.charge)
        entry: OutputLane = packet.credited
        entry.group._count(-packet.charge)
        entry.credits.release(entry, packet)
        return packet

    def _mark(self, packet: Packet, was_starved: bool) -> None:
        """A lane that lacked credits for a packet is a victim of congestion, and not its root."""
        packet.ecn = ECT
        if was_starved and not self._marks_as_victim:
            return
        if not self._marking_rate or self._draws.draw() * (self._marking_rate + 1) < 1:
            packet.ecn = CONGESTION_EXPERIENCED
            self.ecn_marks += 1


class CreditSwitchPort(SwitchPort):
    def configure(self) -> None:
        self.control = self.credits = Credits(self)
        self._lane_of_level = self.plan.qos.dscp_table

    def make_lane(self, priority: int) -> Lane:
        arrivals = PriorityGroup(frozenset({priority}), BufferProfile(), None)
        lane = OutputLane(self, priority, Group(arrivals, self._buffer, 0))
        self.credits.open(lane)
        return lane

    def receive(self, packet: Packet, now: int) -> None:
        entry: OutputLane | None = self.credits.take_in(packet)  # type: ignore[assignment]
        if entry is None:
            return
        packet.hops += 1
        if packet.hops >= TTL:
            self._enter(packet, -1, entry.priority)
            self._drop(packet, entry, "no_route")
            self.credits.release(entry, packet)
            return
        egress: CreditSwitchPort = self._paths.towards(packet)  # type: ignore[assignment]
        lane: OutputLane = egress.lane(egress._lane_of_level[packet.flow_key.dscp])  # type: ignore[assignment]
        self._enter(packet, egress.index, lane.priority)
        entry.group._count(packet.charge)
        lane.push(packet, now)

    def _choose(self, now: int) -> Lane | None:
        return self.credits.arbiter.choose(now)

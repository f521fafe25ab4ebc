"""A switch port, which takes each arrival through the switch to its egress queue."""

from collections.abc import Callable

from testbed.engine.clock import Clock
from testbed.engine.packet import Packet, Passage
from testbed.engine.port import Lane, Port
from testbed.engine.switch.buffer import Account, Buffer, Pool
from testbed.engine.switch.groups import Group, LosslessGroup
from testbed.engine.switch.paths import Paths
from testbed.engine.switch.queue import Depth, Marker, Queue
from testbed.engine.switch.shared_queue import SharedQueue
from testbed.fabric import graph
from testbed.model.units import NEVER
from testbed.model.wire import TTL, UNTAGGED


class SwitchPort(Port):
    def __init__(
        self,
        plan: graph.Port,
        clock: Clock,
        buffer: Buffer,
        paths: Paths,
        draw: Callable[[], float],
    ) -> None:
        super().__init__(plan, clock)
        self.depth = Depth()
        self._buffer, self._paths, self._draw = buffer, paths, draw
        self._groups: dict[frozenset[int], Group] = {}
        self._classes: dict[int, SharedQueue] = {}

    def make_lane(self, priority: int) -> Lane:
        qos, account, marker = self.plan.qos, None, None
        if qos.queues:
            quota = qos.queues[priority]
            account = Account(quota, self._buffer.egress_pools[quota.pool], Pool(NEVER), 0)
        if marking := qos.marking_of(priority):
            marker = Marker(marking, self._draw)
        number, group = qos.classes[priority], self._group(priority)
        if qos.classes.count(number) == 1:
            return Queue(self, priority, self.depth, group, account, marker)
        shared = SharedQueue(self, priority, self.depth, group, account, marker)
        shared.join(self._classes.get(number))
        self._classes[number] = shared
        return shared

    def receive(self, packet: Packet, now: int) -> None:
        entry: Queue = self.come_in(packet)  # type: ignore[assignment]
        packet.hops += 1
        if packet.size > self.largest_frame:
            self._enter(packet, -1, entry.priority)
            self._drop(packet, entry, "mtu")
        elif packet.conversation.target < 0 or packet.hops >= TTL:
            self._enter(packet, -1, entry.priority)
            self._drop(packet, entry, "no_route")
        else:
            egress = self._paths.towards(packet)
            self._enter(packet, egress.index, entry.priority)
            self._forward(packet, entry, egress.lane(entry.priority), now)  # type: ignore[arg-type]

    def _forward(self, packet: Packet, entry: Queue, queue: Queue, now: int) -> None:
        egress = queue.port
        if packet.size > egress.largest_frame:
            self._drop(packet, queue, "mtu")
        elif queue.discarding:
            queue.drop("watchdog")
        elif egress.is_idle(now) and not queue.is_held():  # It leaves at once, taking no memory.
            queue.stamp(packet, now)
            egress.transmit(packet, queue)
        else:
            packet.charge = self._buffer.in_cells(packet.size)
            refused = queue.refuses(packet, packet.charge)
            cause = "buffer" if refused else entry.group.admit(packet.charge)
            if cause is None:
                packet.group = entry.group
                queue.push(packet, now)
            elif cause == "headroom":
                self._drop(packet, entry, cause)
            else:
                if not refused:
                    queue.count_refusal(entry.group.why_refused(packet.charge), entry.group.bytes)
                self._drop(packet, queue, cause)

    def _enter(self, packet: Packet, egress: int, priority: int) -> None:
        passage = packet.passage.onward
        while passage is not None and passage.egress != egress:
            passage = passage.alternative
        if passage is None:
            passage = Passage(self.index, egress, priority, packet.pcp != UNTAGGED)
            passage.alternative = packet.passage.onward
            packet.passage.onward = passage
        passage.packets += 1
        passage.bytes += packet.size
        packet.passage = passage

    def _drop(self, packet: Packet, place: Queue, cause: str) -> None:
        packet.passage.dropped += 1
        place.drop(cause)

    def _group(self, priority: int) -> Group:
        plan = self.plan.qos.group_of(priority)
        assert plan
        if plan.priorities not in self._groups:
            lossless = plan.thresholds is not None
            group = (
                LosslessGroup(plan, self._buffer, self)
                if lossless
                else Group(plan, self._buffer, 0)
            )
            self._groups[plan.priorities] = group
        return self._groups[plan.priorities]

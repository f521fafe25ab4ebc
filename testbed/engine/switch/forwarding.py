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
from testbed.model.uet import TRIMMED, TRIMMED_AT_LAST_HOP, TRIMMED_FRAME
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
        self.trim_above = NEVER  # bytes in a lossy queue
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
            if packet.conversation.trimmed is not None and self._must_trim(packet, entry, queue):
                self._trim(packet, queue, now)
            elif self._admits(packet, entry, queue):
                queue.push(packet, now)

    def _admits(self, packet: Packet, entry: Queue, queue: Queue) -> bool:
        """Charges it to the buffer, or else drops it."""
        refused = queue.refuses(packet, packet.charge)
        cause = "buffer" if refused else entry.group.admit(packet.charge)
        if cause is None:
            packet.group = entry.group
            return True
        if cause == "headroom":
            self._drop(packet, entry, cause)
        else:
            if not refused:
                queue.count_refusal(entry.group.why_refused(packet.charge), entry.group.bytes)
            self._drop(packet, queue, cause)
        return False

    def _must_trim(self, packet: Packet, entry: Queue, queue: Queue) -> bool:
        egress: SwitchPort = queue.port  # type: ignore[assignment]
        if egress.trim_above == NEVER or entry.is_lossless or not packet.payload:
            return False
        room = min(queue.room(), entry.group.room())
        return queue.backlog() >= egress.trim_above or packet.charge > room

    def _trim(self, packet: Packet, queue: Queue, now: int) -> None:
        """Its headers go on with another DSCP, so that the receiver can ask for it again."""
        egress: SwitchPort = queue.port  # type: ignore[assignment]
        queue.trimmed += 1
        packet.conversation = packet.conversation.trimmed  # type: ignore[assignment]
        packet.passage, packet.order, packet.size = packet.conversation.origin, 0, TRIMMED_FRAME
        is_last_hop = not isinstance(egress.peer, SwitchPort)
        packet.syndrome = TRIMMED_AT_LAST_HOP if is_last_hop else TRIMMED
        priority = egress._dscp_priorities[packet.conversation.dscp]
        self._enter(packet, egress.index, priority)
        self._forward(packet, self.lane(priority), egress.lane(priority), now)  # type: ignore[arg-type]

    def _enter(self, packet: Packet, egress: int, priority: int) -> None:
        before = packet.passage
        passage = before.onward if before.ways is None else before.ways.get(egress)
        if passage is None or passage.egress != egress:
            passage = Passage(self.index, egress, priority, packet.pcp != UNTAGGED)
            if before.onward is not None:
                if before.ways is None:
                    before.ways = {before.onward.egress: before.onward}
                before.ways[egress] = passage
            passage.alternative = before.onward
            before.onward = passage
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

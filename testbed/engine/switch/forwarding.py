"""A switch port, which takes each arrival through the switch to its egress queue."""

from testbed.core.measurement import SHARED_HEADROOM
from testbed.core.qos import BufferProfile, Thresholds
from testbed.core.units import NEVER
from testbed.core.wire import TRIMMED, TRIMMED_AT_LAST_HOP, TRIMMED_FRAME, TTL, UNTAGGED
from testbed.engine.clock import Clock
from testbed.engine.packet import NO_HOP, HopStats, Packet
from testbed.engine.port import Lane, Port
from testbed.engine.switch.buffer import Buffer, Group, LosslessGroup, Pool
from testbed.engine.switch.draws import Draws
from testbed.engine.switch.paths import Fork, ForwardingTable
from testbed.engine.switch.queue import Marker, Queue, SharedQueue
from testbed.engine.switch.shaping import ShapedQueue, Shaper
from testbed.fabric import graph


class Hop(HopStats):
    """A flow's counters at one switch, with the cached lanes on which it enters and leaves."""

    entry: Queue
    queue: Queue


class SwitchPort(Port):
    def __init__(
        self, plan: graph.Port, clock: Clock, buffer: Buffer, paths: ForwardingTable, seed: int
    ) -> None:
        super().__init__(plan, clock)
        self.trim_above = NEVER  # bytes in a lossy queue
        self._buffer, self._paths, self._seed = buffer, paths, seed
        self._draws: Draws | None = None
        self._shaper = Shaper(plan.qos.shape_bps, plan) if plan.qos.shape_bps else None
        self._shared_headroom: Pool | None = None
        self.configure()

    def configure(self) -> None:
        """Sets up what a subclass adds to the port."""

    def draws(self) -> Draws:
        if self._draws is None:
            self._draws = Draws(f"{self._seed} marks {self.plan.name}")
        return self._draws

    def make_lane(self, priority: int) -> Lane:
        qos, accounts, marker = self.plan.qos, None, None
        if qos.queues and (quota := qos.queues[priority]) != BufferProfile():
            accounts = self._buffer.egress_accounts(quota)
        if marking := qos.marking_of(priority):
            marker = Marker(marking, self.draws())
        number, group = qos.classes[priority], self._group(priority)
        shared: SharedQueue
        if self._shaper or qos.class_shapes_bps[number]:
            shared = ShapedQueue(self, priority, group, accounts, marker, self._shaper)
        elif qos.classes.count(number) > 1:
            shared = SharedQueue(self, priority, group, accounts, marker)
        else:
            return Queue(self, priority, group, accounts, marker)
        mates = [lane for lane in self.lanes if qos.classes[lane.priority] == number]
        shared.join(mates[-1] if mates else None)  # type: ignore[arg-type]
        return shared

    def receive(self, packet: Packet, now: int) -> None:
        """Forwards as `_receive_uncached` does, on the path that earlier packets cached."""
        is_plain = not self._tags and self.tap is None and packet.size <= self.largest_frame
        behind = packet.waypoint()
        is_cached = behind.routes_version == self.routes_version
        if not is_plain or packet.hops + 1 >= TTL or not (is_cached or self._cache_paths(packet)):
            self._receive_uncached(packet, now)
            return
        if type(behind.ahead) is Fork:
            hop = self._choose_path(packet, behind.ahead)
        else:
            hop = behind.ahead
        # What `classify` and `_enter` count, without their searches for the lane and the hop.
        hop.entry.rx_bytes += packet.size
        self.rx_bytes += packet.size
        hop.packets += 1
        hop.bytes += packet.size
        packet.hop_stats, packet.hops = hop, packet.hops + 1
        self._forward(packet, hop.entry, hop.queue, now)

    def _cache_paths(self, packet: Packet) -> bool:
        """Returns whether the packet has any path."""
        if packet.flow_key.target < 0:
            return False
        behind, ports = packet.waypoint(), self._paths.ports_towards(packet.flow_key.target)
        varies = len(ports) > 1 and (self._paths.moves_flows or packet.flow_key.sprayed)
        if varies or type(behind.ahead) is Fork:
            fork = self._paths.fork(packet)
            fork.ports, fork.hops = ports, [None] * len(ports)
            fork.has_all_hops = behind.onward is None
        else:
            behind.ahead = self._open_path(packet, self._paths.towards(packet), False)
        behind.routes_version = self.routes_version
        return True

    def _choose_path(self, packet: Packet, fork: Fork) -> Hop:
        index = self._paths.pick(packet, fork.ports)
        hop: Hop | None = fork.hops[index]
        if hop is None:
            hop = fork.hops[index] = self._open_path(packet, fork.ports[index], fork.has_all_hops)
        return hop

    def _open_path(self, packet: Packet, egress: Port, is_new: bool) -> Hop:
        """`is_new` spares a search, which would wait for memory at each of a fork's other hops."""
        priority = self._dscp_priorities[packet.flow_key.dscp]
        if is_new:
            hop = self._new_hop(packet, egress.index, priority)
        else:
            hop = self._hop(packet, egress.index, priority)
        hop.entry, hop.queue = self.lane(priority), egress.lane(priority)  # type: ignore[assignment]
        return hop

    def _receive_uncached(self, packet: Packet, now: int) -> None:
        entry: Queue = self.classify(packet)  # type: ignore[assignment]
        packet.hops += 1
        if packet.size > self.largest_frame:
            self._enter(packet, -1, entry.priority)
            self._drop(packet, entry, "mtu")
        elif packet.flow_key.target < 0 or packet.hops >= TTL:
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
            if packet.wants_telemetry:
                queue.stamp(packet, now)
            egress.transmit(packet, queue)
        else:
            # The group is needed next anyway, and our own `_buffer` is on another cache line.
            packet.charge = entry.group.slice.buffer.in_cells(packet.size)
            if packet.flow_key.trimmed is not None and self._must_trim(packet, entry, queue):
                self._trim(packet, queue, now)
            elif self._admits(packet, entry, queue):
                queue.push(packet, now)

    def _admits(self, packet: Packet, entry: Queue, queue: Queue) -> bool:
        """Charges the packet to the buffer, or else drops it."""
        refused = queue.refuses(packet, entry.group)
        cause = "buffer" if refused else entry.group.admit(packet.charge)
        if cause is None:
            packet.holder = entry.group
            return True
        if cause == "headroom":
            self._drop(packet, entry, cause)
        elif cause == "headroom_pool":
            entry.count_refusal(SHARED_HEADROOM, entry.group.bytes)
            self._drop(packet, entry, "headroom")
        else:
            if not refused:
                queue.count_refusal(entry.group.why_refused(packet.charge), entry.group.bytes)
            self._drop(packet, queue, cause)
        return False

    def _must_trim(self, packet: Packet, entry: Queue, queue: Queue) -> bool:
        egress: SwitchPort = queue.port  # type: ignore[assignment]
        if egress.trim_above == NEVER or entry.is_lossless or not packet.payload:
            return False
        room = min(queue.room(entry.group), entry.group.room())
        return queue.backlog() >= egress.trim_above or packet.charge > room

    def _trim(self, packet: Packet, queue: Queue, now: int) -> None:
        """Forwards only the headers, on another DSCP, so that the receiver can ask again."""
        egress: SwitchPort = queue.port  # type: ignore[assignment]
        queue.trimmed += 1
        packet.flow_key = packet.flow_key.trimmed  # type: ignore[assignment]
        packet.hop_stats, packet.order, packet.size = NO_HOP, 0, TRIMMED_FRAME
        is_last_hop = not isinstance(egress.peer, SwitchPort)
        packet.syndrome = TRIMMED_AT_LAST_HOP if is_last_hop else TRIMMED
        priority = egress._dscp_priorities[packet.flow_key.dscp]
        self._enter(packet, egress.index, priority)
        self._forward(packet, self.lane(priority), egress.lane(priority), now)  # type: ignore[arg-type]

    def _enter(self, packet: Packet, egress: int, priority: int) -> None:
        packet.waypoint().routes_version = 0  # A cached fork would not know of this hop.
        packet.hop_stats = hop = self._hop(packet, egress, priority)
        hop.packets += 1
        hop.bytes += packet.size

    def _hop(self, packet: Packet, egress: int, priority: int) -> Hop:
        hop_stats = packet.waypoint().onward
        while hop_stats is not None and hop_stats.egress != egress:
            hop_stats = hop_stats.alternative
        return self._new_hop(packet, egress, priority) if hop_stats is None else hop_stats  # type: ignore[return-value]

    def _new_hop(self, packet: Packet, egress: int, priority: int) -> Hop:
        hop = Hop(self.index, egress, priority, packet.pcp != UNTAGGED)
        behind = packet.waypoint()
        hop.alternative, behind.onward = behind.onward, hop
        return hop

    def _drop(self, packet: Packet, place: Queue, cause: str) -> None:
        packet.hop_stats.dropped += 1
        place.drop(cause)

    def _group(self, priority: int) -> Group:
        plan = self.plan.qos.group_of(priority)
        assert plan
        for lane in self.lanes:
            if lane.priority in plan.priorities and isinstance(lane, Queue):
                return lane.group
        if plan.thresholds is None:
            return Group(plan, self._buffer, 0, self.plan.name)
        return LosslessGroup(plan, self._buffer, self, self._headroom(plan.thresholds))

    def _headroom(self, limits: Thresholds) -> Pool:
        headroom = self._shared_headroom or Pool(limits.headroom - limits.unusable_headroom)
        if limits.shares_headroom:
            self._shared_headroom = headroom
        return headroom

"""One end of a link: it schedules its priorities, and puts frames on the wire."""

from collections.abc import Callable

from testbed.core.measurement import PortCounts
from testbed.core.units import NEVER, SECOND
from testbed.core.wire import FRAME_OVERHEAD, UNTAGGED, VLAN_TAG
from testbed.engine.clock import Clock
from testbed.engine.packet import LinkEnd, Packet
from testbed.fabric import graph

_WEIGHT_SCALE = 100_000


class Lane:
    """One priority of a port: what it has to send, whether it may, and its counters."""

    def __init__(self, port: "Port", priority: int) -> None:
        qos = port.plan.qos
        self.port, self.priority = port, priority
        self.paused = False
        self.discarding = False  # set by a switch's watchdog
        self.tx_bytes = self.rx_bytes = 0
        self.drops: dict[str, int] = {}
        self._paused_since = self._paused_ps = 0
        self._rank = 1 + qos.classes[priority] if priority in qos.strict else 0
        self._cost_per_byte = _WEIGHT_SCALE // qos.weights[priority]
        self._served = 0
        self._next: Lane | None = None  # of the same port

    def ready_at(self) -> int:
        raise NotImplementedError

    def take(self, now: int) -> Packet | None:
        raise NotImplementedError

    def paused_ps(self, now: int) -> int:
        return self._paused_ps + (now - self._paused_since if self.paused else 0)

    def drop(self, cause: str) -> None:
        self.drops[cause] = self.drops.get(cause, 0) + 1
        self.port.firsts_ps.setdefault("first_drop", self.port.clock.now)

    def _precedes(self, other: "Lane") -> bool:
        return self._rank > other._rank or (
            self._rank == other._rank and self._served < other._served
        )


class LinkControl:
    """A port's own frames, such as pauses, which go ahead of all others."""

    def send_next(self) -> None:
        raise NotImplementedError

    def link_changed(self) -> None:
        """Is called when the link has gone down or come up."""

    def add_counts(self, counts: PortCounts) -> None:
        """Adds its own counters to the port's."""


class Port(LinkEnd):
    def __init__(self, plan: graph.Port, clock: Clock) -> None:
        super().__init__(clock)
        self.plan = plan
        self.index, self.rate_bps, self.delay_ps = plan.index, plan.rate_bps, plan.transit_ps
        self.largest_frame, self.frame_overhead = plan.largest_frame, plan.frame_overhead
        self.peer = self
        self.lanes: list[Lane] = []  # those in use
        self._first: Lane | None = None  # the same, chained: it spares two cache misses
        self.control: LinkControl | None = None
        self.control_waiting = self.down = False
        self.loses: Callable[[], bool] | None = None
        self.tap: Callable[[Packet, bool], None] | None = None  # told whether it is outgoing
        self.tx_bytes = self.rx_bytes = self.wire_bytes = self.tx_packets = 0
        self.depth = self.peak_depth = self.recent_peak_depth = 0  # of a switch port's queues
        self.routes_version = 1
        self.firsts_ps: dict[str, int] = {}
        self._tags = plan.qos.trust == "pcp"
        self._dscp_priorities = plan.qos.dscp_table
        self._pcp_priorities = plan.qos.pcp_table
        self._has_turn = False
        self._free_at = self._virtual_time = 0
        self._lanes_paused = self._paused_since = self._paused_ps = 0

    def lane(self, priority: int) -> Lane:
        lane = self._first
        while lane is not None and lane.priority != priority:
            lane = lane._next
        if lane is None:
            lane = self.make_lane(priority)
            lane._next, self._first = self._first, lane
            self.lanes.append(lane)
        return lane

    def make_lane(self, priority: int) -> Lane:
        raise NotImplementedError

    def classify(self, packet: Packet) -> Lane:
        """Classifies and counts an arrival."""
        if self._tags:
            lane = self.lane(self._pcp_priorities[packet.pcp + 1])
        else:
            lane = self.lane(self._dscp_priorities[packet.flow_key.dscp])
        lane.rx_bytes += packet.size
        self.rx_bytes += packet.size
        if self.tap is not None:
            self.tap(packet, False)
        return lane

    def is_idle(self, now: int) -> bool:
        return now >= self._free_at and not self._has_turn

    def add_depth(self, size: int) -> None:
        self.depth += size
        if self.depth > self.recent_peak_depth:
            self.recent_peak_depth = self.depth
            self.peak_depth = max(self.peak_depth, self.depth)

    def request_service(self) -> None:
        """Has `serve` called as soon as the link is free. Safe from inside another port's turn."""
        self._has_turn = True
        self.set(max(self.clock.now, self._free_at))

    def on_expiry(self) -> None:
        self.serve()

    def serve(self) -> None:
        """Sends a frame if it can, and arranges its next turn."""
        now = self.clock.now
        if now >= self._free_at:
            self._send_one(now)
        ready_at = now if self.control_waiting else NEVER
        lane = self._first
        while lane is not None:
            if not lane.paused:
                ready_at = min(ready_at, lane.ready_at())
            lane = lane._next
        self._has_turn = ready_at != NEVER
        self.set(max(ready_at, self._free_at, now))

    def transmit(self, packet: Packet, lane: Lane) -> None:
        if self._tags:
            packet.pcp = lane.priority
        elif packet.hops:  # A real program's own tag gets as far as the first switch.
            packet.pcp = UNTAGGED
        arrival = self.occupy(packet.size, VLAN_TAG if self._tags else 0)
        lane.tx_bytes += packet.size
        self.tx_packets += 1
        if self.tap is not None:
            self.tap(packet, True)
        if self.down:
            lane.drop("link_down")
        elif self.loses is not None and self.loses():
            lane.drop("loss")
        else:
            packet.receiver = self.peer
            self.clock.schedule(packet, arrival)

    def occupy(self, size: int, tag: int) -> int:
        """Takes the link for a frame, and gives the time when its last bit reaches the peer."""
        on_the_wire = size + tag + self.frame_overhead
        self.tx_bytes += size
        self.wire_bytes += on_the_wire
        self._free_at = self.clock.now + (on_the_wire * 8 * SECOND - 1) // self.rate_bps + 1
        return self._free_at + self.delay_ps

    def set_paused(self, lane: Lane, paused: bool) -> None:
        if paused == lane.paused:
            return
        now = self.clock.now
        lane._paused_ps, lane._paused_since = lane.paused_ps(now), now
        self._paused_ps, self._paused_since = self.paused_ps(now), now
        lane.paused = paused
        self._lanes_paused += 1 if paused else -1
        if not paused:
            self.request_service()

    def paused_ps(self, now: int) -> int:
        """Returns for how long any of its priorities has been paused."""
        return self._paused_ps + (now - self._paused_since if self._lanes_paused else 0)

    def _send_one(self, now: int) -> None:
        if self.control_waiting and self.control is not None:
            self.control.send_next()
            return
        lane = self._choose(now)
        while lane is not None:
            packet = lane.take(now)
            if packet is not None:
                if not lane._rank:
                    self._virtual_time = max(self._virtual_time, lane._served)
                    cost = (packet.size + FRAME_OVERHEAD) * lane._cost_per_byte
                    lane._served = self._virtual_time + cost
                self.transmit(packet, lane)
                return
            lane = self._choose(now)

    def _choose(self, now: int) -> Lane | None:
        """Picks by strict priority, then by start-time fair queueing (Goyal et al., 1996)."""
        best = None
        lane = self._first
        while lane is not None:
            can_send = not lane.paused and lane.ready_at() <= now
            if can_send and (best is None or lane._precedes(best)):
                best = lane
            lane = lane._next
        return best

"""The agent's copy of a switch port's egress queues, which tells whose packet has just left."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from testbed.core.crossings import Crossing
from testbed.core.measurement import QueueCounts
from testbed.linux.agent.flow_trackers import FlowTracker
from testbed.linux.agent.gate import Gate
from testbed.linux.agent.ingress import Occupancy
from testbed.linux.layout import Layout
from testbed.linux.tc.queues import frame_overhead

_FRAMES_TO_JUDGE_BY = 50


class Hop(NamedTuple):
    """What is common to the packets of one conversation through one switch."""

    crossing: Crossing
    ingress: Occupancy
    egress: "Egress | None"
    sent: FlowTracker | None  # where it enters the fabric
    delivered: FlowTracker | None = None  # where it leaves
    at_host: QueueCounts | None = None  # the receiver's counts, at the last switch
    expect: Callable[[int], None] | None = None  # tells a slow receiver when a frame will come


class Queued(NamedTuple):
    identity: bytes
    charged: int  # 0 for a packet that the qdisc should have dropped
    arrived_ns: int
    paused_before_ns: int  # for how long its queue had been paused by then
    hop: Hop


class Queue:
    def __init__(self, priority: int) -> None:
        self.priority = priority
        self.packets: deque[Queued] = deque()
        self.occupancy = Occupancy()


class Egress:
    def __init__(self, layout: Layout, gate: Gate) -> None:
        self.gate, self.port = gate, gate.port
        self.queues = {priority: Queue(priority) for priority in gate.counts.priorities}
        self.occupancy = Occupancy()
        self._overhead, self._time_scale = frame_overhead(self.port), layout.time_scale
        self._ns_per_byte = 8e9 / layout.wall_bps(self.port.rate_bps)
        self.delay_ns = layout.wall_ns(self.port.delay_ps)
        self.free_ns = self._busy_ns = self._idle_ns = 0

    def find(self, identity: bytes) -> Queue | None:
        for queue in self.queues.values():
            if queue.packets and queue.packets[0].identity == identity:
                return queue
        for queue in self.queues.values():
            if any(packet.identity == identity for packet in queue.packets):
                return queue
        return None

    def charge(self, packet: Queued, until_ns: int) -> None:
        """Adds a packet's stay to its crossing."""
        crossing, waited_ns = packet.hop.crossing, max(until_ns - packet.arrived_ns, 0)
        held_ns = self.gate.paused_so_far_ns(crossing.priority, until_ns) - packet.paused_before_ns
        crossing.waited_ps += waited_ns * 1000 // self._time_scale
        crossing.held_ps += min(max(held_ns, 0), waited_ns) * 1000 // self._time_scale

    def transmit(self, size: int, ready_ns: int, left_ns: int) -> int | None:
        """Books the link. If it was idle, gives the time that Linux took to forward."""
        sending_ns = int((size + self._overhead) * self._ns_per_byte)
        was_idle = ready_ns >= self.free_ns
        if not was_idle and left_ns > self.free_ns:
            self._idle_ns += left_ns - self.free_ns
        self.free_ns = max(self.free_ns, left_ns) + sending_ns
        self._busy_ns += sending_ns
        return left_ns - ready_ns if was_idle else None

    def take_idle_share(self) -> float:
        """Returns the share of its time lost with packets waiting, since the last call."""
        floor_ns = _FRAMES_TO_JUDGE_BY * self.port.largest_frame * self._ns_per_byte
        share = self._idle_ns / max(self._busy_ns, floor_ns)
        self._idle_ns = self._busy_ns = 0
        return share

"""A NIC's port in the modelled fabric."""

from testbed.engine.clock import Clock
from testbed.engine.endpoint import SendQueue
from testbed.engine.nic import Nic
from testbed.engine.packet import Packet, Receiver
from testbed.engine.port import Lane, Port

# A NIC now and then idles for part of a frame, as when a fetch comes late. That costs 0.05% of the
# link, where an mlx5 was measured 0 to 0.2% short, and keeps a sender from holding the one phase
# in which it wins every place that a full queue frees (Floyd and Jacobson, 1992).
_FRAMES_BETWEEN_STALLS = 1000


class HostLane(Lane):
    def __init__(self, port: Port, priority: int, queue: SendQueue) -> None:
        super().__init__(port, priority)
        self._queue = queue

    def ready_at(self) -> int:
        return self._queue.ready_at()

    def take(self, now: int) -> Packet | None:
        packet = self._queue.next_packet(now)
        while packet is not None and packet.flow_key.moved_to is not None:
            if packet.flow_key.moved_to is self.port:
                break
            packet.flow_key.moved_to.take_over(packet, now)
            packet = self._queue.next_packet(now)
        if packet is not None:
            packet.flow_key.sent += 1
            packet.order = packet.flow_key.sent
        return packet


class HostPort(Port):
    """Sends and receives for a NIC. After waking an endpoint from outside, call `attend`."""

    def __init__(self, nic: Nic, clock: Clock) -> None:
        super().__init__(nic.plan.port, clock)
        self.nic = nic
        self.rate_bps = int(self.plan.rate_bps * nic.clock_speed)
        self.rx_buffer: Receiver | None = None  # what arrivals must wait in, if anything
        self.siblings: list[HostPort] | None = None  # the host's other ports, if it has any
        self.delivered = 0
        self._packets = nic.packets
        self._frames_to_stall = self._draw_frames_to_stall()

    def make_lane(self, priority: int) -> Lane:
        return HostLane(self, priority, self.nic.queues.setdefault(priority, SendQueue()))

    def attend(self) -> None:
        """Notices send queues that the NIC has gained, and whatever they have to send."""
        for priority in self.nic.queues:
            self.lane(priority)
        self.request_service()

    def take_over(self, reply: Packet, now: int) -> None:
        """Sends a reply for a queue pair that has failed over to this port."""
        self.nic.queue_for(reply.flow_key.dscp).post(reply, now)
        self.attend()

    def transmit(self, packet: Packet, lane: Lane) -> None:
        Port.transmit(self, packet, lane)
        self._frames_to_stall -= 1
        if not self._frames_to_stall:
            self._frames_to_stall = self._draw_frames_to_stall()
            self._free_at += int((self._free_at - self.clock.now) * self.nic.draw())

    def _draw_frames_to_stall(self) -> int:
        return 1 + int(2 * _FRAMES_BETWEEN_STALLS * self.nic.draw())

    def receive(self, packet: Packet, now: int) -> None:
        lane = self.classify(packet)
        if packet.size > self.largest_frame:
            lane.drop("mtu")
        elif self.rx_buffer is None:
            self.deliver(packet, now)
        else:
            packet.pcp = lane.priority
            self.rx_buffer.receive(packet, now)

    def deliver(self, packet: Packet, now: int) -> None:
        self.delivered += 1
        flow_key = packet.flow_key
        if packet.order >= flow_key.latest:
            flow_key.latest = packet.order
        elif not flow_key.is_over:
            flow_key.overtaken += 1
            flow_key.farthest = max(flow_key.farthest, flow_key.latest - packet.order)
        flow_key.receiver.receive(packet, now)
        self._packets.recycle(packet)
        self.serve()
        if self.siblings is not None:  # A collective or a failover may have given them work.
            for sibling in self.siblings:
                sibling.serve()

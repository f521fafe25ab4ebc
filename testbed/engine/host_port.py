"""A NIC's port in the modelled fabric."""

from testbed.engine.clock import Clock
from testbed.engine.endpoint import SendQueue
from testbed.engine.nic import Nic
from testbed.engine.packet import Packet, Receiver
from testbed.engine.port import Lane, Port


class HostLane(Lane):
    def __init__(self, port: Port, priority: int, queue: SendQueue) -> None:
        super().__init__(port, priority)
        self._queue = queue

    def ready_at(self) -> int:
        return self._queue.ready_at()

    def take(self, now: int) -> Packet | None:
        packet = self._queue.next_packet(now)
        if packet is not None:
            packet.conversation.sent += 1
            packet.order = packet.conversation.sent
        return packet


class HostPort(Port):
    """After waking an endpoint from outside the fabric, call `attend`."""

    def __init__(self, nic: Nic, clock: Clock) -> None:
        super().__init__(nic.host.port, clock)
        self.nic = nic
        self.intake: Receiver | None = None  # what arrivals must wait in, if anything
        self.delivered = 0
        self._packets = nic.packets

    def make_lane(self, priority: int) -> Lane:
        return HostLane(self, priority, self.nic.queues.setdefault(priority, SendQueue()))

    def attend(self) -> None:
        """Notices send queues that the NIC has gained, and whatever they have to send."""
        for priority in self.nic.queues:
            self.lane(priority)
        self.nudge()

    def receive(self, packet: Packet, now: int) -> None:
        lane = self.come_in(packet)
        if packet.size > self.largest_frame:
            lane.drop("mtu")
        elif self.intake is None:
            self.deliver(packet, now)
        else:
            packet.pcp = lane.priority
            self.intake.receive(packet, now)

    def deliver(self, packet: Packet, now: int) -> None:
        self.delivered += 1
        conversation = packet.conversation
        if packet.order >= conversation.latest:
            conversation.latest = packet.order
        else:
            conversation.overtaken += 1
            conversation.farthest = max(conversation.farthest, conversation.latest - packet.order)
        conversation.receiver.receive(packet, now)
        self._packets.recycle(packet)
        self.serve()

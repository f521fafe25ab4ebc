"""A port of a pipelined switch, with the parser's verdict on what arrives there."""

from testbed.engine.codec import UDP
from testbed.engine.packet import Packet, Receiver
from testbed.engine.port import Lane
from testbed.engine.switch.forwarding import SwitchPort
from testbed.engine.switch.queue import Queue
from testbed.extensions.switchml.engine.wire import PROTOCOL_AT
from testbed.extensions.switchml.model import FIRST_UDP_PORT, UDP_PORTS


class PipePort(SwitchPort):
    def configure(self) -> None:
        self.hears = self.speaks = True  # to its cable
        self.aggregator: Receiver | None = None  # if a worker is here
        self.address = -1  # the aggregator's

    def receive(self, packet: Packet, now: int) -> None:
        if self.hears and not self._is_contribution(packet):
            SwitchPort.receive(self, packet, now)
        else:
            self._take_in(packet, now)

    def _take_in(self, packet: Packet, now: int) -> None:
        """Hands a contribution to the aggregator, or drops what the port cannot take."""
        entry: Queue = self.classify(packet)  # type: ignore[assignment]
        self._enter(packet, -1, entry.priority)
        if not self.hears or self.aggregator is None:
            self._drop(packet, entry, "reserved_port")
        elif packet.size > self.largest_frame:
            self._drop(packet, entry, "mtu")
        else:
            packet.pcp = entry.priority
            self.aggregator.receive(packet, now)

    def transmit(self, packet: Packet, lane: Lane) -> None:
        if self.speaks:
            SwitchPort.transmit(self, packet, lane)
        else:
            lane.drop("reserved_port")

    def send_result(self, packet: Packet, priority: int, now: int) -> None:
        """While it waits, it counts against this port's own ingress group."""
        queue: Queue = self.lane(priority)  # type: ignore[assignment]
        if self._tags:
            packet.pcp = priority
        self._enter(packet, self.index, priority)
        self._forward(packet, queue, queue, now)

    def _is_contribution(self, packet: Packet) -> bool:
        ends = packet.flow_key
        if ends.dst != self.address or ends.roce:
            return False
        is_udp: bool = packet.frame[PROTOCOL_AT] == UDP
        return is_udp and FIRST_UDP_PORT <= ends.dest_qp < FIRST_UDP_PORT + UDP_PORTS

"""A packet as the engine sees it, and the flow that it belongs to.

Bytes are made only for a wire or a capture.
"""

import zlib
from typing import Any

from testbed.core.opcodes import EXTENSION_BYTES
from testbed.core.wire import ECT, ROCE_HEADERS, UNTAGGED
from testbed.engine.clock import Carrier
from testbed.engine.timer import Timer
from testbed.fabric import graph


class Receiver:
    def receive(self, packet: "Packet", now: int) -> None:
        """The packet is used again afterwards, so an endpoint must not keep it."""
        raise NotImplementedError


_NOBODY = Receiver()


class LinkEnd(Timer):
    """A port, as a packet knows it. As a timer, it expires at its turn to send."""

    def receive(self, packet: "Packet", now: int) -> None:
        raise NotImplementedError


class BufferOwner:
    """What a packet is charged to while it waits in a switch."""

    def release(self, size: int) -> None:
        raise NotImplementedError


class Waypoint:
    """A place on a flow's paths: their start, or a switch. The next switch keeps its cache here."""

    onward: "HopStats | None"  # at the next switch
    ahead: Any  # where that switch sends the packets: to one hop, or to a `Fork`
    routes_version: int  # of the routes that `ahead` came from


class HopStats(Waypoint):
    """Counts one flow's packets, drops and waits at one switch, from one ingress to one egress."""

    def __init__(self, ingress: int, egress: int, priority: int, tagged: bool) -> None:
        self.onward, self.ahead, self.routes_version = None, None, 0
        self.ingress, self.egress = ingress, egress  # the ports' indexes; -1 for none
        self.priority, self.tagged = priority, tagged
        self.packets = self.bytes = self.dropped = 0
        self.waited_ps = self.held_ps = 0.0  # sums that could pass 64 bits
        self.alternative: HopStats | None = None  # another path through this one


NO_HOP = HopStats(-1, -1, 0, False)  # what a packet has until its first switch


class FlowKey(Waypoint):
    """Identifies one direction of a connection on one DSCP, and keeps what its packets share."""

    def __init__(self, src: int, dst: int, source_port: int, dscp: int, dest_qp: int) -> None:
        self.onward, self.ahead, self.routes_version = None, None, 0
        self.src, self.dst = src, dst  # IPv4 addresses
        self.source_port, self.dscp = source_port, dscp
        self.dest_qp = dest_qp  # or the destination port, if it is not RoCE
        self.roce, self.ecn = True, ECT
        self.headers = ROCE_HEADERS
        self.flow = -1
        self.source = self.target = -1  # the indexes of the NICs at its ends, if there are any
        self.moved_to: Any = None  # the port that sends it, once its bond has failed over
        self.entropy = 0
        self.receiver = _NOBODY
        self.sprayed = False  # over several paths, by design
        self.sent = self.latest = 0  # the last `order` to leave, and the highest to arrive
        self.overtaken = self.farthest = 0  # packets, and by how many places at most
        self.is_over = False  # What still arrives is seen only if other flows keep the run going.
        self.trimmed: FlowKey | None = None  # what its packets become, if they can be trimmed
        self.encode: Any = None  # in place of RoCE's `codec.encode`

    def route(self, sender: graph.Nic, target: graph.Nic, port: int) -> None:
        """Sets the flow's ends. ECMP hashes their names, since addresses differ from lab to lab."""
        self.source, self.target = sender.index, target.index
        hashed = f"{sender.device} {target.device} {self.source_port} {port}"
        self.entropy = zlib.crc32(hashed.encode())


class Telemetry:
    """What a switch port writes into a packet for HPCC."""

    def __init__(
        self, at: int, tx_bytes: int, queue_bytes: int, rate_bps: int, earlier: "Telemetry | None"
    ) -> None:
        self.at, self.tx_bytes, self.queue_bytes = at, tx_bytes, queue_bytes
        self.rate_bps = rate_bps
        self.earlier = earlier  # the hop before


class Packet(Carrier):
    """One frame's headers and size. As an event, it is its own arrival at `receiver`.

    In a switch's queue, `at` is when it joined. In a NIC's, it is when it may leave.
    """

    def __init__(self, flow_key: FlowKey, opcode: int, psn: int) -> None:
        self.receiver: LinkEnd | None = None  # while it is on a link
        self.behind: Packet | None = None  # the next in its queue, if any
        self.holder: BufferOwner | None = None
        self.credited: Any = None  # on InfiniBand, the lane whose credits it holds
        self.charge = self.paused_before = 0
        self.cc_state = 0  # what one end's congestion control tells the other's
        self.sack_offset = self.sack_bitmap = 0  # UET's. The offset counts from `msn`.
        self.again = self.opens = False  # UET's
        self.reset(flow_key, opcode, psn)

    def reset(self, flow_key: FlowKey, opcode: int, psn: int) -> None:
        self.flow_key, self.hop_stats = flow_key, NO_HOP
        self.opcode, self.psn = opcode, psn
        self.payload = 0  # its length
        self.size: int = flow_key.headers + EXTENSION_BYTES[opcode]  # without any FCS
        self.order = 0  # its place in the flow
        self.entropy = 0  # its change to the hash, in a `sprayed` flow only
        self.ecn, self.pcp, self.hops = flow_key.ecn, UNTAGGED, 0
        self.ack_request = self.becn = self.wants_telemetry = False
        self.telemetry: Telemetry | None = None
        self.frame = None  # a real program's own bytes
        self.virtual_address = self.message_length = 0  # RETH
        self.syndrome = self.msn = 0  # AETH

    def waypoint(self) -> Waypoint:
        """Returns the last place that it has passed."""
        return self.flow_key if self.hop_stats is NO_HOP else self.hop_stats

    def load(self, payload: int) -> None:
        self.payload = payload
        self.size += (payload + 3) & ~3

    def fire(self) -> None:
        receiver, self.receiver = self.receiver, None
        receiver.receive(self, self.at)  # type: ignore[union-attr]

    def with_those_behind(self) -> list["Packet"]:
        packets = [self]
        for packet in packets:
            if packet.behind is not None:
                packets.append(packet.behind)
        return packets


class PacketPool:
    def __init__(self) -> None:
        self._spare: Packet | None = None

    def make(self, flow_key: FlowKey, opcode: int, psn: int) -> Packet:
        packet = self._spare
        if packet is None:
            return Packet(flow_key, opcode, psn)
        self._spare, packet.behind = packet.behind, None
        packet.reset(flow_key, opcode, psn)
        return packet

    def recycle(self, packet: Packet) -> None:
        packet.behind, self._spare = self._spare, packet

    def clear(self) -> None:
        """Frees the spare packets, one at a time, and with them the flows that they belonged to."""
        while self._spare is not None:
            packet = self._spare
            self._spare, packet.behind = packet.behind, None

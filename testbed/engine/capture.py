"""Writes what passes a modelled port to a capture."""

from testbed.core.pause import Pause
from testbed.core.pcap import PcapWriter
from testbed.core.wire import UNTAGGED
from testbed.engine import codec, frames
from testbed.engine.packet import Packet
from testbed.engine.pausing import pausing_of
from testbed.engine.port import Port


def tap_port(port: Port, capture: PcapWriter) -> None:
    """A frame is stamped when its first bit goes out, or its last comes in."""
    own, far = port.plan.mac, port.peer.plan.mac

    def on_packet(packet: Packet, outgoing: bool) -> None:
        macs = far + own if outgoing else own + far
        if not isinstance(packet.frame, bytes):  # Its flow can encode it.
            frame = (packet.flow_key.encode or codec.encode)(packet, macs, packet.psn & 0xFFFF)
        else:
            frame = frames.forwarded(packet.frame, macs, packet.ecn, packet.hops)
            frame = frame.ljust(packet.size, b"\0")  # with the room for telemetry
        capture.write(port.clock.now, frame, None if packet.pcp == UNTAGGED else packet.pcp)

    def on_pause(pause: Pause, outgoing: bool) -> None:
        capture.write(port.clock.now, pause.encode(own if outgoing else far), None)

    port.tap, pausing_of(port).tap = on_packet, on_pause

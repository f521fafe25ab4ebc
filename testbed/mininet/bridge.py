"""Gives each frame of Mininet's hosts a way through the model, by its MAC addresses."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

from testbed.core import pause
from testbed.core.wire import CONGESTION_EXPERIENCED, UNTAGGED
from testbed.engine import frames
from testbed.engine.packet import FlowKey, Packet, Receiver
from testbed.engine.pausing import pausing_of
from testbed.engine.real.cable import Cable
from testbed.engine.real.demux import Demux
from testbed.engine.real.stream import Exit, Stream
from testbed.engine.real.watch import Timebase
from testbed.linux.tap import CapturedFrame

_IPV4, _ARP, _CONTROL = b"\x08\x00", b"\x08\x06", pause.ETHERTYPE.to_bytes(2)
_MOST_REMEMBERED = 50_000


class Bridge:
    """Learns MACs for the whole fabric. The NIC copies a frame to flood, so loops are safe."""

    def __init__(self, cables: Sequence[Cable], timebase: Timebase) -> None:
        self._cables, self._timebase = cables, timebase
        self._owners: dict[bytes, Cable] = {}  # by MAC
        self.copied: Counter[Cable] = Counter()  # IP bytes that a real switch would have copied
        self._forget_streams()

    def take(self, src: Cable, captured: Iterable[CapturedFrame]) -> None:
        self._sorters[src].take(captured)

    def _forget_streams(self) -> None:
        self._streams: dict[tuple[Cable, Cable | None, frames.FrameHeaders], Stream] = {}
        self._sorters = {c: Demux(self._timebase, partial(self._look_up, c)) for c in self._cables}

    def _look_up(self, src: Cable, frame: bytes, pcp: int, at: int) -> Stream | None:
        kind = frame[12:14]
        if kind == _CONTROL:
            if asked := pause.Pause.decode(frame):
                src.port.clock.call_at(at, partial(pausing_of(src.port).send, asked))
            return None
        if kind not in (_IPV4, _ARP) or pcp != UNTAGGED:
            return self._stream(src, None, frame)
        self.learn(frame[6:12], src)
        if dst := self._owners.get(frame[:6]):
            return self._stream(src, None if dst is src else dst, frame)
        if kind == _IPV4:
            self.copied[src] += len(frame) * (len(self._cables) - 2)
        for other in self._cables:
            if other is not src:
                self._stream(src, other, frame).take(frame, pcp, at)
        return None

    def learn(self, mac: bytes, owner: Cable) -> None:
        if len(self._owners) > _MOST_REMEMBERED:
            self._owners.clear()
        if self._owners.get(mac, owner) is not owner or len(self._streams) > _MOST_REMEMBERED:
            self._forget_streams()
        if mac and not mac[0] & 1:
            self._owners[mac] = owner

    def _stream(self, src: Cable, dst: Cable | None, frame: bytes) -> Stream:
        """Returns a frame's stream. Without `dst`, the first switch drops it."""
        heading = frames.heading_of(frame)
        if (key := (src, dst, heading)) not in self._streams:
            flow_key = FlowKey(
                heading.src, heading.dst, heading.source_port, heading.dscp, heading.dest_port
            )
            flow_key.roce = False
            self._streams[key] = Stream(flow_key, src, Exit(None, None))
            if dst:
                flow_key.route(src.port.nic.plan, dst.port.nic.plan, heading.dest_port)
                flow_key.receiver = _Arrival(dst)
        return self._streams[key]


class _Arrival(Receiver):
    """Delivers a frame with nothing changed but its mark."""

    def __init__(self, cable: Cable) -> None:
        self._cable = cable

    def receive(self, packet: Packet, now: int) -> None:
        if packet.ecn == CONGESTION_EXPERIENCED and packet.frame[12:14] == _IPV4:
            packet.frame = frames.marked(packet.frame)
        packet.hops = 0  # of routers
        self._cable.deliver(packet, now)

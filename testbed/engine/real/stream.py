"""The frames of one real flow, from the sender's NIC to the receiver's."""

from collections.abc import Callable

from testbed.core.units import SECOND
from testbed.engine.frames import dscp_of, ecn_of, stamped
from testbed.engine.packet import FlowKey, Packet, Receiver
from testbed.engine.real.backlog import Backlog, Source
from testbed.engine.real.cable import Cable
from testbed.engine.real.watch import Watch

_LONGEST_HEADERS = 100


class Exit(Receiver):
    """Hands frames to the receiving host. One without real programs has no cable."""

    def __init__(self, cable: Cable | None, watch: Watch | None) -> None:
        self._cable, self.watch = cable, watch

    def receive(self, packet: Packet, now: int) -> None:
        if self.watch is not None:
            self.watch.delivered(packet.frame, now)
        if self._cable is not None:
            self._cable.deliver(packet, now)


class Stream(Source):
    """Receives each packet at the sender's NIC, as `host_exit` does at the receiver's."""

    def __init__(self, flow_key: FlowKey, cable: Cable, host_exit: Exit) -> None:
        super().__init__(cable.port.clock)
        self.flow_key = flow_key
        self.backlog = cable.plain_backlog(flow_key.dscp)
        self.sort: Callable[[Packet, int], Backlog] | None = None  # into other backlogs
        self.payload_bytes = 0  # at least
        self.dry_ps = 0  # between its frames, while the NIC had none of them
        self._port, self._packets = cable.port, cable.port.nic.packets
        self._allowance = cable.allowance_for(flow_key.dscp)
        self._watch = host_exit.watch
        self.yet_to_enter = self._waiting = self._dry_from = 0
        flow_key.receiver = host_exit
        self._port.attend()

    def take(self, frame: bytes, pcp: int, at: int) -> None:
        """Lets a frame reach the NIC at that time."""
        flow_key, clock = self.flow_key, self.clock
        if dscp_of(frame) != flow_key.dscp:
            frame = stamped(frame, flow_key.dscp, flow_key.roce)
        packet = self._packets.make(flow_key, 0, 0)
        packet.frame, packet.size, packet.ecn, packet.pcp = frame, len(frame), ecn_of(frame), pcp
        packet.receiver = self
        self.yet_to_enter += 1
        clock.schedule(packet, max(at, clock.now))

    def receive(self, packet: Packet, now: int) -> None:
        if not self._waiting and 0 < self._dry_from < now:
            self.dry_ps += now - self._dry_from
        self.yet_to_enter -= 1
        self._waiting += 1
        self.payload_bytes += max(packet.size - _LONGEST_HEADERS, 0)
        backlog = self.backlog if self.sort is None else self.sort(packet, now)
        self._allowance.spend(len(packet.frame), backlog)
        packet.receiver = self  # for the backlog to tell when it has left
        backlog.push(packet, now)
        self._port.request_service()

    def left(self, packet: Packet, now: int) -> None:
        port = self._port
        self._waiting -= 1
        self._dry_from = now + (packet.size + port.frame_overhead) * 8 * SECOND // port.rate_bps
        if self._watch is not None:
            self._watch.sent(packet.frame, now)

"""A real host's end of the modelled fabric: its gate, and the way in to its stack."""

from collections.abc import Mapping
from ipaddress import IPv4Network

from testbed.engine import frames
from testbed.engine.cc.base import RateControl
from testbed.engine.host_port import HostPort
from testbed.engine.packet import Packet
from testbed.linux import namespaces
from testbed.linux.host_gate import HostGate
from testbed.linux.lab import Lab
from testbed.linux.netlink import Netlink
from testbed.linux.tap import frame_sender
from testbed.live.hybrid.backlog import Backlog
from testbed.model.wire import bytes_in

_FEWEST_FRAMES = 4
_MOST_THROTTLED_BYTES = 32_000_000  # Nothing else bounds the responses to READs.


class RealHost:
    def __init__(
        self, lab: Lab, port: HostPort, stamps: Mapping[str, int], cushion_ps: int
    ) -> None:
        """The NIC takes in enough frames to keep its link busy for `cushion_ps`."""
        plan = port.plan
        self.port, self.gateway_mac = port, lab.fabric.opposite(plan).mac
        self.refused_frames = 0
        self._macs = plan.mac + self.gateway_mac
        self._priorities = plan.qos.dscp_priorities
        self._stamps = [(IPv4Network(prefix), dscp) for prefix, dscp in stamps.items()]
        self._window = bytes_in(cushion_ps, plan.rate_bps) + _FEWEST_FRAMES * plan.largest_frame
        self._plain: dict[int, Backlog] = {}
        self._busy: dict[int, set[Backlog]] = {}  # by priority, since its last refill
        with namespaces.inside(lab.namespace(plan.node)):
            self._gate = HostGate(lab.veth(plan), self._window, Netlink())
        with namespaces.inside(lab.edge):
            self._way_in = frame_sender(lab.wire(plan))

    def stamp_for(self, address: int) -> int:
        """The DSCP for an unmarked packet."""
        suits = (
            dscp
            for prefix, dscp in self._stamps
            if address & int(prefix.netmask) == int(prefix.network_address)
        )
        return next(suits, 0)

    def plain_backlog(self, dscp: int) -> Backlog:
        priority = self._priorities[dscp]
        if priority not in self._plain:
            no_control = RateControl(self.port.plan.rate_bps)
            self._plain[priority] = Backlog(self.port.nic, dscp, no_control)
        return self._plain[priority]

    def took(self, dscp: int, size: int, backlog: Backlog) -> None:
        """A frame has come through the gate."""
        priority = self._priorities[dscp]
        self._gate.passed(priority, size)
        self._busy.setdefault(priority, set()).add(backlog)

    def make_room(self, *, thoroughly: bool = False) -> bool:
        """Opens the gate of each priority whose backlog is short. Says whether there was one."""
        due = [p for p in self._busy if thoroughly or self._gate.is_low(p)]
        opened = [priority for priority in due if self._has_room(priority)]
        for priority in opened:
            self._gate.refill(priority)
        return bool(opened)

    def deliver(self, packet: Packet) -> None:
        try:
            self._way_in.send(frames.forwarded(packet.frame, self._macs, packet.ecn, packet.hops))
        except OSError:
            self.refused_frames += 1

    def _has_room(self, priority: int) -> bool:
        """What a congestion control holds back must not close the gate on other queue pairs."""
        busy = self._busy[priority] = {b for b in self._busy[priority] if b.bytes}
        free_to_go = sum(backlog.bytes for backlog in busy if not backlog.is_throttled())
        return free_to_go < self._window and sum(b.bytes for b in busy) < _MOST_THROTTLED_BYTES

"""A real host's end of the modelled fabric: its gate, and the way in to its stack."""

from collections.abc import Callable

from testbed.engine.host_port import HostPort
from testbed.engine.real.cable import Cable
from testbed.fabric.graph import Port
from testbed.linux import host_gate, namespaces
from testbed.linux.lab import Lab
from testbed.linux.netlink import Netlink
from testbed.linux.tap import Feeder, Tap
from testbed.model.wire import VLAN_TAG, bytes_in

_FEWEST_FRAMES = 4
_FEWEST_SLOTS, _SLOTS_FOR_ALL, _SHORTEST_FRAME = 256, 16384, 60


class HostSockets:
    """All of a real host that needs root to open."""

    def __init__(self, lab: Lab, port: Port, cushion_ps: int) -> None:
        """The NIC takes in enough frames to keep its link busy for `cushion_ps`."""
        self.window = bytes_in(cushion_ps, port.rate_bps) + _FEWEST_FRAMES * port.largest_frame
        self.gateway_mac = lab.fabric.opposite(port).mac
        real_hosts = len(lab.fabric.hosts.keys() - lab.modelled)
        slots = 4 * self.window // (_SHORTEST_FRAME + host_gate.OVERHEAD)
        slots = max(min(slots, _SLOTS_FOR_ALL // real_hosts), _FEWEST_SLOTS)
        with namespaces.inside(lab.namespace(port.node)):
            self.gate = host_gate.HostGate(lab.veth(port), self.window, Netlink())
            # At the far end of the veth, frames that different CPUs carried can be out of order.
            self.tap = Tap(lab.veth(port), port.largest_frame + VLAN_TAG, slots)
        with namespaces.inside(lab.edge):
            self.way_in = Feeder(lab.wire(port))


class RealHost:
    def __init__(self, sockets: HostSockets, port: HostPort) -> None:
        self.cable = Cable(port, sockets.gateway_mac, sockets.window, host_gate.OVERHEAD)
        self.tap, self._gate, self._way_in = sockets.tap, sockets.gate, sockets.way_in
        self._lost_frames = 0

    def hear(self, wake: Callable[[], None]) -> None:
        """For when the tap is readable, as it also stays once its link has been down."""
        if not self.tap.has_frames():
            self.tap.forget_error()
        wake()

    def make_room(self, *, thoroughly: bool = False) -> bool:
        """Opens the gate of each priority whose backlog is short. Says whether there was one."""
        opened = self.cable.gates_to_refill(thoroughly)
        for priority in opened:
            self._gate.refill(priority)
        return bool(opened)

    def empty_outbox(self) -> int:
        """Gives the number of frames that the link refused."""
        refused = self._way_in.send(self.cable.outbox)
        self.cable.outbox.clear()
        self._lost_frames += refused
        return refused

    def lost_frames(self) -> int:
        self._lost_frames += self.tap.missed()
        return self._lost_frames

"""Path selection: the ports that lead to a host, and the choice among them."""

from collections.abc import Callable
from typing import Any

from testbed.core.measurement import Measurement
from testbed.core.units import NEVER
from testbed.engine.packet import Packet
from testbed.engine.port import Port
from testbed.fabric.graph import Switch

_WORD = 0xFFFFFFFF  # As a literal, Cython would make it a Python number.


class Attachment:
    """Where a NIC is cabled: its switch's number among the edge switches, table and port."""

    def __init__(self, edge: int, paths: "ForwardingTable | None", port: Port) -> None:
        self.edge, self.paths, self.port = edge, paths, port
        self.ports = [port]


class Fork:
    """What a switch remembers of a connection that it may spread over several ports."""

    def __init__(self) -> None:
        self.ports: list[Port] = []  # towards the target
        self.hops: list[Any] = []  # through each port, once taken
        self.has_all_hops = False  # If true, a hop that `hops` lacks has never been taken.
        self.turn = self.last_at = 0


class ForwardingTable:
    """A switch's forwarding table, filled as it is used, with ECMP over each entry."""

    def __init__(
        self, attached: list[Attachment], look_up: Callable[[int], list[Port]], salt: int
    ) -> None:
        """`attached` is by NIC, and `look_up` takes a NIC's index."""
        self.static: dict[int, Port] = {}  # by NIC
        self._attached, self._look_up, self._salt = attached, look_up, salt
        self._entries: list[list[Port] | None] = []  # by edge switch
        self.moves_flows = False  # Packets of one entropy may take different ports.

    def configure(self, switch: Switch) -> None:
        """Reads the settings of its switch that it needs."""

    def forget(self) -> None:
        self._entries = []

    def packets_held(self) -> list[Packet]:
        """Lists the packets that the switch holds outside its ports' queues."""
        return []

    def add_counts(self, switch: str, measurement: Measurement) -> None:
        """Records what the switch has counted beyond its ports' counters."""

    def towards(self, packet: Packet) -> Port:
        ports = self.ports_towards(packet.flow_key.target)
        return ports[self.pick(packet, ports)]

    def pick(self, packet: Packet, ports: list[Port]) -> int:
        return 0 if len(ports) == 1 else self.choose(packet, ports)

    def fork(self, packet: Packet) -> Fork:
        """Returns the fork, which is kept at the place that the packet came from."""
        behind = packet.waypoint()
        if type(behind.ahead) is not Fork:
            behind.ahead, behind.routes_version = Fork(), 0
        return behind.ahead

    def ports_towards(self, host: int) -> list[Port]:
        if self.static and host in self.static:
            return [self.static[host]]
        place = self._attached[host]
        if place.paths is self:
            return place.ports
        while len(self._entries) <= place.edge:
            self._entries.append(None)
        ports = self._entries[place.edge]
        if ports is None:
            ports = self._entries[place.edge] = self._look_up(host)
        return ports

    def choose(self, packet: Packet, ports: list[Port]) -> int:
        """Returns the index of the port that the packet takes."""
        return self.hashed(packet, packet.entropy, len(ports))

    def hashed(self, packet: Packet, variant: int, count: int) -> int:
        entropy = packet.flow_key.entropy ^ ((variant * 0x3C6EF35F) & _WORD)
        # Each switch mixes in a salt of its own, lest every tier repeat the first one's choice.
        mixed = ((entropy ^ self._salt) * 0x2C1B3C6D) & _WORD
        mixed = ((mixed ^ (mixed >> 15)) * 0x297A2D39) & _WORD
        return (mixed * count) >> 32


class Spray(ForwardingTable):
    """Sprays each connection over the ports in turn. A turn shared by all would lock in step."""

    def configure(self, switch: Switch) -> None:
        self.moves_flows = True

    def choose(self, packet: Packet, ports: list[Port]) -> int:
        packet.flow_key.sprayed = True
        fork = self.fork(packet)
        fork.turn += 1
        return (self.hashed(packet, 0, len(ports)) + fork.turn) % len(ports)


class Flowlets(ForwardingTable):
    """Hashes a connection anew when it has been silent for the flowlet gap."""

    def configure(self, switch: Switch) -> None:
        self.moves_flows, self._gap_ps = True, switch.flowlet_gap_ps

    def choose(self, packet: Packet, ports: list[Port]) -> int:
        fork, now = self.fork(packet), packet.at
        if packet.waypoint().onward is not None and now - fork.last_at >= self._gap_ps:
            packet.flow_key.sprayed = True
            fork.turn = (fork.turn + 1) & 0x3FFF
        fork.last_at = now
        return self.hashed(packet, fork.turn << 14 | packet.entropy, len(ports))


class Adaptive(ForwardingTable):
    """Each packet takes the port whose queues would be sent soonest. Equals take turns."""

    def configure(self, switch: Switch) -> None:
        self.moves_flows = True

    def choose(self, packet: Packet, ports: list[Port]) -> int:
        packet.flow_key.sprayed = True
        fork = self.fork(packet)
        fork.turn += 1
        count = len(ports)
        first = self.hashed(packet, 0, count) + fork.turn
        best, least = 0, float(NEVER)
        for step in range(count):
            index = (first + step) % count
            port = ports[index]
            if not port.depth and port.is_idle(packet.at):
                return index
            wait = float(port.depth + packet.size) / port.rate_bps
            if wait < least:
                best, least = index, wait
        return best

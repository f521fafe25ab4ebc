"""Path selection: the ports that lead to a host, and the choice among them."""

from collections.abc import Callable

from testbed.engine.packet import Packet
from testbed.engine.port import Port


class Paths:
    """A switch's forwarding table, filled as it is used, with ECMP over each entry."""

    def __init__(self, edge_of: list[int], look_up: Callable[[int], list[Port]], salt: int) -> None:
        """`edge_of` numbers each host's switch, and `look_up` takes a host's index."""
        self.fixed: dict[int, Port] = {}  # by host: its own port, or a static route
        self._edge_of, self._look_up, self._salt = edge_of, look_up, salt
        self._entries: dict[int, list[Port]] = {}

    def forget(self) -> None:
        self._entries.clear()

    def towards(self, packet: Packet) -> Port:
        host = packet.conversation.target
        port = self.fixed.get(host)
        if port is not None:
            return port
        edge = self._edge_of[host]
        ports = self._entries.get(edge)
        if ports is None:
            ports = self._entries[edge] = self._look_up(host)
        return ports[0] if len(ports) == 1 else self.choose(packet, ports)

    def choose(self, packet: Packet, ports: list[Port]) -> Port:
        # Each switch mixes in a salt of its own, lest every tier repeat the first one's choice.
        mixed = ((packet.conversation.entropy ^ self._salt) * 0x2C1B3C6D) & 0xFFFFFFFF
        mixed = ((mixed ^ (mixed >> 15)) * 0x297A2D39) & 0xFFFFFFFF
        return ports[(mixed * len(ports)) >> 32]

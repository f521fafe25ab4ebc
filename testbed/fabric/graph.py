"""Nodes, ports and routes."""

from dataclasses import dataclass, field

from testbed.model.qos import NicSettings, PortQos
from testbed.model.wire import ETHERNET_HEADER


@dataclass(frozen=True)
class Port:
    index: int
    node: str
    peer: str
    rate_bps: int
    delay_ps: int
    mtu: int
    qos: PortQos

    @property
    def name(self) -> str:
        return f"{self.node}:{self.peer}"

    @property
    def largest_frame(self) -> int:
        return self.mtu + ETHERNET_HEADER

    @property
    def mac(self) -> bytes:
        return b"\x02\x54" + self.index.to_bytes(4)


@dataclass(frozen=True)
class Host:
    name: str
    index: int
    port: Port
    nic: NicSettings


@dataclass(frozen=True)
class Switch:
    name: str
    ports: tuple[Port, ...]
    buffer: int
    # For each other switch that has hosts: the ports on the shortest paths to it.
    routes: dict[str, tuple[Port, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Fabric:
    hosts: dict[str, Host]
    switches: dict[str, Switch]
    ports: dict[str, Port]

    def opposite(self, port: Port) -> Port:
        return self.ports[f"{port.peer}:{port.node}"]

    def next_hops(self, switch: str, host: str) -> tuple[Port, ...]:
        edge = self.hosts[host].port
        if edge.peer == switch:
            return (self.opposite(edge),)
        return self.switches[switch].routes[edge.peer]

    def hops(self, src: str, dst: str) -> list[tuple[Port, ...]]:
        """For each step from one host to another, every port that ECMP might send from."""
        steps: list[tuple[Port, ...]] = [(self.hosts[src].port,)]
        while steps[-1][0].peer != dst:
            reached = dict.fromkeys(port.peer for port in steps[-1])
            steps.append(tuple(port for node in reached for port in self.next_hops(node, dst)))
        return steps

"""The names and addresses that a fabric has on this machine."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Address, IPv4Network

from testbed.fabric.graph import Fabric, Port
from testbed.linux.journal import Journal
from testbed.model.flows import Flow

# RFC 2544's benchmarking range, a block for each lab. The last block holds the gateway.
RANGE = IPv4Network("198.18.0.0/15")
BLOCKS = tuple(RANGE.subnets(new_prefix=20))
# Links are unnumbered: on each one, this name stands for the far end.
GATEWAY = "198.19.255.254"


@dataclass(frozen=True)
class Lab:
    fabric: Fabric
    journal: Journal
    time_scale: int
    rdma_hosts: frozenset[str]
    modelled: frozenset[str] = frozenset()  # the nodes that exist in the engine alone

    @cached_property
    def id(self) -> str:
        return self.journal.id

    @property
    def block(self) -> IPv4Network:
        return BLOCKS[self.journal.slot]

    @cached_property
    def addresses(self) -> dict[str, IPv4Address]:
        return {name: self.block[host.index + 1] for name, host in self.fabric.hosts.items()}

    def namespace(self, node: str) -> str | None:
        """None for an RDMA host: before Linux 7.1, rxe listens only in the machine's own."""
        return None if node in self.rdma_hosts else f"testbed-{self.id}-{node}"

    @property
    def edge(self) -> str:
        """The namespace in which the cables of real hosts meet a modelled fabric."""
        return f"testbed-{self.id}"

    @cached_property
    def ports_by_namespace(self) -> dict[str | None, list[Port]]:
        grouped: dict[str | None, list[Port]] = {}
        for port in self.fabric.ports.values():
            if port.node not in self.modelled:
                grouped.setdefault(self.namespace(port.node), []).append(port)
        return grouped

    def veth(self, port: Port) -> str:
        return f"tb{self.id}e{port.index}"

    def wire(self, port: Port) -> str:
        """The ifb that delays what is on its way to the port, or the veth's end at the edge."""
        return f"tb{self.id}w{port.index}"

    def rdma_device(self, host: str) -> str:
        return f"rxe_{self.id}_{host}"

    def stamps(self, host: str, flows: Iterable[Flow]) -> dict[str, int]:
        """By destination prefix, the DSCP for what a user's program sends without one."""
        stamps = {}
        for flow in flows:
            if flow.program and flow.dscp and host in flow.hosts:
                peers = [self.addresses[other] for other in flow.hosts if other != host]
                stamps[str(peers[0] if peers else self.block)] = flow.dscp
        return stamps

    def wall_ns(self, picoseconds: int) -> int:
        return picoseconds * self.time_scale // 1000

    def wall_bps(self, rate_bps: int) -> int:
        """In whole bytes a second, as tc keeps it."""
        return round(rate_bps / self.time_scale / 8) * 8

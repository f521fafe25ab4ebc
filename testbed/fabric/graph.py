"""A fabric as plain data: its hosts, NICs, switches, ports and routes."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from testbed.core.errors import suggest
from testbed.core.faults import Fault
from testbed.core.flows import Flow
from testbed.core.qos import NicSettings, PortQos
from testbed.extensions.scheduled.model import Scheduling
from testbed.extensions.switchml.model import Job, Pipes

if TYPE_CHECKING:
    from testbed.dialects.config import Config
    from testbed.dialects.diagnostics import Diagnostic


class End(NamedTuple):
    """One end of a link. A label is a port's name within its node, such as swp1."""

    node: str
    label: str
    peer: str
    peer_label: str

    @property
    def name(self) -> str:
        return f"{self.node}:{self.label}"

    @property
    def far(self) -> "End":
        return End(self.peer, self.peer_label, self.node, self.label)


@dataclass(slots=True, unsafe_hash=True)
class Port:
    """Is never changed, though not `frozen`, which would make it three times as slow to create."""

    index: int
    node: str
    label: str  # its name within the node: swp1, or else its peer's, as in spine1#2
    peer: str  # the node at the other end
    peer_label: str
    rate_bps: int
    delay_ps: int
    mtu: int
    qos: PortQos
    name: str = field(init=False, compare=False)
    peer_port: str = field(init=False, compare=False)

    def __post_init__(self) -> None:
        # Everything is looked up by these, so each name is made and hashed only once.
        self.name = sys.intern(f"{self.node}:{self.label}")
        self.peer_port = sys.intern(f"{self.peer}:{self.peer_label}")

    @property
    def end(self) -> End:
        return End(self.node, self.label, self.peer, self.peer_label)

    @property
    def transit_ps(self) -> int:
        """Returns the time that a frame takes beyond its sending: the switch's and the cable's."""
        return self.qos.latency_ps + self.delay_ps

    @property
    def largest_frame(self) -> int:
        return self.qos.largest_frame(self.mtu)

    @property
    def frame_overhead(self) -> int:
        """What a frame takes on the wire beyond its size."""
        return self.qos.frame_overhead

    @property
    def mac(self) -> bytes:
        return b"\x02\x54" + self.index.to_bytes(4)


@dataclass(frozen=True, slots=True)
class Nic:
    """One port of a host, with the settings of its transport."""

    name: str  # that of its host if it is the only one, and else that of its port
    index: int  # among all the fabric's NICs
    port: Port
    settings: NicSettings
    bond: tuple[str, ...] = ()  # the NICs of its bond, itself included

    @property
    def host(self) -> str:
        return self.port.node

    @property
    def device(self) -> str:
        """Names the NIC whose address it has. The members of a bond share the first one's."""
        return self.bond[0] if self.bond else self.name


@dataclass(frozen=True, slots=True)
class Host:
    name: str
    index: int
    nics: tuple[Nic, ...]


@dataclass(frozen=True)
class ScaleUp:
    """The network, such as NVLink, that joins the GPUs inside each host."""

    gpus: int  # of each host
    rate_bps: int  # of one GPU, each way
    delay_ps: int


@dataclass(frozen=True)
class Memory:
    """How a modelled switch divides each slice of its buffer. The rest is reserved bytes."""

    cell: int
    shared: int
    kept_for_lossy: int  # of `shared`, so that CNPs get through a switch full of paused traffic
    lossy_share: int  # of `shared`, the most that lossy groups with no quota hold together
    headroom: int  # less than `headroom_wanted` where that does not fit
    headroom_wanted: int
    ingress_pools: dict[str, int]
    egress_pools: dict[str, int]
    slices: int = 1
    slice_of: dict[str, int] = field(default_factory=dict)  # by port, where there are several
    has_headroom_pool: bool = False  # `headroom` is of a set size, whatever the groups want
    static_queues_ignore_pool: bool = False


@dataclass(frozen=True, eq=False)
class Routes(Mapping[str, tuple[Port, ...]]):
    """Maps each other switch that has hosts to one switch's ports on the shortest paths to it.

    A pod, here, is the edge switches that have the same neighbours. One entry serves for them all.
    """

    switch: str = ""
    pods: Mapping[str, int] = field(default_factory=dict)  # each edge switch's pod
    to_neighbours: dict[str, tuple[Port, ...]] = field(default_factory=dict)
    to_pods: dict[int, tuple[Port, ...]] = field(default_factory=dict)

    def __getitem__(self, edge: str) -> tuple[Port, ...]:
        if edge == self.switch:
            raise KeyError(edge)
        return self.to_neighbours.get(edge) or self.to_pods[self.pods[edge]]

    def __iter__(self) -> Iterator[str]:
        return filter(self.__contains__, self.pods)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        """Tells whether it has any route, without counting them all."""
        return bool(self.to_neighbours or self.to_pods)

    @property
    def ecmp_groups(self) -> list[tuple[Port, ...]]:
        """Lists the sets of ports that its entries give, each once."""
        entries = *self.to_neighbours.values(), *self.to_pods.values()
        return list({id(ports): ports for ports in entries}.values())


@dataclass(frozen=True)
class Switch:
    name: str
    ports: tuple[Port, ...]
    buffer: int
    memory: Memory
    routes: Routes = field(default_factory=Routes)
    static_routes: dict[str, Port] = field(default_factory=dict)  # by NIC
    kind: str = "ethernet"
    load_balancing: str = "ecmp"
    pipes: Pipes | None = None
    stride: int = 0  # of routing by destination: so many hosts in a row go one way
    flowlet_gap_ps: int = 0
    scheduling: Scheduling | None = None
    chip: str | None = None


@dataclass(frozen=True)
class PortConfig:
    """The port of a vendor's config that one of the fabric's ports stands for."""

    device: "Config"
    label: str  # its name there

    @property
    def qos(self) -> PortQos:
        """Returns its settings as the config states them, before any key of the scenario."""
        return self.device.ports[self.label]


@dataclass(frozen=True)
class Fabric:
    hosts: dict[str, Host]
    switches: dict[str, Switch]
    ports: dict[str, Port]
    faults: list[Fault] = field(default_factory=list)
    configs: dict[str, PortConfig] = field(default_factory=dict)  # by port
    diagnostics: list["Diagnostic"] = field(default_factory=list)  # on those configs
    host_link_delay_ps: int = 0  # that of `topology.link`, for hosts that are not named
    nics: dict[str, Nic] = field(default_factory=dict)
    overridden_keys: list[str] = field(default_factory=list)  # a note on each that has no effect
    scale_up: ScaleUp | None = None

    @property
    def edge_switches(self) -> list[str]:
        """Lists the switches that have hosts."""
        peers = dict.fromkeys(nic.port.peer for nic in self.nics.values())
        return [peer for peer in peers if peer in self.switches]

    @property
    def pipelined(self) -> dict[str, Pipes]:
        return {name: switch.pipes for name, switch in self.switches.items() if switch.pipes}

    def switchml_job(self, host: str) -> Job | None:
        switch = self.switches.get(self.hosts[host].nics[0].port.peer)
        return switch.pipes.job_of(host) if switch and switch.pipes else None

    @property
    def link_layer(self) -> str:
        """Names the link layer, which is the same throughout."""
        return next(iter(self.ports.values())).qos.link_layer

    @property
    def is_infiniband(self) -> bool:
        return self.link_layer == "infiniband"

    def find_port(self, name: str) -> Port | None:
        """Finds a port by its name, or by `node:peer` or a host's name where that is unique."""
        if name in self.ports:
            return self.ports[name]
        found = self._ports_by_alias.get(name, ())
        return found[0] if len(found) == 1 else None

    def why_no_port(self, name: str) -> str:
        """Explains why `find_port` found none, with the remedy."""
        if found := self._ports_by_alias.get(name):
            names = ", ".join(port.name for port in found[:8])
            return f"'{name}' could be any of {len(found)} ports: name one of {names}"
        return f"there is no port '{name}': {suggest(name, self.ports)}"

    @cached_property
    def _ports_by_alias(self) -> dict[str, list[Port]]:
        aliases = {name: [nic.port for nic in host.nics] for name, host in self.hosts.items()}
        for port in self.ports.values():
            if port.label != port.peer:
                aliases.setdefault(f"{port.node}:{port.peer}", []).append(port)
        return aliases

    def opposite(self, port: Port) -> Port:
        return self.ports[port.peer_port]

    def nic_at(self, port: Port) -> Nic:
        return self.nics.get(port.node) or self.nics[port.name]

    def nics_named(self, name: str) -> Sequence[Nic]:
        """Returns all the NICs of a host, or the one NIC of that name."""
        return self.hosts[name].nics if name in self.hosts else (self.nics[name],)

    def bond_of(self, nic: Nic) -> list[Nic]:
        """Returns the members of its bond, or the NIC alone."""
        return [self.nics[name] for name in nic.bond] or [nic]

    def gpus_of(self, host: str) -> list[tuple[Nic, ...]]:
        """Lists the NICs of each GPU. A host that has no scale-up network counts as one GPU."""
        nics = self.hosts[host].nics
        each = len(nics) // (self.scale_up.gpus if self.scale_up else 1)
        return [nics[first : first + each] for first in range(0, len(nics), each)]

    def nics_of(self, flow: Flow, queue_pair: int = 0) -> list[Nic]:
        """Returns the NICs on which one of a flow's queue pairs starts, as in `flow.hosts`."""
        names = flow.nics[queue_pair % len(flow.nics)] if flow.nics else flow.hosts
        return [self.nics[name] for name in names]

    def next_hops(self, switch: str, nic: str) -> tuple[Port, ...]:
        """Returns the ports that ECMP chooses among. The switch must have a path to the NIC."""
        if static := self.switches[switch].static_routes.get(nic):
            return (static,)
        edge = self.nics[nic].port
        if edge.peer == switch:
            return (self.opposite(edge),)
        return self.switches[switch].routes[edge.peer]

    def hops(self, src: str, dst: str) -> list[tuple[Port, ...]]:
        """Lists, for each step from one NIC to another, every port that ECMP might send from."""
        steps: list[tuple[Port, ...]] = [(self.nics[src].port,)]
        while reached := dict.fromkeys(p.peer for p in steps[-1] if p.peer in self.switches):
            steps.append(tuple(port for node in reached for port in self.next_hops(node, dst)))
        return steps

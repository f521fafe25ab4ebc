"""One RDMA device: a NIC or a bond, with its addresses, queue pairs and registered memory."""

import errno
import struct
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address
from itertools import count
from typing import NamedTuple

from testbed.core.flows import Flow
from testbed.core.measurement import RXE_COUNTERS
from testbed.core.wire import roce_payload
from testbed.fabric import graph
from testbed.verbs.abi import AsyncEvent, Failed, Status
from testbed.verbs.demux import Demux
from testbed.verbs.memory import Span, overlap
from testbed.verbs.process import Process
from testbed.verbs.protocol import Refused
from testbed.verbs.queues import EventPipe
from testbed.verbs.rings import Sge
from testbed.verbs.tally import Tally
from testbed.verbs.wiring import Route, Wiring

IPV4_GID_INDEX = 1
_FIRST_QP = 17
_COUNTERS = (*RXE_COUNTERS, "qkey_violations", "out_of_buffer")


@dataclass(eq=False)
class Region:
    """Registered memory."""

    domain: object
    start: int
    length: int
    iova: int
    access: int
    key: int
    on_stale_use: Callable[[], None]
    unmapped: set[Span] = field(default_factory=set)  # since it was registered


class Device:
    def __init__(self, wiring: Wiring, nic: graph.Nic, number: int, address: IPv4Address) -> None:
        """`number` counts the host's devices. `address` is the one that its programs see."""
        self.wiring, self.nic, self.number, self.address = wiring, nic, number, address
        self.name, self.mtu = f"rxe{number}", roce_payload(nic.port.mtu)
        self.guid = nic.port.mac[:3] + b"\xff\xfe" + nic.port.mac[3:]
        self.gids = [b"\xfe\x80" + bytes(6) + self.guid, bytes(10) + b"\xff\xff" + address.packed]
        self.peers: dict[bytes, Device] = {}  # all devices, by GID
        self.regions: dict[int, Region] = {}
        self.counters = dict.fromkeys(_COUNTERS, 0)
        self.demux = Demux(self.counters)
        self.listeners: dict[EventPipe, None] = {}  # of the port's events
        self.is_up = True
        self.new_qp_number: Callable[[], int] = count(_FIRST_QP).__next__
        self._keys = count(0x10)
        self._links_down: Counter[str] = Counter()

    def new_key(self) -> int:
        number = next(self._keys)
        return number << 8 | number * 167 & 0xFF  # A key that is off by one is not another's.

    def locate(self, domain: object, sges: Sequence[Sge], access: int, fault: Status) -> list[Span]:
        """Checks keys, bounds and rights, and returns where the memory lies in the program."""
        spans = []
        for address, length, key in sges:
            if not length:
                continue
            region = self.regions.get(key)
            if not region or region.domain is not domain or access & ~region.access:
                raise Failed(fault)
            if not region.iova <= address <= region.iova + region.length - length:
                raise Failed(fault)
            spans.append((region.start + address - region.iova, length))
            if region.unmapped and any(overlap(spans[-1], gone) for gone in region.unmapped):
                region.on_stale_use()
        return spans

    def link_changed(self, member: str, is_down: bool) -> None:
        """Tells the programs when the port goes down or comes up. A bond is up with one member."""
        self._links_down[member] += 1 if is_down else -1
        is_up = not all(self._links_down[name] for name in self.nic.bond or [self.nic.name])
        if is_up != self.is_up:
            self.is_up = is_up
            for events in self.listeners:
                events.post(1, AsyncEvent.PORT_ACTIVE if is_up else AsyncEvent.PORT_ERR)

    def reach(self, gid: bytes) -> "Device | None":
        peer = self.peers.get(gid)
        return peer if peer and self.wiring.joins(self.nic, peer.nic) else None


class AddressVector(NamedTuple):
    peer: Device
    traffic_class: int
    flow_label: int

    @classmethod
    def resolve(cls, device: Device, fields: Sequence[int], gid: bytes) -> "AddressVector":
        """`fields` are the flow label, GID index, traffic class, `is_global` and port."""
        flow_label, gid_index, traffic_class, is_global, port = fields
        if not is_global or port != 1 or gid_index >= len(device.gids):
            raise Refused(errno.EINVAL, "an address: RoCE needs is_global, port 1 and GID index 1")
        peer = device.reach(gid)
        if not peer:
            why = f"the GID {IPv6Address(gid)}, which no path leads to"
            raise Refused(errno.ETIMEDOUT, why)  # as when ARP gets no answer
        if peer.gids[gid_index] != gid:
            raise Refused(errno.EINVAL, "an address whose two GIDs have different indexes")
        return cls(peer, traffic_class, flow_label & 0xFFFFF)

    @classmethod
    def of_queue_pair(cls, device: Device, data: bytes) -> "AddressVector":
        """Reads a struct ib_uverbs_qp_dest."""
        gid, *fields = struct.unpack("16sI4xBxB3xBB", data)
        return cls.resolve(device, fields, gid)


class Path:
    """Where one sender's packets go. It follows a bond's failovers."""

    def __init__(
        self, device: Device, process: Process, vector: AddressVector, own_qp: int, far_qp: int
    ) -> None:
        self.device, self.peer, self._far_qp = device, vector.peer, far_qp
        self.flow: Flow = process.launch.flow_to(vector.peer.nic.host)
        self.dscp = vector.traffic_class >> 2 or self.flow.dscp
        wiring, label = device.wiring, vector.flow_label
        self.tally = (
            Tally() if self.peer is device else wiring.tallies[self.flow.index][device.nic.name]
        )
        # The first is how Linux makes a UDP port of a flow label.
        of_label = 0xC000 | (label & 0x3FFF) ^ (label >> 14)
        self._port = (
            of_label if label else wiring.source_port(self.flow, device.nic.index << 24 | own_qp)
        )
        self._routes: dict[tuple[str, str, int], Route] = {}

    def route(self, dscp: int | None = None) -> Route:
        """Returns the route that is in force, on the path's own DSCP unless one is given."""
        wiring, dscp = self.device.wiring, self.dscp if dscp is None else dscp
        members = wiring.members(self.device.nic, self.peer.nic, self._port)
        key = members[0].name, members[1].name, dscp
        if key not in self._routes:
            ends = self._port, dscp, self._far_qp, self.peer.demux
            self._routes[key] = wiring.route(self.flow, members, *ends)
        return self._routes[key]

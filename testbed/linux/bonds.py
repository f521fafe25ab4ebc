"""Makes a `kernel` lab's bonds, and moves their connections off members that have lost a path.

A bond is Linux's own. A failed link's veths stay up, so that what it loses is counted, and the
driver cannot notice. So filters on the bond hash each connection to a member and name that by its
queue_id, which the driver heeds in balance-rr and not in balance-xor. Each state of the links has
its own filters, behind an action that the agent switches on.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from testbed.core.commands import output_of
from testbed.core.crossings import Crossing
from testbed.core.errors import CannotRun
from testbed.fabric.graph import Fabric, Nic
from testbed.fabric.routing import Reachability
from testbed.linux import bpf, namespaces, probes, wiring
from testbed.linux.layout import Layout
from testbed.linux.netlink import Netlink, switch_request
from testbed.linux.rerouting import Reroute

_PROTOCOL, _SOURCE, _DESTINATION, _PORTS = 23, 26, 30, 34  # offsets in a frame
_ICMP = 1
_GOLDEN_RATIO = 0x9E3779B1  # a multiplier that spreads numbers that are close together

# By the members that have a path to them, as numbered in the bond: the destinations' addresses.
_Choices = dict[tuple[int, ...], list[int]]


def make(layout: Layout, reroutes: Sequence[Reroute], seed: int) -> str:
    """Enslaves the members, which must still be down. Returns the tc commands."""
    bonds = [nic for nic in layout.devices.values() if nic.bond]
    if bonds and not probes.has_bonding():
        raise CannotRun("this kernel lacks the bonding driver: use --vm always")
    downs = {reroute.table: reroute.down for reroute in reroutes} if bonds else {}
    views: dict[int | None, Reachability] = {
        table: Reachability(layout.fabric, down) for table, down in downs.items()
    }
    commands = ""
    for bond in bonds:
        name, namespace = layout.interface(bond), layout.namespace(bond.host)
        if namespace is None:
            layout.journal.record("link", name)
        # With no classes, htb runs its filters and passes every packet straight on.
        script = f"qdisc add dev {name} root handle 1: htb direct_qlen 100000\n"
        script += "".join(
            _filters(layout, bond, {**views, None: Reachability(layout.fabric)}, seed)
        )
        with namespaces.inside(namespace):
            output_of(["ip", "-batch", "-"], stdin="\n".join(_links(layout, bond)) + "\n")
            wiring.quieten(name)
            output_of(["tc", "-batch", "-"], stdin=script)
            output_of(["ip", "link", "set", name, "up"])
        commands += f"# the bond of {', '.join(bond.bond)} is {name}\n{script}\n"
    return commands


def add_state(layout: Layout, table: int, view: Reachability, seed: int) -> None:
    """Gives every bond the filters for one more state of the links."""
    for bond in (nic for nic in layout.devices.values() if nic.bond):
        with layout.inside(bond.host):
            script = "".join(_filters(layout, bond, {table: view}, seed))
            output_of(["tc", "-batch", "-"], stdin=script)


class Failover:
    """Switches the filters of every bond to those for one state of the links."""

    def __init__(self, layout: Layout, netlinks: Mapping[str | None, Netlink]) -> None:
        bonds = (nic for nic in layout.devices.values() if nic.bond)
        self._bonds = [(layout.interface(b), netlinks[layout.namespace(b.host)]) for b in bonds]
        self._table: int | None = None

    def select(self, table: int) -> None:
        for name, netlink in self._bonds if table != self._table else ():
            netlink.ask(switch_request(_action_index(name, table), on=True))
            if self._table is not None:
                netlink.ask(switch_request(_action_index(name, self._table), on=False))
        self._table = table


def members_to_avoid(layout: Layout, down: Collection[str]) -> set[str]:
    """Returns the members of bonds that have lost a path which another member still has."""
    intact, view = Reachability(layout.fabric), Reachability(layout.fabric, down)
    avoided = set()
    for bond in (nic for nic in layout.devices.values() if nic.bond):
        for far in layout.devices.values():
            usual = _members_towards(layout.fabric, intact, bond, far)
            left = _members_towards(layout.fabric, view, bond, far) or usual
            avoided |= {bond.bond[number] for number in usual if number not in left}
    return avoided


def name_members(fabric: Fabric, crossings: Sequence[Crossing]) -> None:
    """Replaces the bonds in the crossings by the members that their packets mostly used."""
    sent: dict[object, Counter[str]] = defaultdict(Counter)
    received: dict[object, Counter[str]] = defaultdict(Counter)
    for crossing in crossings:
        key = crossing.src_nic, crossing.dst_nic, crossing.connection
        for name, used in ((crossing.ingress, sent), (crossing.egress, received)):
            if name and (far := fabric.opposite(fabric.ports[name])).node in fabric.hosts:
                used[key][fabric.nic_at(far).name] += crossing.packets
    for crossing in crossings:
        key = crossing.src_nic, crossing.dst_nic, crossing.connection
        crossing.src_nic = _member(fabric, crossing.src_nic, crossing.ingress, sent[key])
        crossing.dst_nic = _member(fabric, crossing.dst_nic, crossing.egress, received[key])


def _member(fabric: Fabric, device: str | None, port: str | None, used: Counter[str]) -> str | None:
    """Returns the member that a crossing's own port faces, or else the one most used."""
    members = fabric.nics[device].bond if device else ()
    facing = (name for name in members if fabric.nics[name].port.peer_port == port)
    return next(facing, None) or max(members, key=used.__getitem__, default=device)


def _links(layout: Layout, bond: Nic) -> Iterator[str]:
    name, members = layout.interface(bond), layout.fabric.bond_of(bond)
    mac, mtu = layout.mac(bond.port).hex(":"), min(member.port.mtu for member in members)
    yield (
        f"link add {name} address {mac} mtu {mtu} numtxqueues {len(members) + 1} "
        "type bond mode balance-rr miimon 0"
    )
    for number, member in enumerate(members):
        veth = layout.veth(member.port)
        yield f"link set {veth} master {name}"
        yield f"link set {veth} type bond_slave queue_id {number + 1}"
        yield f"link set {veth} mtu {member.port.mtu}"  # The driver has given it the bond's.


def _filters(
    layout: Layout, bond: Nic, views: Mapping[int | None, Reachability], seed: int
) -> Iterator[str]:
    name, intact = layout.interface(bond), Reachability(layout.fabric)
    for table, view in views.items():
        choices = _choices(layout, bond, view, intact)
        switch = (
            f"action skbedit mark 0 continue index {_action_index(name, table)}" if table else ""
        )
        for number in range(len(bond.bond)):
            match = bpf.as_tc_match(_program(choices, number, seed))
            place = f"dev {name} parent 1: pref {1 if table else 2} protocol ip"
            yield f"filter add {place} {match} {switch} action skbedit queue_mapping {number + 1}\n"


def _choices(layout: Layout, bond: Nic, view: Reachability, intact: Reachability) -> _Choices:
    """Groups destinations by their live members. One that has none keeps its usual ones."""
    choices: _Choices = defaultdict(list)
    for name, far in layout.devices.items():
        members = _members_towards(layout.fabric, view, bond, far)
        if members := members or _members_towards(layout.fabric, intact, bond, far):
            choices[members].append(int(layout.addresses[name]))
    return choices


def _members_towards(fabric: Fabric, view: Reachability, bond: Nic, far: Nic) -> tuple[int, ...]:
    members = enumerate(fabric.bond_of(bond))
    return tuple(number for number, nic in members if view.nearest(nic, fabric.bond_of(far)))


def _program(choices: _Choices, member: int, seed: int) -> list[bpf.Instruction]:
    """Returns a program that matches the packets which leave by this member."""
    program: list[bpf.Instruction] = []
    largest = max(choices, key=lambda members: len(choices[members]), default=())
    for members, addresses in choices.items():
        if members == largest:
            continue  # It needs no list, since it takes all that the others leave.
        program.append((bpf.LOAD_WORD, 0, 0, _DESTINATION))
        for left, address in zip(range(len(addresses), 0, -1), addresses, strict=True):
            program += [(bpf.JUMP_IF_EQUAL, 0, 1, address), (bpf.JUMP, 0, 0, 2 * left - 1)]
        verdict = _verdict(members, member, seed)
        program += [(bpf.JUMP, 0, 0, len(verdict)), *verdict]
    return program + _verdict(largest, member, seed)


def _verdict(members: tuple[int, ...], member: int, seed: int) -> list[bpf.Instruction]:
    """Hashes the ports, and the part of each address that is the same in every lab."""
    if member not in members:
        return [bpf.MISS]
    program = [(bpf.LOAD_BYTE, 0, 0, _PROTOCOL), (bpf.JUMP_IF_EQUAL, 1, 0, _ICMP)]
    program += [(bpf.LOAD_WORD, 0, 0, _PORTS), (bpf.ADD, 0, 0, seed)]
    for offset in (_SOURCE, _DESTINATION):
        program += [(bpf.MULTIPLY, 0, 0, _GOLDEN_RATIO), (bpf.COPY_TO_X, 0, 0, 0)]
        program += [(bpf.LOAD_WORD, 0, 0, offset), (bpf.AND, 0, 0, 0xFFF), (bpf.XOR_X, 0, 0, 0)]
    program += [(bpf.MULTIPLY, 0, 0, _GOLDEN_RATIO), (bpf.SHIFT_RIGHT, 0, 0, 16)]
    program += [(bpf.MULTIPLY, 0, 0, len(members)), (bpf.SHIFT_RIGHT, 0, 0, 16)]
    return [*program, (bpf.JUMP_IF_EQUAL, 1, 0, members.index(member)), bpf.MISS, bpf.MATCH]


def _action_index(bond: str, table: int) -> int:
    """Action numbers are common to a namespace, which may be the machine's own."""
    return zlib.crc32(f"{bond} {table}".encode()) >> 3 | 1 << 29

"""Brings a lab's links up, and gives it addresses and routes."""

import contextlib
import socket
import zlib
from collections import defaultdict
from collections.abc import Sequence
from ipaddress import IPv4Network, collapse_addresses

from testbed.fabric.graph import Port, Switch
from testbed.linux import namespaces, requests
from testbed.linux.lab import Lab
from testbed.linux.netlink import Netlink
from testbed.model.commands import output_of
from testbed.model.errors import LabFailure
from testbed.model.flows import Flow

_LOOPBACK = 1
_FIRST_TABLE = 0x7B000000
_RULE_PRIORITY = 90  # ahead of the rules that VPNs and container engines add
_RTO_MIN_MS = (200, 30_000)
# One key hashes for all namespaces, so each tier hashes other fields lest its choice repeat the
# last tier's. All have both addresses and the source port.
_HASH_FIELDS = (0x37, 0x33, 0x17, 0x13)


def route(lab: Lab, flows: Sequence[Flow], seed: int) -> None:
    rto_ms = lab.wall_ns(max(flow.timeout_ps for flow in _maybe_tcp(flows))) // 10**6
    rto_ms = min(max(rto_ms, _RTO_MIN_MS[0]), _RTO_MIN_MS[1])
    for name, ports in lab.ports_by_namespace.items():
        with namespaces.inside(name), Netlink() as netlink:
            if name:
                netlink.ask(requests.bring_up(_LOOPBACK))
            indexes = {port.index: _bring_up(lab, netlink, port) for port in ports}
            if switch := lab.fabric.switches.get(ports[0].node):
                _route_switch(lab, netlink, switch, indexes, seed)
            else:
                for port in ports:
                    _route_host(lab, netlink, port.node, indexes[port.index], rto_ms)
    if lab.rdma_hosts:
        _steer_rdma_hosts(lab, flows)


def add_own_loopbacks(lab: Lab) -> None:
    """Sockets that are bound to an RDMA host's link cannot use the machine's loopback route."""
    links = {host: lab.veth(lab.fabric.hosts[host].port) for host in lab.rdma_hosts}
    if script := "".join(
        f"route add local 127.0.0.0/8 dev {link} table {_departure_table(lab, host)}\n"
        for host, link in links.items()
    ):
        output_of(["ip", "-batch", "-"], stdin=script)


def steer_unbound(lab: Lab, near: str, far: str, instead_of: str | None) -> None:
    """What is sent to `far` with no source address leaves from `near`."""
    script = ""
    for verb, host in (("add", near), ("del", instead_of)):
        if host:
            rule = ["priority", str(_RULE_PRIORITY + 1), *_unbound(lab, host, far)]
            if rule not in lab.journal.entries("rule"):
                lab.journal.record("rule", rule)
            script += f"rule {verb} {' '.join(rule)}\n"
    with contextlib.suppress(LabFailure):  # The traffic may have that very rule.
        output_of(["ip", "-force", "-batch", "-"], stdin=script)


def _unbound(lab: Lab, near: str, far: str) -> list[str]:
    return ["to", str(lab.addresses[far]), "iif", "lo", "table", str(_departure_table(lab, near))]


def _maybe_tcp(flows: Sequence[Flow]) -> Sequence[Flow]:
    """Under a congestion control, rxe's timeouts are far longer than TCP needs."""
    return [flow for flow in flows if not flow.uses_rxe] or flows


def _bring_up(lab: Lab, netlink: Netlink, port: Port) -> int:
    """Gives the index of the port's veth."""
    if port.peer not in lab.modelled:
        netlink.ask(requests.bring_up(socket.if_nametoindex(lab.wire(port))))
    index = socket.if_nametoindex(lab.veth(port))
    netlink.ask(requests.bring_up(index))
    return index


def _route_switch(
    lab: Lab, netlink: Netlink, switch: Switch, indexes: dict[int, int], seed: int
) -> None:
    namespaces.sysctl("net/ipv4/fib_multipath_hash_policy").write_text("3")
    fields = _HASH_FIELDS[_tier(lab, switch) % len(_HASH_FIELDS)]
    namespaces.sysctl("net/ipv4/fib_multipath_hash_fields").write_text(str(fields))
    if (key := namespaces.sysctl("net/ipv4/fib_multipath_hash_seed")).exists():
        key.write_text(str(zlib.crc32(f"{seed} {switch.name}".encode()) >> 1 | 1))
    for port in switch.ports:
        netlink.ask(requests.add_gateway(indexes[port.index], lab.fabric.opposite(port).mac))
    by_way: dict[tuple[int, ...], list[IPv4Network]] = defaultdict(list)
    for host, address in lab.addresses.items():
        ports = lab.fabric.next_hops(switch.name, host)
        by_way[tuple(indexes[port.index] for port in ports)].append(IPv4Network(int(address)))
    for way, addresses in by_way.items():
        for prefix in collapse_addresses(addresses):
            netlink.ask(requests.add_route(prefix, way))
    # A switch forwards and is otherwise silent: ICMP errors would be packets that nobody sent.
    netlink.ask(requests.silence(_RULE_PRIORITY))


def _tier(lab: Lab, switch: Switch) -> int:
    edges = {host.port.peer for host in lab.fabric.hosts.values()}
    nodes, tier = {switch.name}, 0
    while not nodes & edges:
        nodes = {port.peer for node in nodes for port in lab.fabric.switches[node].ports}
        tier += 1
    return tier


def _route_host(lab: Lab, netlink: Netlink, host: str, index: int, rto_ms: int) -> None:
    address, table = lab.addresses[host], requests.MAIN_TABLE
    netlink.ask(requests.add_address(index, address))
    netlink.ask(requests.add_gateway(index, lab.fabric.opposite(lab.fabric.hosts[host].port).mac))
    if host in lab.rdma_hosts:
        # While the address is in the local table, its neighbours here reach it through loopback.
        netlink.ask(requests.local_route(index, address, requests.LOCAL_TABLE, present=False))
        netlink.ask(requests.local_route(index, address, _arrival_table(lab), present=True))
        table = _departure_table(lab, host)
    netlink.ask(requests.add_route(lab.block, (index,), table, rto_ms))


def _arrival_table(lab: Lab) -> int:
    return _FIRST_TABLE + lab.journal.slot * lab.block.num_addresses


def _departure_table(lab: Lab, host: str) -> int:
    return _arrival_table(lab) + 1 + lab.fabric.hosts[host].index


def _steer_rdma_hosts(lab: Lab, flows: Sequence[Flow]) -> None:
    """Rules that force these hosts' packets through the fabric, though they share a namespace."""

    def leave_by(host: str) -> list[str]:
        return ["table", str(_departure_table(lab, host))]

    bound, unbound = [], {}
    for host in sorted(lab.rdma_hosts):
        veth = lab.veth(lab.fabric.hosts[host].port)
        bound += [
            ["iif", veth, "table", str(_arrival_table(lab))],
            ["from", str(lab.addresses[host]), "iif", "lo", *leave_by(host)],
            ["oif", veth, *leave_by(host)],
        ]
    # A program that binds no address is taken for the first host that talks to its destination.
    for flow in (flow for flow in flows if flow.program and flow.dst):
        for near, far in (flow.hosts, flow.hosts[::-1]):
            if near in lab.rdma_hosts and far not in unbound:
                unbound[far] = _unbound(lab, near, far)
    no_way_out = [[way, str(lab.block), "unreachable"] for way in ("to", "from")]
    rules = [
        ["priority", str(priority), *rule]
        for priority, group in enumerate((bound, [*unbound.values()], no_way_out), _RULE_PRIORITY)
        for rule in group
    ]
    for rule in rules:
        lab.journal.record("rule", rule)
    output_of(["ip", "-batch", "-"], stdin="".join(f"rule add {' '.join(r)}\n" for r in rules))
    if any(flow.program and lab.rdma_hosts.intersection(flow.hosts) for flow in flows):
        # Outside the local table, bind() no longer knows the addresses.
        lab.journal.set_sysctl("net/ipv4/ip_nonlocal_bind", "1")

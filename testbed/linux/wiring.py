"""Makes a lab's namespaces and links."""

import fcntl
import os
import socket
import struct
from array import array
from ipaddress import IPv4Network
from pathlib import Path

from pyroute2 import IPRoute, netns

from testbed.fabric.graph import Port
from testbed.linux import namespaces
from testbed.linux.lab import BLOCKS, Lab
from testbed.model.pause import PRIORITIES

_SIOCETHTOOL, _ETHTOOL_SET_TX_CHECKSUM = 0x8946, 0x17
_SWITCH_SYSCTLS = {
    "net/ipv4/ip_forward": "1",
    "net/ipv4/ip_forward_update_priority": "0",  # Keep the priority that the ingress port chose.
    "net/ipv4/conf/all/rp_filter": "0",
    "net/ipv4/conf/default/rp_filter": "0",
}


def slots_in_use() -> set[int]:
    """The blocks in which the machine itself has an address or a route."""
    lines = Path("/proc/thread-self/net/fib_trie").read_text().splitlines()
    known = [IPv4Network(line.split()[-1]) for line in lines if "|-- 198.1" in line]
    return {slot for slot, block in enumerate(BLOCKS) if any(map(block.overlaps, known))}


def make_namespaces(lab: Lab) -> None:
    for node in (*lab.fabric.switches, *lab.fabric.hosts):
        if node not in lab.modelled and (name := lab.namespace(node)):
            _make_namespace(lab, name, _sysctls(lab, node))


def _sysctls(lab: Lab, node: str) -> dict[str, str]:
    if node in lab.fabric.switches:
        return _SWITCH_SYSCTLS
    asks = lab.fabric.hosts[node].nic.tcp_ecn
    return {} if asks is None else {"net/ipv4/tcp_ecn": "1" if asks else "2"}


def make_links(lab: Lab) -> None:
    """Both ends of a veth are born in their own namespaces, since moving one is slow."""
    for port in lab.ports_by_namespace.get(None, ()):
        lab.journal.record("link", lab.veth(port))
        lab.journal.record("link", lab.wire(port))
    with IPRoute() as netlink:
        for port in lab.fabric.ports.values():
            opposite = lab.fabric.opposite(port)
            if port.index < opposite.index:
                netlink.link("add", kind="veth", peer=_end(lab, opposite), **_end(lab, port))
            netlink.link("add", kind="ifb", ifname=lab.wire(port), **_placement(lab, port))
    for port in lab.ports_by_namespace.get(None, ()):
        _quieten(lab.veth(port))
        _disable_ipv6(lab.wire(port))


def make_edge(lab: Lab) -> None:
    """A veth from each real host to the namespace where the modelled fabric takes over.

    The far end keeps an address of its own, so that its stack ignores what the host sends.
    """
    _make_namespace(lab, lab.edge, {})
    cabled = [port for ports in lab.ports_by_namespace.values() for port in ports]
    for port in lab.ports_by_namespace.get(None, ()):
        lab.journal.record("link", lab.veth(port))
    with IPRoute() as netlink:
        for port in cabled:
            far = {"ifname": lab.wire(port), "mtu": port.mtu, "net_ns_fd": lab.edge}
            netlink.link("add", kind="veth", peer=far, **_end(lab, port) | {"num_tx_queues": 1})
    with namespaces.inside(lab.edge), IPRoute() as netlink:
        for port in cabled:
            netlink.link("set", index=socket.if_nametoindex(lab.wire(port)), state="up")
    for namespace, ports in lab.ports_by_namespace.items():
        with namespaces.inside(namespace):
            for port in ports:
                _quieten(lab.veth(port))
                _checksum_in_software(lab.veth(port))


def _make_namespace(lab: Lab, name: str, sysctls: dict[str, str]) -> None:
    lab.journal.record("namespace", name)
    with namespaces.scratch():
        netns.attach(name, os.getpid())
        _disable_ipv6("default")
        for key, value in sysctls.items():
            namespaces.sysctl(key).write_text(value)


def _quieten(device: str) -> None:
    _disable_ipv6(device)
    namespaces.sysctl(f"net/ipv4/conf/{device}/forwarding").write_text("0")


def _checksum_in_software(device: str) -> None:
    """A veth leaves checksums undone, and segments unsplit, for a receiver that trusts it."""
    command = array("I", (_ETHTOOL_SET_TX_CHECKSUM, 0))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        request = struct.pack("16sP16x", device.encode(), command.buffer_info()[0])
        fcntl.ioctl(control, _SIOCETHTOOL, request)


def _end(lab: Lab, port: Port) -> dict[str, object]:
    return {
        "ifname": lab.veth(port),
        "address": port.mac.hex(":"),
        "mtu": port.mtu,
        "gso_max_segs": 1,  # so that queues and counters see the frames of a real wire
        "num_tx_queues": len(PRIORITIES) if port.node in lab.fabric.hosts else 1,
        **_placement(lab, port),
    }


def _placement(lab: Lab, port: Port) -> dict[str, object]:
    name = lab.namespace(port.node)
    return {"net_ns_fd": name} if name else {"net_ns_pid": os.getpid()}


def _disable_ipv6(device: str) -> None:
    # Its router solicitations would show in the counters.
    switch = namespaces.sysctl(f"net/ipv6/conf/{device}/disable_ipv6")
    if switch.exists():
        switch.write_text("1")

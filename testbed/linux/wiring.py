"""Makes a lab's namespaces and links."""

import contextlib
import fcntl
import socket
import struct
import threading
from array import array
from collections.abc import Iterator

from pyroute2 import netns

from testbed.fabric.graph import Port
from testbed.linux import namespaces, requests
from testbed.linux.lab import Lab
from testbed.linux.netlink import Netlink
from testbed.model.pause import PRIORITIES

_SIOCETHTOOL, _ETHTOOL_SET_TX_CHECKSUM = 0x8946, 0x17
_SIOCGIFMTU = 0x8921
# TCP's tail-loss probe waits 2 ms beyond two round trips, and nothing scales that. From this scale
# it would come after the shortest RTO, 200 ms on the wall clock, so the RTO takes its place.
_SCALE_WITHOUT_PROBES = 100
_SWITCH_SYSCTLS = {
    "net/ipv4/ip_forward": "1",
    "net/ipv4/ip_forward_update_priority": "0",  # Keep the priority that the ingress port chose.
    "net/ipv4/conf/all/rp_filter": "0",
    "net/ipv4/conf/default/rp_filter": "0",
}


def make_namespaces(lab: Lab) -> None:
    for node in (*lab.fabric.switches, *lab.fabric.hosts):
        if node not in lab.modelled and (name := lab.namespace(node)):
            _make_namespace(lab, name, _sysctls(lab, node))


def _sysctls(lab: Lab, node: str) -> dict[str, str]:
    if node in lab.fabric.switches:
        return _SWITCH_SYSCTLS
    sysctls = {}
    if (asks := lab.fabric.hosts[node].nic.tcp_ecn) is not None:
        sysctls["net/ipv4/tcp_ecn"] = "1" if asks else "2"
    if lab.time_scale >= _SCALE_WITHOUT_PROBES:
        sysctls["net/ipv4/tcp_early_retrans"] = "0"
    return sysctls


def make_links(lab: Lab) -> None:
    """Both ends of a veth are born in their own namespaces, since moving one is slow."""
    for port in lab.ports_by_namespace.get(None, ()):
        lab.journal.record("link", lab.veth(port))
        lab.journal.record("link", lab.wire(port))
    with Netlink() as netlink:
        for port in lab.fabric.ports.values():
            opposite = lab.fabric.opposite(port)
            with _placement(lab.namespace(port.node)) as here:
                if port.index < opposite.index:
                    with _placement(lab.namespace(opposite.node)) as there:
                        ends = _end(lab, port) | here, _end(lab, opposite) | there
                        netlink.ask(requests.add_veth(*ends))
                netlink.ask(requests.add_ifb({"IFLA_IFNAME": lab.wire(port), **here}))
    for port in lab.ports_by_namespace.get(None, ()):
        _quieten(lab.veth(port))
        disable_ipv6(lab.wire(port))


def make_edge(lab: Lab) -> None:
    """A veth from each real host to the namespace where the modelled fabric takes over.

    The far end keeps an address of its own, so that its stack ignores what the host sends.
    """
    _make_namespace(lab, lab.edge, {})
    cabled = [port for ports in lab.ports_by_namespace.values() for port in ports]
    for port in lab.ports_by_namespace.get(None, ()):
        lab.journal.record("link", lab.veth(port))
    with Netlink() as netlink, _placement(lab.edge) as edge:
        for port in cabled:
            far = {"IFLA_IFNAME": lab.wire(port), "IFLA_MTU": port.mtu, **edge}
            with _placement(lab.namespace(port.node)) as here:
                near = _end(lab, port) | here | {"IFLA_NUM_TX_QUEUES": 1}
                netlink.ask(requests.add_veth(near, far))
    with namespaces.inside(lab.edge), Netlink() as netlink:
        for port in cabled:
            netlink.ask(requests.bring_up(socket.if_nametoindex(lab.wire(port))))
    for namespace, ports in lab.ports_by_namespace.items():
        with namespaces.inside(namespace):
            for port in ports:
                _quieten(lab.veth(port))
                _checksum_in_software(lab.veth(port))


def make_like_a_wire(device: str, mtu: int) -> None:
    """For a veth that someone else has made, in the current namespace."""
    settings = {"IFLA_MTU": mtu, "IFLA_GSO_MAX_SEGS": 1}
    with Netlink() as netlink:
        netlink.ask(requests.change_link(socket.if_nametoindex(device), settings))
    _checksum_in_software(device)


def mtu_of(device: str) -> int:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        reply = fcntl.ioctl(control, _SIOCGIFMTU, struct.pack("16s24x", device.encode()))
    return int(struct.unpack_from("16xi", reply)[0])


def _make_namespace(lab: Lab, name: str, sysctls: dict[str, str]) -> None:
    lab.journal.record("namespace", name)
    with namespaces.scratch():
        # Given the process's id, pyroute2 would name the main thread's namespace: the machine's.
        netns.attach(name, threading.get_native_id())
        disable_ipv6("default")
        for key, value in sysctls.items():
            namespaces.sysctl(key).write_text(value)


def _quieten(device: str) -> None:
    disable_ipv6(device)
    namespaces.sysctl(f"net/ipv4/conf/{device}/forwarding").write_text("0")


def _checksum_in_software(device: str) -> None:
    """A veth leaves checksums undone, and segments unsplit, for a receiver that trusts it."""
    command = array("I", (_ETHTOOL_SET_TX_CHECKSUM, 0))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        request = struct.pack("16sP16x", device.encode(), command.buffer_info()[0])
        fcntl.ioctl(control, _SIOCETHTOOL, request)


def _end(lab: Lab, port: Port) -> dict[str, object]:
    return {
        "IFLA_IFNAME": lab.veth(port),
        "IFLA_ADDRESS": port.mac.hex(":"),
        "IFLA_MTU": port.mtu,
        "IFLA_GSO_MAX_SEGS": 1,  # so that queues and counters see the frames of a real wire
        "IFLA_NUM_TX_QUEUES": len(PRIORITIES) if port.node in lab.fabric.hosts else 1,
        "IFLA_NUM_RX_QUEUES": 1,  # and not one for each CPU, each with its files in sysfs
    }


@contextlib.contextmanager
def _placement(namespace: str | None) -> Iterator[dict[str, object]]:
    """Given a name, pyroute2 would close the namespace's file before the request is sent."""
    with namespaces.opened(namespace) as file:
        yield {"IFLA_NET_NS_FD": file.fileno()}


def disable_ipv6(device: str) -> None:
    # Its router solicitations would show in the counters.
    switch = namespaces.sysctl(f"net/ipv6/conf/{device}/disable_ipv6")
    if switch.exists():
        switch.write_text("1")

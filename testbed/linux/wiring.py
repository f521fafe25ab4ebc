"""Makes a lab's namespaces and links."""

import contextlib
import fcntl
import os
import socket
import struct
import threading
from array import array
from collections.abc import Iterator
from pathlib import Path

from pyroute2 import netns

from testbed.core.commands import output_of
from testbed.core.errors import LabFailure
from testbed.core.pause import PRIORITIES
from testbed.fabric.graph import Nic, Port
from testbed.linux import namespaces, requests
from testbed.linux.layout import Layout
from testbed.linux.netlink import Netlink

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


def make_namespaces(layout: Layout) -> None:
    for node in (*layout.fabric.switches, *layout.fabric.hosts):
        if node not in layout.modelled and (name := layout.namespace(node)):
            _make_namespace(layout, name, _sysctls(layout, node))


def _sysctls(layout: Layout, node: str) -> dict[str, str]:
    if node in layout.fabric.switches:
        return _SWITCH_SYSCTLS
    sysctls = {}
    if (asks := layout.fabric.hosts[node].nics[0].settings.tcp_ecn) is not None:
        sysctls["net/ipv4/tcp_ecn"] = "1" if asks else "2"
    if layout.time_scale >= _SCALE_WITHOUT_PROBES:
        sysctls["net/ipv4/tcp_early_retrans"] = "0"
    return sysctls


def make_links(layout: Layout) -> None:
    """Makes the veths and ifbs, each in its own namespace, since moving one is slow."""
    for port in layout.ports_by_namespace.get(None, ()):
        layout.journal.record("link", layout.veth(port))
        layout.journal.record("link", layout.wire(port))
    with Netlink() as netlink:
        for port in layout.fabric.ports.values():
            opposite = layout.fabric.opposite(port)
            with _placement(layout.namespace(port.node)) as here:
                if port.index < opposite.index:
                    with _placement(layout.namespace(opposite.node)) as there:
                        ends = _end(layout, port) | here, _end(layout, opposite) | there
                        netlink.ask(requests.add_veth(*ends))
                netlink.ask(requests.add_ifb({"IFLA_IFNAME": layout.wire(port), **here}))
    for port in layout.ports_by_namespace.get(None, ()):
        quieten(layout.veth(port))
        disable_ipv6(layout.wire(port))


def keep_frames_in_order(layout: Layout) -> None:
    """Has one CPU receive for every veth.

    A veth hands each frame to the CPU that sent it, so a CPU that is held up can be overtaken.
    """
    if (os.cpu_count() or 1) == 1 or not Path("/sys/class/net/lo/queues/rx-0/rps_cpus").exists():
        return
    word, bit = divmod(min(os.sched_getaffinity(0)), 32)
    mask = f"{1 << bit:x}" + ",0" * word
    for namespace, ports in layout.ports_by_namespace.items():
        files = [f"/sys/class/net/{layout.veth(port)}/queues/rx-0/rps_cpus" for port in ports]
        inside = ["ip", "netns", "exec", namespace] if namespace else []  # for its own sysfs
        with contextlib.suppress(LabFailure):  # A container may refuse.
            output_of([*inside, "tee", *files], stdin=mask)


def make_edge(layout: Layout, gso_segments: int) -> None:
    """Makes a veth from each real NIC to the namespace where the modelled fabric takes over.

    The far end keeps an address of its own, so that its stack ignores what the host sends.
    Linux splits a burst of up to `gso_segments` into frames after the gate, and before the tap.
    """
    _make_namespace(layout, layout.edge, {})
    cabled = [port for ports in layout.ports_by_namespace.values() for port in ports]
    for port in layout.ports_by_namespace.get(None, ()):
        layout.journal.record("link", layout.veth(port))
    with Netlink() as netlink, _placement(layout.edge) as edge:
        for port in cabled:
            far = {"IFLA_IFNAME": layout.wire(port), "IFLA_MTU": port.mtu, **edge}
            with _placement(layout.namespace(port.node)) as here:
                near = _end(layout, port) | here
                near |= {"IFLA_NUM_TX_QUEUES": 1, "IFLA_GSO_MAX_SEGS": gso_segments}
                netlink.ask(requests.add_veth(near, far))
    with namespaces.inside(layout.edge), Netlink() as netlink:
        for port in cabled:
            netlink.ask(requests.bring_up(socket.if_nametoindex(layout.wire(port))))
    for namespace, ports in layout.ports_by_namespace.items():
        with namespaces.inside(namespace):
            for port in ports:
                quieten(layout.veth(port))
                _checksum_in_software(layout.veth(port))


def set_dormant(layout: Layout, nic: Nic, dormant: bool) -> None:
    """Shows a host that its link is down. Taking the carrier away would lose packets uncounted."""
    with contextlib.suppress(OSError), layout.inside(nic.host), Netlink() as netlink:
        netlink.ask(requests.set_dormant(socket.if_nametoindex(layout.interface(nic)), dormant))


def make_like_a_wire(device: str, mtu: int) -> None:
    """Turns off the offloads of a veth that someone else has made, in the current namespace."""
    settings = {"IFLA_MTU": mtu, "IFLA_GSO_MAX_SEGS": 1}
    with Netlink() as netlink:
        netlink.ask(requests.change_link(socket.if_nametoindex(device), settings))
    _checksum_in_software(device)


def mtu_of(device: str) -> int:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        reply = fcntl.ioctl(control, _SIOCGIFMTU, struct.pack("16s24x", device.encode()))
    return int(struct.unpack_from("16xi", reply)[0])


def _make_namespace(layout: Layout, name: str, sysctls: dict[str, str]) -> None:
    layout.journal.record("namespace", name)
    with namespaces.scratch():
        # Given the process's id, pyroute2 would name the main thread's namespace: the machine's.
        netns.attach(name, threading.get_native_id())
        disable_ipv6("default")
        for key, value in sysctls.items():
            namespaces.sysctl(key).write_text(value)


def quieten(device: str) -> None:
    """Keeps a link in the machine's own namespace from speaking IPv6 and from forwarding."""
    disable_ipv6(device)
    namespaces.sysctl(f"net/ipv4/conf/{device}/forwarding").write_text("0")


def _checksum_in_software(device: str) -> None:
    """Turns off the offload with which a veth leaves checksums undone and segments unsplit."""
    command = array("I", (_ETHTOOL_SET_TX_CHECKSUM, 0))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        request = struct.pack("16sP16x", device.encode(), command.buffer_info()[0])
        fcntl.ioctl(control, _SIOCETHTOOL, request)


def _end(layout: Layout, port: Port) -> dict[str, object]:
    return {
        "IFLA_IFNAME": layout.veth(port),
        "IFLA_ADDRESS": layout.mac(port).hex(":"),
        "IFLA_MTU": port.mtu,
        "IFLA_GSO_MAX_SEGS": 1,  # so that queues and counters see the frames of a real wire
        "IFLA_NUM_TX_QUEUES": len(PRIORITIES) if port.node in layout.fabric.hosts else 1,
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

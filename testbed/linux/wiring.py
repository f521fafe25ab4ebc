"""Makes a lab's namespaces and links."""

import os
from ipaddress import IPv4Network
from pathlib import Path

from pyroute2 import IPRoute, netns

from testbed.fabric.graph import Port
from testbed.linux import namespaces
from testbed.linux.lab import BLOCKS, Lab
from testbed.model.pause import PRIORITIES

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
        if name := lab.namespace(node):
            lab.journal.record("namespace", name)
            with namespaces.scratch():
                netns.attach(name, os.getpid())
                _disable_ipv6("default")
                for key, value in _SWITCH_SYSCTLS.items() if node in lab.fabric.switches else ():
                    namespaces.sysctl(key).write_text(value)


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
        _disable_ipv6(lab.veth(port))
        _disable_ipv6(lab.wire(port))
        namespaces.sysctl(f"net/ipv4/conf/{lab.veth(port)}/forwarding").write_text("0")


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

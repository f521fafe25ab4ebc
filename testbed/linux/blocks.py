"""Keeps labs out of the addresses that the machine has a use for."""

import re
from ipaddress import IPv4Network
from pathlib import Path

from testbed.linux.journal import SLOTS
from testbed.linux.lab import BLOCKS, RANGE
from testbed.model.errors import CannotRun

# An address, and beneath it a line for each prefix that starts there, in any table.
_LEAF = re.compile(r"\|-- (198\.1[89]\.\S+)((?:\n +/.*)+)")


def slots_to_avoid(has_rdma_hosts: bool = False) -> set[int]:
    """Only RDMA hosts share the machine's routes, so other labs can do without a free block."""
    trie = Path("/proc/thread-self/net/fib_trie").read_text()
    routes = [
        IPv4Network(f"{address}/{length}")
        for address, lines in _LEAF.findall(trie)
        for length in re.findall(r"/(\d+)", lines)
    ]
    routed = {slot for slot in range(SLOTS) if any(map(BLOCKS[slot].overlaps, routes))}
    if len(routed) < SLOTS:
        return routed
    if has_rdma_hosts:
        raise CannotRun(
            f"this machine has routes to all of {RANGE}, as some VPNs do, and RDMA hosts need "
            "a part of it: use --vm always"
        )
    return set()

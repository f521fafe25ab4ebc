"""Soft-RoCE devices."""

import contextlib
import math
from ipaddress import IPv6Address
from pathlib import Path

from testbed.linux.lab import Lab
from testbed.linux.processes import wait_until
from testbed.model.commands import output_of
from testbed.model.errors import CannotRun, LabFailure
from testbed.model.measurement import RXE_COUNTERS
from testbed.model.wire import ROCE_PORT

PLACEMENT = (
    "rxe placement: RDMA hosts share the machine's own namespace, where rxe listens, and policy "
    "routing forces their packets through the fabric."
)
_GIDS_TO_SEARCH = 16
_TIMEOUT_UNIT_NS = 4096
_SHORTEST_TIMEOUT = 14  # 67 ms, the usual default; rxe counts in jiffies


def add_devices(lab: Lab) -> None:
    for host in sorted(lab.rdma_hosts):
        device, veth = lab.rdma_device(host), lab.veth(lab.fabric.hosts[host].port)
        lab.journal.record("rdma", device)
        output_of(["rdma", "link", "add", device, "type", "rxe", "netdev", veth])
    if lab.rdma_hosts and not is_listening():
        raise CannotRun("rxe does not listen in this network namespace: use --vm always")


def is_listening() -> bool:
    """Before Linux 7.1, a device in any namespace but the first appears and carries nothing."""
    sockets = Path("/proc/thread-self/net/udp").read_text()
    return f" 00000000:{ROCE_PORT:04X} " in sockets


def gid_index(lab: Lab, host: str) -> int:
    """Of the host's IPv4 address. Index 0 is link-local, and a program that uses it hangs."""
    wanted = IPv6Address(f"::ffff:{lab.addresses[host]}")
    found: list[int] = []

    def search() -> list[int]:
        for index in range(_GIDS_TO_SEARCH):
            with contextlib.suppress(OSError):
                if IPv6Address((_port(lab, host) / f"gids/{index}").read_text().strip()) == wanted:
                    found.append(index)
                    break
        return found

    if not wait_until(search, 10):
        raise LabFailure(f"{lab.rdma_device(host)} has no GID for {lab.addresses[host]}")
    return found[0]


def qp_timeout(lab: Lab, timeout_ps: int) -> int:
    """The exponent that verbs take, for the slowed clock."""
    exponent = math.ceil(math.log2(max(lab.wall_ns(timeout_ps) / _TIMEOUT_UNIT_NS, 1)))
    return min(max(exponent, _SHORTEST_TIMEOUT), 31)


def counters(lab: Lab, host: str) -> dict[str, int]:
    folder = _port(lab, host) / "hw_counters"
    return {name: int((folder / name).read_text()) for name in RXE_COUNTERS}


def _port(lab: Lab, host: str) -> Path:
    return Path("/sys/class/infiniband", lab.rdma_device(host), "ports/1")

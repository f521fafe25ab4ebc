"""Soft-RoCE devices."""

import contextlib
import math
from ipaddress import IPv6Address
from pathlib import Path

from testbed.core.commands import output_of
from testbed.core.errors import CannotRun, LabFailure
from testbed.core.measurement import RXE_COUNTERS
from testbed.core.wire import ROCE_PORT
from testbed.fabric.graph import Nic
from testbed.linux.layout import Layout
from testbed.linux.processes import wait_until

PLACEMENT = (
    "rxe placement: RDMA hosts share the machine's own namespace, where rxe listens, and policy "
    "routing forces their packets through the fabric."
)
WINDOW_PACKETS = 128  # that a reliable queue pair sends before it waits for an ACK
_GIDS_TO_SEARCH = 16
_TIMEOUT_UNIT_NS = 4096
_SHORTEST_TIMEOUT = 14  # 67 ms, the usual default; rxe counts in jiffies


def add_devices(layout: Layout) -> None:
    for nic in layout.rdma_devices:
        device, link = layout.rdma_device(nic), layout.interface(nic)
        layout.journal.record("rdma", device)
        with layout.inside(nic.host):
            output_of(["rdma", "link", "add", device, "type", "rxe", "netdev", link])
            if not is_listening():
                raise CannotRun("rxe does not listen in this network namespace: use --vm always")


def is_listening() -> bool:
    """Says whether rxe listens here. Before Linux 7.1 it does only in the first namespace."""
    sockets = Path("/proc/thread-self/net/udp").read_text()
    return f" 00000000:{ROCE_PORT:04X} " in sockets


def gid_index(layout: Layout, nic: Nic) -> int:
    """Returns the index of the NIC's IPv4 address. A program that uses the link-local 0 hangs."""
    wanted = IPv6Address(f"::ffff:{layout.addresses[nic.name]}")

    def has_it(index: int) -> bool:
        with contextlib.suppress(OSError):
            return IPv6Address((_port(layout, nic) / f"gids/{index}").read_text().strip()) == wanted
        return False

    if not wait_until(lambda: any(map(has_it, range(_GIDS_TO_SEARCH))), 10):
        raise LabFailure(f"{layout.rdma_device(nic)} has no GID for {layout.addresses[nic.name]}")
    return next(filter(has_it, range(_GIDS_TO_SEARCH)))


def qp_timeout(layout: Layout, timeout_ps: int) -> int:
    """Returns the exponent that verbs take, for the slowed clock."""
    exponent = math.ceil(math.log2(max(layout.wall_ns(timeout_ps) / _TIMEOUT_UNIT_NS, 1)))
    return min(max(exponent, _SHORTEST_TIMEOUT), 31)


def timeout_s(exponent: int) -> float:
    return (_TIMEOUT_UNIT_NS << min(exponent, 31)) / 1e9


def counters(layout: Layout, host: str) -> dict[str, int]:
    """Adds up the counters of the host's devices."""
    folders = [_port(layout, nic) / "hw_counters" for nic in layout.devices_of(host)]
    return {name: sum(int((f / name).read_text()) for f in folders) for name in RXE_COUNTERS}


def _port(layout: Layout, nic: Nic) -> Path:
    return Path("/sys/class/infiniband", layout.rdma_device(nic), "ports/1")

"""Gives each host its own name, addresses, devices and shared memory.

A bridge joins the hosts for the TCP with which programs set themselves up. It is not the modelled
fabric, and it has no route out.
"""

import contextlib
import os
import shlex
import socket
from collections.abc import Iterator, Mapping
from ipaddress import IPv4Address
from pathlib import Path

import psutil

from testbed.core.commands import output_of, require
from testbed.linux import libc
from testbed.verbs import sysfs
from testbed.verbs.device import Device
from testbed.verbs.isolation import NEW_IPC, NEW_MOUNTS, NEW_NET, NEW_UTS, mount

_KINDS = {"net": "net", "uts": "uts", "ipc": "ipc", "mnt": "mount"}  # with nsenter's names
_SHARED_MEMORY = "/dev/shm"


def loopback_address(index: int) -> IPv4Address:
    """Returns a NIC's address where hosts have no namespaces. Runs at the same time differ."""
    return IPv4Address("127.64.0.1") + (os.getpid() % 8192 << 10) + index


class Hosts:
    """Hosts without namespaces, which are only addresses on loopback, and devices."""

    launcher: str | None = None  # what stands in for ssh

    def __init__(self, folder: Path, devices: Mapping[str, list[Device]]) -> None:
        self._devices, self._folder = devices, folder
        for host, own in devices.items():
            sysfs.write_files(folder / "hosts" / host, {d: self.interface(d) for d in own})

    def refresh_files(self, host: str) -> None:
        for device in self._devices[host]:
            sysfs.write_readings(self._folder / "hosts" / host, device)

    def interface(self, device: Device) -> str:
        return "lo"

    def environment(self, host: str, device: Device) -> dict[str, str]:
        return {"TESTBED_HOST": host, "TESTBED_LOOPBACK": str(device.address)}

    def bytes_outside_fabric(self, host: str) -> int | None:
        """Counts what the host's sockets have sent to other hosts and had from them, if it can."""
        return None

    @contextlib.contextmanager
    def inside(self, host: str) -> Iterator[None]:
        """Enters a host for the while. A program that is started meanwhile stays there."""
        yield


class NamespacedHosts(Hosts):
    def __init__(self, folder: Path, devices: Mapping[str, list[Device]], kept: Path) -> None:
        """`kept` is a folder that the programs must still see."""
        super().__init__(folder, devices)
        names = "".join(f"{own[0].address} {host}\n" for host, own in devices.items())
        (folder / "etc-hosts").write_text(f"127.0.0.1 localhost\n::1 localhost\n{names}")
        with contextlib.suppress(FileNotFoundError):
            mount(folder / "etc-hosts", "/etc/hosts", flags=libc.MS_BIND)
        libc.call("unshare", NEW_UTS | NEW_IPC)  # We may return only to namespaces that we own.
        self._home, self._namespaces = _open_namespaces(), dict[str, list[int]]()
        hides = any(path.resolve().is_relative_to(_SHARED_MEMORY) for path in (folder, kept))
        for host in devices:
            self._create(host, not hides)
        self._connect()
        self.launcher = self._write_launcher(folder / "launcher")

    def interface(self, device: Device) -> str:
        return f"eth{device.number}"

    def environment(self, host: str, device: Device) -> dict[str, str]:
        return {"TESTBED_HOST": host}

    def bytes_outside_fabric(self, host: str) -> int:
        with self.inside(host):
            links = psutil.net_io_counters(pernic=True, nowrap=False)
        own = [links[self.interface(device)] for device in self._devices[host]]
        return sum(link.bytes_sent + link.bytes_recv for link in own)

    @contextlib.contextmanager
    def inside(self, host: str) -> Iterator[None]:
        _enter(self._namespaces[host])
        try:
            yield
        finally:
            _enter(self._home)

    def _create(self, host: str, has_own_memory: bool) -> None:
        libc.call("unshare", NEW_NET | NEW_UTS | NEW_IPC | NEW_MOUNTS)
        self._namespaces[host] = _open_namespaces()
        socket.sethostname(host[:64])
        with contextlib.suppress(OSError):  # IPv6 would set its addresses up in real time.
            Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
        with contextlib.suppress(OSError):  # Some containers refuse it.
            mount("sysfs", "/sys", "sysfs")
        if has_own_memory and Path(_SHARED_MEMORY).is_dir():
            mount("tmpfs", _SHARED_MEMORY, "tmpfs", 0)
        _enter(self._home)

    def _connect(self) -> None:
        ports = {d: f"port{d.nic.index}" for own in self._devices.values() for d in own}
        lines = ["link add bridge0 up type bridge"]
        for device, port in ports.items():
            namespace = f"/proc/{os.getpid()}/fd/{self._namespaces[device.nic.host][0]}"
            far = f"peer name {self.interface(device)} netns {namespace}"
            lines.append(f"link add {port} master bridge0 up type veth {far}")
        _ip(lines)
        # A link's carrier comes in real time, and at once if the link is asked about.
        for host, own in self._devices.items():
            lines = ["link set lo up"]
            for device in own:
                name = self.interface(device)
                lines += f"address add {device.address}/15 dev {name}", f"link set {name} up"
                lines.append(f"link show dev {name}")
            with self.inside(host):
                _ip(lines)
        _ip([f"link show dev {port}" for port in ports.values()])

    def _write_launcher(self, path: Path) -> str:
        lines = ['case "$1" in']
        for host, fds in self._namespaces.items():
            files = (f"/proc/{os.getpid()}/fd/{fd}" for fd in fds)
            options = " ".join(map("--{}={}".format, _KINDS.values(), files))
            names = "|".join([shlex.quote(host), *(str(d.address) for d in self._devices[host])])
            lines.append(f"{names}) export TESTBED_HOST={shlex.quote(host)}; into='{options}' ;;")
        lines += '*) echo "no traffic entry runs a program on $1" >&2; exit 255 ;;', "esac", "shift"
        lines.append(f'exec {require("nsenter")} $into /bin/sh -c "$*"')
        path.write_text("\n".join(lines) + "\n")
        return f"/bin/sh {path}"


def _open_namespaces() -> list[int]:
    return [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in _KINDS]


def _enter(namespaces: list[int]) -> None:
    for fd in namespaces:
        libc.call("setns", fd, 0)


def _ip(lines: list[str]) -> None:
    output_of(["ip", "-batch", "-"], stdin="\n".join(lines) + "\n")

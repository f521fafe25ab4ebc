"""Makes commands see a machine of their own: its name, boot id, IPC, /dev/shm and RDMA devices."""

import contextlib
import os
import re
import socket
import uuid
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NoReturn

from testbed.core.errors import CannotRun
from testbed.linux import libc

# The host's own files. Only its commands see the folder, and only root may add to it.
OWN_FOLDER = Path("/dev/shm/.testbed")

_NAMESPACES = {"ipc": 0x8000000, "uts": 0x4000000, "mnt": 0x20000}
_DEVICES = Path("/dev/infiniband")
_LONGEST_NAME = 64


class HostView:
    """One node's namespaces. Only descriptors hold them, so they go with their last process."""

    def __init__(self, name: str, own_links: Collection[str] | None) -> None:
        """Make it in the node's network namespace. `own_links` is for a node that shares that."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            if (pid := os.fork()) == 0:
                _make_and_hand_over(name, own_links, theirs)
            theirs.close()
            problem, descriptors, *_ = socket.recv_fds(ours, 1000, len(_NAMESPACES) + 1)
            os.waitpid(pid, 0)
        if not descriptors:
            raise CannotRun(
                f"{name} cannot have namespaces of its own ({problem.decode()}): use --vm always"
            )
        self._folder, *self._namespaces = descriptors

    def file(self, name: str) -> Path:
        """Returns the path by which this process reaches a file in the host's `OWN_FOLDER`."""
        return Path(f"/proc/self/fd/{self._folder}", name)

    def put(self, name: str, content: bytes, mode: int) -> None:
        self.file(name).write_bytes(content)
        self.file(name).chmod(mode)

    def enter(self, rdma_devices: Sequence[str], hosts_file: str) -> None:
        """Changes the view for good. Call it in the command's process, and then change folder."""
        for descriptor in self._namespaces:
            libc.call("setns", descriptor, 0)
        libc.call("unshare", _NAMESPACES["mnt"])  # The rest depends on the command's NIC.
        if _DEVICES.exists():
            _show_only_files(_device_files(rdma_devices) if rdma_devices else [])
            _show_only_links(Path("/sys/class/infiniband"), rdma_devices)
        _replace("/etc/hosts", f"127.0.0.1 localhost\n{hosts_file}")


def _make_and_hand_over(
    name: str, own_links: Collection[str] | None, parent: socket.socket
) -> NoReturn:
    try:
        _make(name, own_links)
        paths = str(OWN_FOLDER), *(f"/proc/self/ns/{kind}" for kind in _NAMESPACES)
        socket.send_fds(parent, [b"made"], [os.open(path, os.O_RDONLY) for path in paths])
    except OSError as error:
        parent.send(str(error).encode())
    finally:
        os._exit(0)


def _make(name: str, own_links: Collection[str] | None) -> None:
    libc.call("unshare", sum(_NAMESPACES.values()))
    libc.mount("none", Path("/"), "none", libc.MS_REC | libc.MS_SLAVE)
    socket.sethostname(name[:_LONGEST_NAME])
    libc.mount("tmpfs", OWN_FOLDER.parent, "tmpfs", options="mode=1777")
    OWN_FOLDER.mkdir()
    OWN_FOLDER.chmod(0o755)
    with contextlib.suppress(OSError):  # A container may refuse.
        if own_links is None:
            libc.mount("sysfs", Path("/sys"), "sysfs")  # It lists the links of whoever mounts it.
        else:
            _show_only_links(Path("/sys/class/net"), ["lo", *own_links])
    # UCX and libfabric take processes with one boot id for neighbours that can share memory.
    _replace("/proc/sys/kernel/random/boot_id", f"{uuid.uuid4()}\n")
    _replace("/etc/hostname", f"{name}\n")
    # Queries for a real server would be dropped by the fabric, and counted there.
    _replace("/etc/resolv.conf", "nameserver 127.0.0.1\noptions timeout:1 attempts:1\n")
    with contextlib.suppress(FileNotFoundError):
        services = Path("/etc/nsswitch.conf").read_text(errors="replace")
        _replace("/etc/nsswitch.conf", re.sub(r"(?m)^hosts:.*", "hosts: files", services))


def _device_files(devices: Sequence[str]) -> list[Path]:
    verbs = Path("/sys/class/infiniband_verbs").glob("uverbs*/ibdev")
    own = [name.parent.name for name in verbs if name.read_text().strip() in devices]
    return [file for name in (*own, "rdma_cm") if (file := _DEVICES / name).exists()]


def _show_only_files(files: list[Path]) -> None:
    """libibverbs leaves out a device that has no file, so a program's default is the host's own."""
    found = {file: file.stat() for file in files}
    libc.mount("tmpfs", _DEVICES, "tmpfs", options="mode=755")
    for file, status in found.items():
        os.mknod(file, status.st_mode, status.st_rdev)
        file.chmod(0o666)


def _show_only_links(folder: Path, names: Collection[str]) -> None:
    """Hides the other entries of a class in sysfs."""
    if folder.exists():
        targets = {name: (folder / name).readlink() for name in names}
        libc.mount("tmpfs", folder, "tmpfs", options="mode=755")
        for name, target in targets.items():
            (folder / name).symlink_to(target)


def _replace(path: str, text: str) -> None:
    if not Path(path).exists():
        return
    stand_in = OWN_FOLDER / f"{Path(path).name}.{os.getpid()}"
    stand_in.write_text(text)
    stand_in.chmod(0o644)
    libc.mount(str(stand_in), Path(path), "none", libc.MS_BIND)
    stand_in.unlink()

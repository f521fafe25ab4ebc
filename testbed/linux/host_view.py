"""Makes a command see a machine of its own: a name, the lab's other names, one RDMA device."""

import contextlib
import ctypes
import os
import socket
from pathlib import Path

from testbed.linux import journal, libc
from testbed.linux.lab import Lab

_NEW_MOUNTS, _NEW_NAME = 0x20000, 0x4000000
_BIND, _RECURSIVE, _RECEIVE_ONLY = 0x1000, 0x4000, 0x80000
_DEVICES = Path("/dev/infiniband")
_LONGEST_NAME = 64


def enter(lab: Lab, node: str) -> None:
    """For good, so call it in the command's own process, inside the node's network namespace."""
    libc.call("unshare", _NEW_MOUNTS | _NEW_NAME)
    _mount("none", Path("/"), "none", _RECURSIVE | _RECEIVE_ONLY)
    socket.sethostname(node[:_LONGEST_NAME])
    if _DEVICES.exists():
        _show_only(_device_files(lab.rdma_device(node)) if node in lab.rdma_hosts else [])
    if lab.namespace(node):
        with contextlib.suppress(OSError):  # A container may refuse.
            _mount("sysfs", Path("/sys"), "sysfs")  # It lists the links of whoever mounts it.
    names = "".join(f"{address} {host}\n" for host, address in lab.addresses.items())
    _replace(Path("/etc/hosts"), f"127.0.0.1 localhost\n{names}")
    # Queries for a real server would be dropped by the fabric, and counted there.
    _replace(Path("/etc/resolv.conf"), "nameserver 127.0.0.1\n")


def _device_files(device: str) -> list[Path]:
    verbs = Path("/sys/class/infiniband_verbs").glob("uverbs*/ibdev")
    own = [name.parent.name for name in verbs if name.read_text().strip() == device]
    return [file for name in (*own, "rdma_cm") if (file := _DEVICES / name).exists()]


def _show_only(files: list[Path]) -> None:
    """libibverbs leaves out a device that has no file, so a program's default is the host's own."""
    found = {file: file.stat() for file in files}
    _mount("tmpfs", _DEVICES, "tmpfs", options="mode=755")
    for file, status in found.items():
        os.mknod(file, status.st_mode, status.st_rdev)
        file.chmod(0o666)


def _replace(file: Path, text: str) -> None:
    if not file.exists():
        return
    _mount("tmpfs", journal.FOLDER, "tmpfs")  # only for a moment, as somewhere to write
    stand_in = journal.FOLDER / file.name
    stand_in.write_text(text)
    stand_in.chmod(0o644)
    _mount(str(stand_in), file, "none", _BIND)
    libc.call("umount2", bytes(journal.FOLDER), libc.MNT_DETACH)


def _mount(source: str, target: Path, kind: str, flags: int = 0, options: str = "") -> None:
    words = os.fsencode(source), bytes(target), kind.encode()
    libc.call("mount", *words, ctypes.c_ulong(flags), options.encode() or None)

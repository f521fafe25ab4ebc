"""Runs the simulator in namespaces of its own, so that nothing of a run can outlive it."""

import contextlib
import ctypes
import os
import signal
import struct
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import psutil

from testbed.core.commands import output_of
from testbed.core.errors import Error
from testbed.linux import libc

NEW_MOUNTS, NEW_UTS, NEW_IPC, NEW_NET = 0x20000, 0x4000000, 0x8000000, 0x40000000
_NEW_USERS, _NEW_PIDS = 0x10000000, 0x20000000
_PRIVATE_TREE, _NO_PRIVILEGES = 0x44000, 0xE
_DEATH_SIGNAL, _DUMPABLE, _SUBREAPER, _AMBIENT, _RAISE = 1, 4, 36, 47, 2
_NO_RANDOM_ADDRESSES = 0x40000
# NET_ADMIN, SYS_CHROOT, SYS_PTRACE and SYS_ADMIN, which count only inside our user namespace.
# ip needs them, as does the launcher with which mpirun enters other hosts.
_CAPABILITIES = (12, 18, 19, 21)


def supervise(simulate: Callable[[bool], object]) -> int:
    """Runs `simulate` in a child, and tells it whether it has namespaces. Returns its status."""
    _prctl(_DUMPABLE, 1)  # Giving up root turns this off, and /proc/self then stays root's.
    _prctl(_SUBREAPER, 1)
    flags = namespace_flags()
    if flags:
        _unshare(flags)
    status = _in_child(lambda: _simulate(simulate, bool(flags)))
    if not flags:
        end_descendants()
    return status


def namespace_flags() -> int:
    """Returns the namespaces that can be had here, or 0. Root needs no user namespace."""
    common = NEW_MOUNTS | NEW_NET | _NEW_PIDS
    for flags in [common] * (os.geteuid() == 0) + [common | _NEW_USERS]:
        if not _in_child(lambda: _try(flags)):  # noqa: B023  # It is called at once.
            return flags
    return 0


def mount(source: str | Path, target: str, kind: str = "", flags: int = _NO_PRIVILEGES) -> None:
    libc.mount(str(source), Path(target), kind, flags)


def end_descendants() -> None:
    """Kills what this process has started, and all that those have. It must be a subreaper."""
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        with contextlib.suppress(ChildProcessError):
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _simulate(simulate: Callable[[bool], object], has_namespaces: bool) -> int:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    _prctl(_DEATH_SIGNAL, signal.SIGTERM)
    _prctl(_SUBREAPER, 1)
    with contextlib.suppress(OSError):  # Fixed addresses help a run to repeat.
        libc.call("personality", _NO_RANDOM_ADDRESSES)
    if has_namespaces:
        mount("proc", "/proc", "proc")
    try:
        simulate(has_namespaces)
    finally:
        end_descendants()
    return 0


def _try(flags: int) -> int:
    def set_up() -> int:
        with contextlib.suppress(OSError, Error):
            mount("proc", "/proc", "proc")
            output_of(["ip", "-batch", "-"], stdin="link add type bridge\nlink add type veth\n")
            return 0
        return 1

    try:
        _unshare(flags)
    except OSError:
        return 1
    return _in_child(set_up)


def _unshare(flags: int) -> None:
    uid, gid = os.geteuid(), os.getegid()
    libc.call("unshare", flags)
    if flags & _NEW_USERS:
        maps = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
        for name, text in maps.items():
            Path("/proc/self", name).write_text(text)
        header, sets = struct.pack("Ii", 0x20080522, 0), ctypes.create_string_buffer(24)
        libc.call("capget", header, sets)
        struct.pack_into("I", sets, 8, sum(1 << number for number in _CAPABILITIES))
        libc.call("capset", header, sets)
        for number in _CAPABILITIES:
            _prctl(_AMBIENT, _RAISE, number)
    mount("none", "/", flags=_PRIVATE_TREE)


def _prctl(option: int, first: int, second: int = 0) -> None:
    libc.call("prctl", option, *map(ctypes.c_ulong, (first, second, 0, 0)))


def _in_child(function: Callable[[], int]) -> int:
    """Returns the function's result, or the negated signal that killed it."""
    if not (pid := os.fork()):
        _exit_with(function)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _exit_with(function: Callable[[], int]) -> NoReturn:
    status = 1
    try:
        status = function()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)

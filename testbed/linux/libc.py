"""The system calls that Python has no function for."""

import contextlib
import ctypes
import os
from pathlib import Path

MS_RDONLY, MS_BIND, MS_MOVE, MS_REC, MS_SLAVE = 1, 0x1000, 0x2000, 0x4000, 0x80000
_MNT_DETACH = 2

_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: object) -> int:
    result: int = getattr(_libc, function)(*arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def mount(source: str, target: Path, kind: str, flags: int = 0, options: str = "") -> None:
    words = os.fsencode(source), bytes(target), kind.encode()
    call("mount", *words, ctypes.c_ulong(flags), options.encode() or None)


def unmount(target: Path) -> None:
    """Detaches what is mounted there, if anything is. It goes with its last user."""
    with contextlib.suppress(OSError):
        call("umount2", bytes(target), _MNT_DETACH)

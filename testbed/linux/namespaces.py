"""Entering network namespaces. Sockets opened and programs started inside stay there."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from testbed.linux import libc

FOLDER = Path("/run/netns")

_CLONE_NEWNET = 0x40000000


@contextlib.contextmanager
def inside(name: str | None) -> Iterator[None]:
    """None is the machine's own namespace."""
    if name is None:
        yield
        return
    with _returning(), opened(name) as target:
        libc.call("setns", target.fileno(), _CLONE_NEWNET)
        yield


@contextlib.contextmanager
def scratch() -> Iterator[None]:
    """A new namespace, which vanishes afterwards unless it is given a name."""
    with _returning():
        libc.call("unshare", _CLONE_NEWNET)
        yield


def opened(name: str | None) -> BinaryIO:
    """None is the current namespace."""
    return (FOLDER / name if name else Path("/proc/thread-self/ns/net")).open("rb", buffering=0)


def remove(name: str) -> None:
    with contextlib.suppress(OSError):  # A crash may have come before the mount.
        libc.call("umount2", os.fsencode(FOLDER / name), libc.MNT_DETACH)
    (FOLDER / name).unlink(missing_ok=True)


def is_usable(name: str) -> bool:
    """A crash can leave the name without a namespace behind it."""
    try:
        with inside(name):
            return True
    except OSError:
        return False


def sysctl(name: str) -> Path:
    """In the current namespace."""
    return Path("/proc/sys", name)


@contextlib.contextmanager
def _returning() -> Iterator[None]:
    with opened(None) as home:
        try:
            yield
        finally:
            libc.call("setns", home.fileno(), _CLONE_NEWNET)

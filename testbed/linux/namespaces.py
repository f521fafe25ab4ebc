"""Entering network namespaces. Sockets opened and programs started inside stay there."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from testbed.linux import libc

FOLDER = Path("/run/netns")

_CLONE_NEWNET = 0x40000000


@contextlib.contextmanager
def inside(name: str | None) -> Iterator[None]:
    """Enters a namespace for the while. None is the machine's own."""
    if name is None:
        yield
        return
    with _returning(), opened(name) as target:
        libc.call("setns", target.fileno(), _CLONE_NEWNET)
        yield


@contextlib.contextmanager
def scratch() -> Iterator[None]:
    """Enters a new namespace, which vanishes afterwards unless it is given a name."""
    with _returning():
        libc.call("unshare", _CLONE_NEWNET)
        yield


def opened(name: str | None) -> BinaryIO:
    """Opens a namespace's file. None is the current one."""
    return (FOLDER / name if name else Path("/proc/thread-self/ns/net")).open("rb", buffering=0)


def remove(name: str) -> None:
    libc.unmount(FOLDER / name)
    (FOLDER / name).unlink(missing_ok=True)


def is_usable(name: str) -> bool:
    """Says whether the name has a namespace behind it, which after a crash it may not."""
    try:
        with inside(name):
            return True
    except OSError:
        return False


def sysctl(name: str) -> Path:
    """Returns a sysctl's file, which is that of the current namespace."""
    return Path("/proc/sys", name)


@contextlib.contextmanager
def _returning() -> Iterator[None]:
    with opened(None) as home:
        try:
            yield
        finally:
            libc.call("setns", home.fileno(), _CLONE_NEWNET)

"""The guest's file systems: the host's files under a throwaway overlay, and the shared folders.

init.sh starts the server confined to /host, which is the host's root over 9p.
"""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from testbed.linux import libc

_INITRAMFS = 3  # a descriptor from init.sh
_HOST, _GUEST = Path("/host"), Path("/guest")
_9P = "trans=virtio,version=9p2000.L,msize=512000"


def leave_host() -> None:
    """Goes back to the initramfs, where nothing more can be imported."""
    os.fchdir(_INITRAMFS)
    os.close(_INITRAMFS)
    os.chroot(".")


def unmount_host() -> None:
    libc.unmount(_HOST)


def enter(modules: str) -> None:
    """Makes the overlay the root, with the host's folder `modules` as /lib/modules."""
    if not _HOST.is_mount():  # This guest was saved, and has been given its shares since.
        Path("/sys/bus/pci/rescan").write_text("1")
        libc.mount("root", _HOST, "9p", libc.MS_RDONLY, f"{_9P},cache=loose")
    layers = f"lowerdir={_HOST},upperdir=/scratch/upper,workdir=/scratch/work"
    libc.mount("guest", _GUEST, "overlay", options=layers)
    for name in ("dev", "proc", "run", "sys"):
        libc.mount(f"/{name}", _GUEST / name, "none", libc.MS_MOVE)
    (_GUEST / "lib/modules").mkdir(parents=True, exist_ok=True)
    libc.mount(f"{_HOST}{modules}", _GUEST / "lib/modules", "none", libc.MS_BIND)
    os.chdir(_GUEST)
    libc.mount(".", Path("/"), "none", libc.MS_MOVE)
    os.chroot(".")


@contextlib.contextmanager
def written_through(folders: Sequence[Sequence[str]]) -> Iterator[None]:
    """Lays the host's own folders over the overlay's view of them."""
    with contextlib.ExitStack() as undo:
        for tag, within_share, name in folders:
            share, folder = Path("/run/shares", tag), Path(name)
            if not share.is_mount():
                share.mkdir(parents=True, exist_ok=True)
                libc.mount(tag, share, "9p", options=f"{_9P},cache=mmap")
            folder.mkdir(parents=True, exist_ok=True)
            libc.mount(str(share / within_share), folder, "none", libc.MS_BIND)
            undo.callback(libc.unmount, folder)
        yield

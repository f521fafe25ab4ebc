"""Where the files of a run without `out` go, until Python exits.

A process that is killed, or that ends by os._exit as multiprocessing's do, runs no atexit
handler. So each holds a lock in its folder, and whoever comes later removes the unlocked ones.
"""

import atexit
import contextlib
import fcntl
import functools
import os
import shutil
import tempfile
from pathlib import Path

from testbed.model.caller import Caller

_PREFIX = "testbed-"
_LOCK = ".in-use-by-testbed"


def scratch_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="run-", dir=_folder_of(os.getpid(), tempfile.gettempdir())))


def remove_abandoned() -> list[Path]:
    """Only this user's, or those of the user behind sudo."""
    owners, removed = {os.geteuid(), Caller.current().uid}, []
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            if folder.lstat().st_uid in owners:
                with (folder / _LOCK).open("rb+") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)  # which follows no link
                removed.append(folder)
    return removed


@functools.cache
def _folder_of(pid: int, parent: str) -> Path:
    remove_abandoned()
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    lock, name = tempfile.mkstemp(dir=folder)
    fcntl.flock(lock, fcntl.LOCK_EX)
    Path(name).rename(folder / _LOCK)  # Nobody may find it before it is locked.
    atexit.register(_remove, folder, pid)
    return folder


def _remove(folder: Path, pid: int) -> None:
    if os.getpid() == pid:  # and not a forked child
        shutil.rmtree(folder, ignore_errors=True)

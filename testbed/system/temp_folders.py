"""Temporary folders, which can be found and removed after their process has been killed.

Such a process runs no atexit handler, and nor does one that ends by os._exit, as those of
multiprocessing do. So each holds a lock in its folder, and an unlocked folder is abandoned.
"""

import atexit
import contextlib
import fcntl
import functools
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from testbed.system.files import DRAFT_PREFIX
from testbed.system.sudo_caller import Caller

_PREFIX = "testbed-"


def scratch_folder() -> Path:
    """Creates a folder for the files of a run without `out`. It lasts until Python exits."""
    return Path(tempfile.mkdtemp(prefix="run-", dir=_folder_of(os.getpid(), tempfile.gettempdir())))


def parent_for_preloading() -> str:
    """Returns the temporary folder, or /tmp if LD_PRELOAD could not hold its path."""
    return "/tmp" if set(tempfile.gettempdir()) & set(" :") else tempfile.gettempdir()


@contextlib.contextmanager
def removed_if_killed(draft: Path, parents: Sequence[Path]) -> Iterator[None]:
    """Records a draft and the folders made for it, innermost first, for `remove_abandoned`."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # A run needs no /tmp.
            notes = stack.enter_context(locked_folder())
            for depth, folder in enumerate((draft, *parents)):
                (notes / f"made-{depth:04}").symlink_to(folder)
        yield


def remove_abandoned() -> list[Path]:
    """Removes the abandoned folders of this user and the user behind sudo, and lists them."""
    owners = {os.geteuid(), Caller.current().uid}
    removed: list[Path] = []
    parents = {tempfile.gettempdir(), parent_for_preloading()}
    for folder in (found for parent in parents for found in Path(parent).glob(f"{_PREFIX}*")):
        with contextlib.suppress(OSError):
            found = folder.lstat()
            if stat.S_ISDIR(found.st_mode) and found.st_uid in owners:
                with _lock_of(folder).open("rb+") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    removed += _remove_noted(folder, found.st_uid)
                    shutil.rmtree(folder)  # which follows no link
                removed.append(folder)
    return removed


def _remove_noted(notes: Path, author: int) -> Iterator[Path]:
    """Removes what `removed_if_killed` recorded. A folder that is no draft goes only if empty."""
    for note in sorted(notes.glob("made-*")):
        with contextlib.suppress(OSError):
            made = note.readlink()
            if author in (0, made.lstat().st_uid) and os.path.realpath(made) == str(made):
                (shutil.rmtree if made.name.startswith(DRAFT_PREFIX) else Path.rmdir)(made)
                yield made


def _lock_of(folder: Path) -> Path:
    """Names a folder's lock after the folder, so that a user's copy is not taken for ours."""
    return folder / f".in-use-by-{folder.name}"


@functools.cache
def _folder_of(pid: int, parent: str) -> Path:
    remove_abandoned()
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(locked_folder())


@contextlib.contextmanager
def locked_folder() -> Iterator[Path]:
    folder, maker = Path(tempfile.mkdtemp(prefix=_PREFIX)), os.getpid()
    try:
        with (folder / "new").open("xb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            (folder / "new").rename(_lock_of(folder))  # Nobody may find it before it is locked.
            yield folder
    finally:
        if os.getpid() == maker:  # and not a forked child
            shutil.rmtree(folder, ignore_errors=True)

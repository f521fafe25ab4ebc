"""Saves an emulated guest once it has booted and imported the worker, and later ones start there.

QEMU cannot save a guest that has a share mounted. So this one runs on copies of the files that
Python maps, and unmounts the host's root before it is saved.
"""

import contextlib
import hashlib
import json
import logging
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

from testbed.core.commands import output_of, require
from testbed.core.errors import CannotRun, LabFailure
from testbed.system.channel import Channel
from testbed.system.private_folders import make_private
from testbed.vm import image

_log = logging.getLogger(__name__)

_SERVER = Path(__file__).with_name("server.py")
_PATIENCE_S = 300
_MOST_KEPT = 4  # one for each installation, kernel and size of memory that is in use
_SAVE = b"""migrate_set_parameter max-bandwidth 10G
migrate "exec:cat >> saved"
info migrate
quit
"""

# Gives QEMU's command line, from the descriptor that is the guest's line to us.
Command = Callable[[int], list[str]]


def greeting(mapped: Sequence[str] = ()) -> bytes:
    """Returns the line that init.sh reads, and that a saved guest has had already."""
    words = (os.fsencode(path).hex() for path in (sys.executable, str(_SERVER), *mapped))
    return f"{' '.join(words)}\n".encode()


def obtain(guest: image.Image, command: Command) -> BinaryIO | None:
    """Opens the state that this command boots to. Returns None if it cannot be kept."""
    try:
        cache = make_private(image.cache_folder(), readable=True)
        saved = cache / _name(command)
        if state := _open_if_current(saved):
            return state
        with image.draft_in(cache) as draft:
            if state := _open_if_current(saved):  # Another run has made it while we waited.
                return state
            _log.info("saving a booted VM, which later runs start from")
            _make(guest, command, draft).rename(saved)
            for old in sorted(cache.glob("*.saved"), key=os.path.getmtime)[:-_MOST_KEPT]:
                old.unlink()
            return _open_if_current(saved)
    except (OSError, EOFError, CannotRun, LabFailure) as error:
        _log.debug("the VM boots from the start, as it could not be saved: %s", error)
        return None


def discard(command: Command) -> None:
    with contextlib.suppress(OSError):
        (image.cache_folder() / _name(command)).unlink()


def _name(command: Command) -> str:
    return f"{_digest(command(0), greeting())}.saved"


def _open_if_current(saved: Path) -> BinaryIO | None:
    """Opens the file at QEMU's state, unless a file that went into the guest has changed."""
    with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as undo:
        file = undo.enter_context(saved.open("rb"))
        header = file.readline()
        files, versions = json.loads(header)
        if _versions(files) == versions:
            os.lseek(file.fileno(), len(header), os.SEEK_SET)  # `readline` has read ahead.
            os.utime(saved)
            undo.pop_all()
            return file
    return None


def _make(guest: image.Image, command: Command, folder: Path) -> Path:
    """Writes a line that lists the files in the guest, and then QEMU's state."""
    listing = ["env", "-i", sys.executable, "-I", "-B", str(_SERVER), "--list-files"]
    mapped, imported = json.loads(output_of(listing))
    files = [require("qemu-system-x86_64"), str(guest.initramfs), *mapped, *imported]
    with open(folder / "saved", "x", opener=partial(os.open, mode=0o600)) as saved:
        print(json.dumps([files, _versions(files)]), file=saved)
    _boot_and_save(command, mapped, folder)
    return folder / "saved"


def _boot_and_save(command: Command, mapped: Sequence[str], folder: Path) -> None:
    with contextlib.ExitStack() as undo:
        line, its_line = map(undo.enter_context, socket.socketpair())
        monitor, its_monitor = map(undo.enter_context, socket.socketpair())
        chardev = f"socket,id=monitor,fd={its_monitor.fileno()}"
        qemu = subprocess.Popen(
            [*command(its_line.fileno()), "-chardev", chardev, "-mon", "monitor"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[its_line.fileno(), its_monitor.fileno()],
            cwd=folder,
            start_new_session=True,
        )
        undo.callback(qemu.wait)
        undo.callback(qemu.kill)
        for ours, theirs in ((line, its_line), (monitor, its_monitor)):
            theirs.close()
            ours.settimeout(_PATIENCE_S)
        line.sendall(greeting(mapped))
        channel = Channel.over(line)
        channel.send({"save": True})
        channel.receive()
        monitor.sendall(_SAVE)
        if b"completed" not in undo.enter_context(monitor.makefile("rb")).read():
            raise OSError("QEMU did not complete the migration")


def _versions(files: Sequence[str]) -> str:
    found = (Path(file).stat() for file in files)
    return _digest([(one.st_ino, one.st_size, one.st_mtime_ns) for one in found])


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

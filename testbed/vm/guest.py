"""The host's handle on a guest, which boots when it is first needed."""

import contextlib
import logging
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from testbed.core.errors import LabFailure
from testbed.core.machine import Process
from testbed.system.channel import Channel

_log = logging.getLogger(__name__)

_BOOT_S = 180
_SILENCE_S = 1800
_CANNOT_RESTORE = "load of migration failed"  # QEMU's words


class Guest:
    """A `Machine` that sees all of this machine's files, and can change only shared folders.

    Shares are fixed at boot. Name them in advance to use one boot for many commands.
    """

    def __init__(self, shares: Sequence[Path] = ()) -> None:
        self._shares = [folder.resolve() for folder in shares]
        self._boot: _Boot | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._boot:
            self._boot.end()
            self._boot = None

    def boot(self, writable: Sequence[Path] = ()) -> None:
        """Makes sure that an idle guest is running, with shares that hold these folders."""
        for folder in sorted({folder.resolve() for folder in writable}):
            if not any(folder.is_relative_to(share) for share in self._shares):
                self._shares.append(folder)
                self.close()
        if self._boot and not self._boot.idle:
            self.close()
        if not self._boot:
            self._boot = _boot_with(self._shares)

    def start(self, argv: Sequence[str], writable: Sequence[Path] = ()) -> Process:
        return self._request(writable, argv=list(argv))

    def fork(
        self, module: str, preload: Sequence[object], writable: Sequence[Path] = ()
    ) -> Process:
        """Runs a module's `main` in a fork of the guest's server, which saves starting Python.

        The server first calls the module's `preload` with those values, and so keeps the imports.
        """
        path = [folder for folder in sys.path[1:] if Path(folder).is_absolute()]
        return self._request(writable, module=module, preload=preload, path=path)

    def _request(self, writable: Sequence[Path], **command: object) -> Process:
        self.boot(writable)
        assert self._boot
        mounts = [self._mount_for(folder) for folder in sorted({f.resolve() for f in writable})]
        self._boot.idle = False
        self._boot.send(**command, env=dict(os.environ), writable=mounts)
        return _GuestProcess(self._boot)

    def _mount_for(self, folder: Path) -> list[str]:
        index, share = next((i, s) for i, s in enumerate(self._shares) if folder.is_relative_to(s))
        return [f"share{index}", str(folder.relative_to(share)), str(folder)]


class _Boot:
    """One QEMU process and the channel to its server."""

    def __init__(self, shares: Sequence[Path]) -> None:
        from testbed.vm import image, qemu

        self.idle = True
        with contextlib.ExitStack() as undo:
            self._socket, theirs = map(undo.enter_context, socket.socketpair())
            self._channel = Channel.over(self._socket)
            self._console = undo.enter_context(tempfile.TemporaryFile())
            modules = str(image.obtain().modules.resolve())
            _log.info("booting the VM")
            self._qemu = process = qemu.start(self._socket, theirs, shares, self._console)
            undo.callback(process.wait)
            undo.callback(process.kill)
            self.send(modules=modules, now=time.time(), entropy=os.urandom(32))
            theirs.close()
            self._socket.settimeout(_BOOT_S)
            self.receive()
            self._socket.settimeout(_SILENCE_S)
            self.end = undo.pop_all().close

    def send(self, **message: object) -> None:
        self._channel.send(message)  # A dead guest shows in `receive`, with its console.

    def receive(self) -> dict[str, Any]:
        try:
            message: dict[str, Any] = self._channel.receive()
        except (EOFError, OSError):
            self._socket.close()
            self._console.seek(0)
            console = self._console.read()[-3000:].decode(errors="replace").strip()
            said = f". Its console:\n{console}" if console else ""
            raise LabFailure(f"the VM stopped answering{self._fate()}{said}") from None
        return message

    def _fate(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = self._qemu.wait(1)
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            return f", as QEMU {how}"
        return ""


def _boot_with(shares: Sequence[Path]) -> _Boot:
    """Boots a guest. A saved one that QEMU refuses, as after a power cut, is made again."""
    from testbed.vm import qemu

    try:
        return _Boot(shares)
    except LabFailure as error:
        if _CANNOT_RESTORE not in str(error):
            raise
    qemu.discard_saved()
    return _Boot(shares)


class _GuestProcess(Process):
    def __init__(self, boot: _Boot) -> None:
        self._boot = boot
        self._stdout = self._stderr = b""
        self._status: int | None = None

    def read(self, size: int) -> bytes:
        while not self._stdout and self._status is None:
            self._receive()
        data, self._stdout = self._stdout[:size], self._stdout[size:]
        return data

    def write(self, data: bytes) -> int:
        self._boot.send(stdin=data)
        return len(data)

    def close_input(self) -> None:
        self._boot.send(close=True)

    def wait(self) -> tuple[int, str]:
        self.close_input()
        while self._status is None:
            self._receive()
        return self._status, self._stderr.decode(errors="replace")

    def _receive(self) -> None:
        message = self._boot.receive()
        self._stdout += message.get("stdout", b"")
        self._stderr += message.get("stderr", b"")
        self._status = message.get("exit")
        self._boot.idle = self._status is not None

"""Somewhere to run a command: this machine, or a guest that sees the same files."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol


class Process(Protocol):
    """A running command. Its standard input stays open until `close_input`."""

    def lines(self) -> Iterator[str]:
        """Standard output, from where the last reader stopped."""

    def send(self, text: str) -> None:
        """More standard input."""

    def close_input(self) -> None: ...

    def wait(self) -> tuple[int, str]:
        """Closes the input, and gives the exit status and standard error."""


class Machine(Protocol):
    def start(self, argv: Sequence[str], stdin: str = "", writable: Sequence[Path] = ()) -> Process:
        """What the command writes under the `writable` folders must reach this machine."""


class LocalMachine:
    def start(
        self, argv: Sequence[str], stdin: str = "", writable: Sequence[Path] = ()
    ) -> "LocalProcess":
        return LocalProcess(argv, stdin)


class LocalProcess:
    def __init__(self, argv: Sequence[str], stdin: str) -> None:
        self._stderr = tempfile.TemporaryFile("w+")  # noqa: SIM115 (closed in wait)
        # Its own session, so that Ctrl-C reaches it through us and in good order.
        self._child = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            text=True,
            start_new_session=True,
        )
        assert self._child.stdin
        assert self._child.stdout
        self._stdin, self._stdout = self._child.stdin, self._child.stdout
        self.send(stdin)

    def send(self, text: str) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._stdin.write(text)
            self._stdin.flush()

    def lines(self) -> Iterator[str]:
        return iter(self._stdout.readline, "")

    def close_input(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._stdin.close()

    def terminate(self) -> None:
        self._child.terminate()

    def wait(self) -> tuple[int, str]:
        self.close_input()
        with self._stdout, self._stderr:
            self._stdout.read()
            status = self._child.wait()
            self._stderr.seek(0)
            return status, self._stderr.read()

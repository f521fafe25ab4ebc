"""One program on one host, with its output in files."""

import contextlib
import os
import signal
import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from testbed.linux import namespaces
from testbed.linux.lab import Lab
from testbed.linux.loop import Loop, now_ns
from testbed.linux.processes import LAB_VARIABLE, Identity
from testbed.model.caller import Caller
from testbed.model.files import create_file, create_folders
from testbed.model.measurement import ProgramExit

# RDMA programs poll without rest, and must not crowd out the kernel threads that serve them.
NICENESS = 10

stopped_on_purpose: set[int] = set()


@dataclass
class Stage:
    """What all programs of a run share."""

    lab: Lab
    loop: Loop
    caller: Caller
    folder: Path
    output: Path
    approximations: list[str] = field(default_factory=list)
    names: Counter[str] = field(default_factory=Counter)


class Program:
    def __init__(
        self,
        stage: Stage,
        host: str,
        name: str,
        argv: Sequence[str],
        environment: Mapping[str, str] | None = None,
        folder: Path = Path("/"),
        may_poll: bool = True,
    ) -> None:
        self.host = host
        self.exit_status: int | None = None
        self.ended_ns: int | None = None
        self._stage = stage
        self._halted = self._timed_out = False
        stage.names[name] += 1
        if stage.names[name] > 1:
            name += f".{stage.names[name]}"
        self._stdout, self._stderr = (
            stage.output / f"{name}.stdout",
            stage.output / f"{name}.stderr",
        )
        create_folders(stage.output, stage.caller)
        with (
            create_file(self._stdout, stage.caller) as stdout,
            create_file(self._stderr, stage.caller) as stderr,
            namespaces.inside(stage.lab.namespace(host)),
        ):
            self.started_ns = now_ns()
            self._child = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=folder,
                env={**os.environ, **(environment or {"LC_ALL": "C"}), LAB_VARIABLE: stage.lab.id},
                start_new_session=True,
            )
        self.pid = self._child.pid
        stage.lab.journal.record("program", Identity.of(self.pid))
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.setpriority(os.PRIO_PGRP, self.pid, NICENESS if may_poll else 0)
        self._pidfd = os.pidfd_open(self.pid)
        stage.loop.watch(self._pidfd, self._ended)

    @property
    def running(self) -> bool:
        return self.ended_ns is None

    @property
    def failed(self) -> bool:
        return bool(self.exit_status)

    def halt(self, *, timed_out: bool = False) -> None:
        """Only stops it where rxe is in use: it may be ended only once no plug is blocked."""
        if self.running:
            self.ended_ns, self._halted, self._timed_out = now_ns(), True, timed_out
            stopped_on_purpose.add(self.pid)
            on_rxe = self.host in self._stage.lab.rdma_hosts
            os.killpg(self.pid, signal.SIGSTOP if on_rxe else signal.SIGTERM)

    def stdout(self) -> str:
        return self._stdout.read_text(errors="replace")

    def stderr(self) -> str:
        return self._stderr.read_text(errors="replace")

    def complaint(self, title: str) -> str:
        """For a program that has failed: how it ended, and the last that it said."""
        lines = [line.strip() for line in (self.stderr() or self.stdout()).splitlines()]
        last_words = " / ".join([line for line in lines if line][-3:])[-300:]
        ending = f"{title} on {self.host} ended with status {self.exit_status}"
        return f"{ending}: {last_words}" if last_words else ending

    def exit(self) -> ProgramExit:
        paths = str(self._stdout), str(self._stderr)
        return ProgramExit(self.host, self.exit_status, self._timed_out, *paths)

    def _ended(self) -> None:
        self._stage.loop.forget(self._pidfd)
        os.close(self._pidfd)
        status = self._child.wait()
        if not self._halted:
            self.ended_ns = now_ns()
            self.exit_status = 128 - status if status < 0 else status  # as a shell has it

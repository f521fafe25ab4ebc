"""The process that outlives `up`. It owns the worker, and the VM if there is one."""

import contextlib
import itertools
import json
import logging
import os
import pickle
import queue
import signal
import socket
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from testbed.backends import dispatch
from testbed.labs import messages
from testbed.labs.job import LabJob
from testbed.labs.messages import Message
from testbed.labs.plan import Plan
from testbed.labs.records import Record
from testbed.model.errors import Error, LabFailure
from testbed.model.machine import Process
from testbed.vm.guest import Guest


class Keeper:
    def __init__(self, record: Record, plan: Plan, announce: Callable[[Message], None]) -> None:
        """`announce` is told of progress, and at last of `up`."""
        self._record, self._plan, self._announce = record, plan, announce
        self._worker: Process | None = None
        self._stopping = False
        self._sending = threading.Lock()
        self._outboxes: dict[int, queue.SimpleQueue[str]] = {}

    def keep(self, guest: Guest | None) -> None:
        """Until `stop`. If the lab dies first, its record stays and says why."""
        try:
            self._keep(guest)
        except Error as error:
            if self._stopping:
                self._record.remove()
            else:
                self._record.write("error", messages.of_error(error))

    def stop(self) -> None:
        self._stopping = True
        with self._sending:
            if self._worker:
                self._worker.close_input()

    def _keep(self, guest: Guest | None) -> NoReturn:
        job: LabJob = replace(self._plan.job, out=self._record.files)
        if guest:
            self._announce({"progress": {"stage": "starting the VM"}})
        writable = [job.out, *self._plan.shares]
        self._worker = worker = dispatch.start(job, guest, "testbed.labs.inside.worker", writable)
        last: Message = {}
        with self._record.listen() as listener:
            if self._stopping:
                self.stop()
            for line in worker.lines():
                last = json.loads(line) if line.endswith("\n") else {}
                if "id" in last:
                    if outbox := self._outboxes.get(last["id"]):
                        outbox.put(line)
                    last = {}
                else:
                    self._hear(last, listener)
        with self._sending:
            self._worker = None
        status, stderr = worker.wait()
        messages.checked(last)
        raise LabFailure(f"its worker died with status {status}\n{stderr[-2000:]}".strip())

    def _hear(self, message: Message, listener: socket.socket) -> None:
        if "up" in message:
            self._record.write("about", self._plan.about(self._record, message["up"]))
            _in_background(self._accept, listener)
        if "up" in message or "progress" in message:
            self._announce(message)
        if not self._record.folder.exists():  # A logout may have taken it. Nobody could find us.
            _in_background(self.stop)

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            for number in itertools.count():
                _in_background(self._serve, number, listener.accept()[0])

    def _serve(self, number: int, connection: socket.socket) -> None:
        outbox = self._outboxes[number] = queue.SimpleQueue()
        _in_background(_deliver, outbox, connection)
        with contextlib.suppress(OSError, ValueError), connection.makefile("rb") as lines:
            for line in lines:
                self._send(json.loads(line) | {"id": number})
        del self._outboxes[number]
        outbox.put("")
        self._send({"id": number, "hangup": True})

    def _send(self, message: Message) -> None:
        with self._sending:
            if self._worker and not self._stopping:
                self._worker.send(messages.line_of(message))


def _deliver(outbox: queue.SimpleQueue[str], connection: socket.socket) -> None:
    """In a thread of its own, so that a stopped command holds up no other."""
    with connection:
        while line := outbox.get():
            with contextlib.suppress(OSError):
                connection.sendall(line.encode())


def _in_background(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _announce(message: Message) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(1, messages.line_of({"up": True} if "up" in message else message).encode())


class _ToUp(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _announce({"log": record.getMessage()})


def main() -> None:
    """It inherits the record's lock, and reads the record and the plan from standard input."""
    record, plan = pickle.load(sys.stdin.buffer)
    logging.basicConfig(level=logging.INFO, handlers=[_ToUp()])
    keeper = Keeper(record, plan, _announce)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: _in_background(keeper.stop))
    with Guest(plan.shares) as guest:
        keeper.keep(guest if plan.in_vm else None)

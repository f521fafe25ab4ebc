"""A command's line to a lab."""

import contextlib
import socket
from typing import Self

from testbed.labs import messages
from testbed.labs.messages import Message
from testbed.labs.records import Record
from testbed.linux.processes import wait_until
from testbed.model.errors import LabFailure

_ANSWER_S = 120
_LAST_WORDS_S = 2


class Connection:
    def __init__(self, record: Record) -> None:
        self._record, self._reader = record, messages.Reader()
        if record.is_alive() and not record.read("about"):
            raise LabFailure(f"lab {record.name} is still starting: try again when 'up' has ended")
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(_ANSWER_S)
        try:
            record.connect(self._socket)
        except OSError:
            self._socket.close()
            raise self._gone() from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, **message: object) -> None:
        with contextlib.suppress(OSError):  # `receive` will say why.
            self._socket.sendall(messages.line_of(message).encode())

    def receive(self) -> list[Message]:
        """Waits for one at least."""
        while True:
            try:
                data = self._socket.recv(1 << 18)
            except TimeoutError:
                name = self._record.name
                remedy = f"run 'testbed down --lab {name}'"
                raise LabFailure(f"lab {name} gave no answer in {_ANSWER_S} s: {remedy}") from None
            except OSError:
                data = b""
            if not data:
                raise self._gone()
            if found := self._reader.feed(data):
                return [messages.checked(message) for message in found]

    def _gone(self) -> LabFailure:
        record = self._record
        wait_until(lambda: not record.is_alive(), _LAST_WORDS_S)
        if not record.folder.exists():
            return LabFailure(f"lab {record.name} was taken down")
        if record.is_alive() and not record.read("error"):
            return LabFailure(f"lab {record.name} has stopped answering: it may be going down")
        remedy = f"run 'testbed down --lab {record.name}' to remove what is left"
        return LabFailure(f"lab {record.name} has died: {cause_of_death(record)}\n{remedy}")


def cause_of_death(record: Record) -> str:
    if noted := record.read("error"):
        return str(noted["error"])
    with contextlib.suppress(OSError):
        if log := record.log.read_text(errors="replace").strip():
            return f"its keeper failed:\n{log[-2000:]}"
    return "its keeper was killed"


def read_status(record: Record) -> Message:
    with Connection(record) as connection:
        connection.send(status=True)
        [answer] = connection.receive()
    return {**record.read("about"), **answer["status"]}

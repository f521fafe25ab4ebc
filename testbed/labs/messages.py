"""What commands, the keeper and the worker say to each other: JSON objects, one a line.

| A command sends | The worker answers |
|---|---|
| `status` | `status` |
| `exec` | `started`, any `stdout` and `stderr`, then `exit` |
| `stdin`, empty at its end | `taken` |
| `taken`, for each `stdout` or `stderr` | |
| `size`, `signal` | |

The keeper adds the command's `id`, and sends `hangup` when it has gone. Any answer may be an
`error`. Whoever sends bytes waits for `taken`, so a slow reader holds up its own writer alone.
"""

import json
from base64 import b64decode, b64encode
from typing import Any

from testbed.model import errors

CHUNK = 32768

Message = dict[str, Any]


def line_of(message: Message) -> str:
    return json.dumps(message) + "\n"


def as_text(data: bytes) -> str:
    return b64encode(data).decode()


def as_bytes(text: str) -> bytes:
    return b64decode(text)


def of_error(error: errors.Error) -> Message:
    return {"error": str(error), "kind": type(error).__name__}


def checked(message: Message) -> Message:
    if "error" in message:
        raise getattr(errors, message["kind"])(message["error"])
    return message


class Reader:
    """Finds the messages in bytes that come in pieces."""

    def __init__(self) -> None:
        self._unread = b""

    def feed(self, data: bytes) -> list[Message]:
        *lines, self._unread = (self._unread + data).split(b"\n")
        return [json.loads(line) for line in lines]

"""Reads the answer of a helper that has given up root. Plain pickle would hand root back to it."""

import dataclasses
import pickle
import sys
from typing import Any

from testbed.linux.agent.conversations import Key, RoceConversation, TcpConversation
from testbed.model.errors import BadInput, LabFailure

_CONTAINERS = {
    ("array", "array"),
    ("array", "_array_reconstructor"),
    ("collections", "Counter"),
}
_OTHER_DATA = (BadInput, Key, RoceConversation, TcpConversation)


class DataUnpickler(pickle.Unpickler):
    """It imports nothing, and makes only containers and our own records."""

    def find_class(self, module: str, name: str) -> Any:
        found = vars(sys.modules[module]).get(name) if module in sys.modules else None
        is_record = (
            isinstance(found, type)
            and found.__module__.startswith("testbed.")
            and dataclasses.is_dataclass(found)
        )
        if is_record or (module, name) in _CONTAINERS or any(found is c for c in _OTHER_DATA):
            return found
        raise LabFailure(f"a process without root answered with {module}.{name}, which is not data")

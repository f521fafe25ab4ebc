"""A scenario as plain data that remembers where each value came from."""

from dataclasses import dataclass, field
from typing import Any

from testbed.model.errors import BadInput, Location

KeyPath = tuple[str | int, ...]


@dataclass
class Document:
    data: Any
    origin: Location
    locations: dict[KeyPath, Location] = field(default_factory=dict)

    def locate(self, path: KeyPath) -> Location:
        """Where the value was written or, failing that, the nearest one around it."""
        around = (path[:length] for length in range(len(path), 0, -1))
        return next((self.locations[p] for p in around if p in self.locations), self.origin)

    def error(self, path: KeyPath, message: str) -> BadInput:
        return BadInput(f"{dotted(path)}: {message}" if path else message, self.locate(path))


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))

"""A script has no scenario, so its errors name its own switches and links."""

from dataclasses import dataclass, field

from testbed.model.errors import BadInput, Location
from testbed.scenario.document import Document, KeyPath, dotted


@dataclass
class ScriptDocument(Document):
    owners: dict[KeyPath, str] = field(default_factory=dict)  # of all that is under each path

    def error(self, path: KeyPath, message: str) -> BadInput:
        for length in range(len(path), 0, -1):
            if owner := self.owners.get(path[:length]):
                keys = dotted(tuple(step for step in path[length:] if isinstance(step, str)))
                return BadInput(f"{keys}: {message}" if keys else message, Location(owner))
        return BadInput(message, self.origin)

"""Several `--set` options, as changes to be made in the order that they were given."""

from collections.abc import Iterable
from typing import Any

from testbed.model.errors import BadInput, Location
from testbed.scenario.changes import parse_assignment, undoes


def changes_of(assignments: Iterable[str]) -> dict[str, Any]:
    """A later value wins, but a section may not drop an earlier one without a word."""
    changes: dict[str, Any] = {}
    for key, value in map(parse_assignment, assignments):
        changes.pop(key, None)
        for earlier in changes:
            if undoes(key, value, earlier):
                message = f"is undone by --set {key}, which replaces the section: give that first"
                raise BadInput(message, Location(f"--set {earlier}"))
        changes[key] = value
    return changes

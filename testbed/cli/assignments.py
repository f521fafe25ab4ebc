"""Several `--set` options, as changes to be made in the order that they were given."""

from collections.abc import Iterable
from typing import Any

from testbed.model.errors import BadInput, Location
from testbed.scenario.changes import parse_assignment, split_path


def changes_of(assignments: Iterable[str]) -> dict[str, Any]:
    """A later value wins, but a section may not drop an earlier one without a word."""
    changes: dict[str, Any] = {}
    for key, value in map(parse_assignment, assignments):
        changes.pop(key, None)
        for earlier in changes:
            if _drops(key, value, earlier):
                message = f"is undone by --set {key}, which replaces the section: give that first"
                raise BadInput(message, Location(f"--set {earlier}"))
        changes[key] = value
    return changes


def _drops(key: str, value: Any, earlier: str) -> bool:
    try:
        section, inner = split_path(key), split_path(earlier)
    except ValueError:  # Making the change will explain it.
        return False
    if inner[: len(section)] == section:
        for step in inner[len(section) :]:
            if not isinstance(value, dict):
                break
            if step not in (value := {str(name): item for name, item in value.items()}):
                return True
            value = value[step]
    return False

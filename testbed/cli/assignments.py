"""Several `--set` options, as changes to be made in the order that they were given."""

from collections.abc import Iterable
from typing import Any

from testbed.scenario.changes import parse_assignment


def changes_of(assignments: Iterable[str]) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    for key, value in map(parse_assignment, assignments):
        changes.pop(key, None)  # or it would keep its earlier place
        changes[key] = value
    return changes

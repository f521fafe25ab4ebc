"""Changes to a document by dotted path: `--set`, and the chosen case."""

import copy
import re
from collections.abc import Mapping
from typing import Any

from testbed.model import limits
from testbed.model.errors import BadInput, Location, suggest
from testbed.scenario.document import TOO_DEEP, Document, KeyPath, dotted
from testbed.scenario.yaml_reader import BLANK_SIZE, is_flow_size, read_yaml

_ALTERNATIVES = {
    "delay": ("length",),
    "file": ("text",),
    "length": ("delay",),
    "alpha": ("xoff", "xon"),
    "leaf_spine": ("fat_tree", "links", "mininet", "from_mininet"),
    "fat_tree": ("leaf_spine", "links", "mininet", "from_mininet"),
    "links": ("leaf_spine", "fat_tree", "mininet", "from_mininet"),
    "mininet": ("leaf_spine", "fat_tree", "links", "from_mininet"),
}
_STEP = re.compile(r"""\[?"([^"]*)"\]?|\[?'([^']*)'\]?|\[(\d+)\]|([^.\[\]"']+)""")
_PATH = re.compile(rf"(?:{_STEP.pattern})(?:(?:\.|(?=\[))(?:{_STEP.pattern}))*+")


def split_path(text: str) -> tuple[str, ...]:
    """`a.b`, `a["b:c"].d` and `a[0]` as their steps."""
    if not _PATH.fullmatch(text):
        raise ValueError(f"'{text}' is not a path: write it as in switch.pfc.xoff")
    return tuple("".join(groups) for groups in _STEP.findall(text))


def parse_assignment(text: str) -> tuple[str, Any]:
    """A `--set` argument: KEY=VALUE, where the value is YAML."""
    key, equals, value = text.partition("=")
    if not equals:
        raise BadInput("write it as KEY=VALUE, as in switch.buffer=2MB", Location(f"--set {text}"))
    # Most likely a variable that the shell did not know.
    if is_flow_size((key.strip(),)) and not value.partition("#")[0].strip():
        raise BadInput(BLANK_SIZE, Location(f"--set {text}"))
    return key.strip(), read_yaml(value, f"--set {key}", (key.strip(),)).data


def undoes(key: str, value: Any, earlier: str) -> bool:
    """Whether this change replaces a section with one that lacks the earlier change's key."""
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


def apply_changes(document: Document, changes: Mapping[str, Any]) -> None:
    """The chosen case first, so that explicit changes win over it."""
    about_cases = {k: v for k, v in changes.items() if re.match(r"cases?\b", k)}
    for key, value in about_cases.items():
        _assign(document, key, value, Location(f"--set {key}"))
    _apply_case(document)
    for key, value in changes.items():
        if key not in about_cases:
            _assign(document, key, value, Location(f"--set {key}"))


def _apply_case(document: Document) -> None:
    cases, chosen = document.data.get("cases") or {}, document.data.get("case")
    if chosen is None or not isinstance(cases, dict):
        return
    chosen = document.data["case"] = str(chosen)
    if chosen not in cases:
        raise document.error(("case",), f"there is no case '{chosen}': {suggest(chosen, cases)}")
    if isinstance(cases[chosen], dict):
        for key, value in cases[chosen].items():
            _assign(document, key, value, document.locate(("cases", chosen, key)))


def _assign(document: Document, key: str, value: Any, where: Location) -> None:
    try:
        steps = split_path(key)
    except ValueError as error:
        raise BadInput(str(error), where) from None
    if len(steps) > limits.NESTING:
        raise BadInput(TOO_DEEP, where)
    holder = document.data
    path: KeyPath = ()
    for depth, text in enumerate(steps, 1):
        step = _step_into(holder, text, path, where)
        path = (*path, step)
        current = holder[step] if isinstance(holder, list) else holder.get(step)
        if value is not None and (depth == len(steps) or current is None):
            for alternative in _ALTERNATIVES.get(str(step), ()):
                holder.pop(alternative, None)
        if depth == len(steps):
            holder[step] = copy.deepcopy(value)
            for replaced in [p for p in document.locations if p[:depth] == path]:
                del document.locations[replaced]
            document.locations[path] = where
        elif current is None:
            holder[step] = {}
            document.locations[path] = where
        elif step == "congestion_control" and isinstance(current, str):
            holder[step] = {"name": current}
        elif step == "config" and isinstance(current, str):
            holder[step] = {"file": current}
        elif step == "mininet" and isinstance(current, str):
            holder[step] = {"topo": current}
        holder = holder[step]


def _step_into(holder: Any, step: str, path: KeyPath, where: Location) -> Any:
    if isinstance(holder, dict):
        return step
    if not isinstance(holder, list):
        raise BadInput(
            f"{dotted(path)} is a single value, with no '{step}' in it: set it whole", where
        )
    if not re.fullmatch("[0-9]{1,9}", step) or int(step) >= len(holder):
        message = (
            f"{dotted(path)} is a list of {len(holder)}: give an index from 0, or set it whole"
        )
        raise BadInput(message, where)
    return int(step)

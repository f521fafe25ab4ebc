"""Turns pydantic's validation errors into messages with a place and a remedy."""

import re
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from testbed.model.errors import BadInput, suggest
from testbed.scenario.document import Document, KeyPath
from testbed.scenario.schema import Scenario
from testbed.scenario.traffic import KINDS

_MOST_SHOWN = 10
_LIST = "write a list, as in [a, b], or one item a line after '- '"
_MAPPING = "write KEY: VALUE pairs here, indented or in { }"
_PLAIN = {
    "tuple_type": _LIST,
    "dict_type": _MAPPING,
    "model_type": _MAPPING,
    "too_short": "is empty: give at least one",
    "string_type": "write text here, in quotes if it holds ': '",
    "bool_type": "write true or false",
    "int_type": "write a whole number",
    "int_parsing": "write a whole number",
    "int_from_float": "write a whole number",
}


def explain(error: ValidationError, document: Document) -> BadInput:
    details = error.errors()
    # A misspelt key is also a missing one, and a list whose items are wrong is also too short.
    if causes := [d for d in details if d["type"] not in ("missing", "too_short")]:
        details = causes
    lines = dict.fromkeys(str(document.error(*_describe(detail))) for detail in details)
    return BadInput("\n".join(list(lines)[:_MOST_SHOWN]))


def _describe(detail: ErrorDetails) -> tuple[KeyPath, str]:
    loc, kind, context = detail["loc"], detail["type"], detail.get("ctx", {})
    # pydantic adds a step for a traffic entry's kind, and one when a key is itself wrong.
    in_entry = loc[:1] == ("traffic",) and len(loc) > 2
    path = tuple(step for step in (loc[:2] + loc[3:] if in_entry else loc) if step != "[key]")
    given = str(detail["input"])
    if kind == "extra_forbidden":
        what = f"'kind: {loc[2]}' has no such key" if in_entry and len(loc) == 4 else "unknown key"
        return path, f"{what}: {suggest(str(loc[-1]), _keys_at(loc[:-1]))}"
    if kind == "missing":
        return path[:-1], f"'{path[-1]}' is missing: add it"
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", context["expected"])
        return path, f"'{given}' is not allowed: {suggest(given, choices)}"
    if kind == "union_tag_invalid":
        return (*path, "kind"), f"'{context['tag']}' is unknown: {suggest(context['tag'], KINDS)}"
    if detail["input"] is None:
        return path, "has no value: give one, or remove the key"
    if kind == "value_error":
        return path, str(context["error"])
    if kind in ("greater_than_equal", "less_than_equal"):
        bound = f"at least {context['ge']}" if "ge" in context else f"at most {context['le']}"
        return path, f"{given} is out of range: give {bound}"
    return path, _PLAIN.get(kind, detail["msg"])


def _keys_at(loc: KeyPath) -> list[str]:
    model: Any = Scenario
    steps = list(loc)
    while steps:
        field = model.model_fields[steps.pop(0)]
        models = _models_in(field.annotation)
        if get_origin(field.annotation) is dict:
            steps.pop(0)
        # What is left leads to a link's settings, or starts with an entry's kind.
        steps = [step for step in steps if isinstance(step, str)]
        model = models[KINDS.index(str(steps.pop(0)))] if len(models) > 1 else models[0]
    return [field.alias or key for key, field in model.model_fields.items()]


def _models_in(annotation: Any) -> list[Any]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for inner in get_args(annotation) for model in _models_in(inner)]

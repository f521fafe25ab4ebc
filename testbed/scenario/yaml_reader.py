"""YAML 1.2 text to a document."""

import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from testbed.model.errors import BadInput, Location
from testbed.scenario.document import Document, KeyPath

_MAX_VALUES = 200_000
_MAX_DEPTH = 32
_HARD_SPACE = re.compile(r"(^ *|[:-])\N{NO-BREAK SPACE}")
_STANDARD_TAG = "tag:yaml.org,2002:"
# A command's words are passed on as typed: 010 is not ten, and true is a program.
_VERBATIM_KEYS = ("command", "server", "output")


def read_yaml(text: bytes | str, source: str, at: KeyPath = ()) -> Document:
    """`at` is the place in a scenario that the text is meant for."""
    yaml = YAML(typ="safe", pure=True)
    try:
        root = yaml.compose(text)
    except MarkedYAMLError as error:
        raise _syntax_error(error, source, text) from None
    except YAMLError as error:
        reason = str(error).splitlines()[0]
        raise BadInput(
            f"not readable as text ({reason}): save it as UTF-8", Location(source)
        ) from None
    except RecursionError:
        raise BadInput(f"nested more than {_MAX_DEPTH} deep", Location(source)) from None
    reader = _Reader(yaml, source)
    data = None if root is None else reader.value(root, at)
    return Document(data, reader.location(root) if root else Location(source), reader.locations)


def _syntax_error(error: MarkedYAMLError, source: str, text: bytes | str) -> BadInput:
    mark = error.problem_mark or error.context_mark
    message = f"not valid YAML: {error.problem}"
    if "'\\t'" in str(error.problem):
        message += "; indent with spaces, not tabs"
    elif "'`'" in str(error.problem):
        message += "; remove the Markdown fence"
    elif mark and (line := _line_with_hard_space(text, mark.line)):
        return BadInput("a no-break space stands for a space: retype it", Location(source, line))
    elif error.context and error.context_mark:
        message += f", {error.context} that starts on line {error.context_mark.line + 1}"
    else:
        message += "; check the indentation, and quote text that holds ': '"
    return BadInput(message, Location(source, mark.line + 1 if mark else None))


def _line_with_hard_space(text: bytes | str, up_to: int) -> int | None:
    lines = (text if isinstance(text, str) else text.decode(errors="replace")).splitlines()
    suspects = (n for n, line in enumerate(lines[: up_to + 1], 1) if _HARD_SPACE.search(line))
    return next(suspects, None)


class _Reader:
    def __init__(self, yaml: YAML, source: str) -> None:
        self.locations: dict[KeyPath, Location] = {}
        self._yaml = yaml
        self._source = source
        self._values = 0

    def location(self, node: Node) -> Location:
        return Location(self._source, node.start_mark.line + 1)

    def value(self, node: Node, path: KeyPath) -> Any:
        self._values += 1
        if self._values > _MAX_VALUES or len(path) > _MAX_DEPTH:
            limits = f"{_MAX_VALUES:,} values and {_MAX_DEPTH} levels"
            raise BadInput(f"beyond the limit of {limits}: check the aliases", self.location(node))
        kind = str(node.tag).removeprefix(_STANDARD_TAG)
        if kind not in ("map", "seq", "str", "null", "bool", "int", "float", "timestamp", "value"):
            raise BadInput(
                f"YAML tags ({node.tag}) have no use here: remove it", self.location(node)
            )
        if isinstance(node, MappingNode):
            return self._mapping(node, path)
        if isinstance(node, SequenceNode):
            for index, item in enumerate(node.value):
                self.locations[*path, index] = self.location(item)
            return [self.value(item, (*path, index)) for index, item in enumerate(node.value)]
        if kind in ("str", "timestamp", "value") or (kind != "null" and _is_verbatim(path)):
            return node.value
        try:
            return self._yaml.constructor.construct_object(node)
        except (ValueError, KeyError, IndexError):
            return node.value

    def _mapping(self, node: MappingNode, path: KeyPath) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise BadInput("a key must be plain text", self.location(key))
            if key.value == "<<":
                for base in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(base, MappingNode) or base is node:
                        raise BadInput("'<<' takes the alias of a mapping", self.location(key))
                    inherited = self.value(base, (*path, "<<")) | inherited
                continue
            if key.value in own:
                first = self.locations[*path, key.value].line
                message = f"'{key.value}' is given twice, first on line {first}: keep one"
                raise BadInput(message, self.location(key))
            self.locations[*path, key.value] = self.location(key)
            own[key.value] = self.value(value, (*path, key.value))
        return inherited | own


def _is_verbatim(path: KeyPath) -> bool:
    # Keys under `cases` are dotted paths.
    keys = ".".join(part for part in path if isinstance(part, str)).split(".")
    return len(keys) > 2 and "traffic" in keys[:-2] and keys[-1] in _VERBATIM_KEYS

"""The text of results.json."""

import json
from collections.abc import Iterator
from typing import Any

_LONG_SECTIONS = ("flows", "ports", "switches", "hosts", "events", "pauses", "markings")


def json_pieces(results: dict[str, Any]) -> Iterator[str]:
    """Long sections get a line for each record, since json is slow when it indents."""
    encode = json.JSONEncoder(allow_nan=False).encode
    yield "{"
    for number, (key, section) in enumerate(results.items()):
        yield f"{',' if number else ''}\n {encode(key)}: "
        if key not in _LONG_SECTIONS:
            yield json.dumps(section, indent=1, allow_nan=False).replace("\n", "\n ")
            continue
        brackets, lines = "[]", map(encode, section)
        if isinstance(section, dict):
            brackets, lines = "{}", map("{}: {}".format, lines, map(encode, section.values()))
        yield brackets[0]
        yield from (f"{',' if index else ''}\n  {line}" for index, line in enumerate(lines))
        yield f"\n {brackets[1]}"
    yield "\n}\n"

"""Text files of rows and columns, however they were saved."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from testbed.model.errors import BadInput, Location, SettingError
from testbed.scenario.document import KeyPath

_MOST_BYTES = 200_000_000
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?%?", re.ASCII)
_COMMAS_ONLY = re.compile(r"\s*[^\s,]*(\s*,\s*[^\s,]*)+\s*")


class Row(NamedTuple):
    file: Path
    line: int
    cells: list[str]

    def error(self, message: str) -> BadInput:
        return BadInput(message, Location(str(self.file), self.line))

    @property
    def is_heading(self) -> bool:
        return not _NUMBER.fullmatch(self.cells[0]) and not _NUMBER.fullmatch(self.cells[-1])

    def number(self, cell: str, what: str) -> float:
        try:
            value = float(cell)
        except ValueError:
            value = math.nan
        if not 0 <= value <= 1e18:
            remedy = "a point for decimals and no separators" if "," in cell else "no sign or unit"
            raise self.error(f"'{cell[:40]}' is not {what}: write a number, with {remedy}")
        return value

    def whole(self, cell: str, what: str) -> int:
        if cell.isdecimal() and len(cell) <= 18:
            return int(cell)
        value = self.number(cell, what)
        if not value.is_integer():
            raise self.error(f"'{cell}' is not {what}: write a whole number")
        return int(value)


def read_rows(file: Path, named_at: KeyPath) -> Iterator[Row]:
    """Leaves out empty rows, and comments from # on."""
    try:
        if not file.is_file():
            message = f"there is no file {file}: give its path from the scenario's folder"
            raise SettingError(named_at, message)
        if file.stat().st_size > _MOST_BYTES:
            raise SettingError(named_at, f"{file} is beyond the limit of {_MOST_BYTES:,} B")
        data = file.read_bytes()
    except OSError as error:
        raise SettingError(named_at, f"{file} cannot be read: {error.strerror}") from None
    text = data.decode(json.detect_encoding(data), errors="replace")
    for number, line in enumerate(text.splitlines(), 1):
        if cells := _cells(line.partition("#")[0].replace('"', "")):
            yield Row(file, number, cells)


def _cells(line: str) -> list[str]:
    # Beside another separator, a comma is part of a number.
    if ";" in line:
        line = line.replace(";", " ")
    elif "," in line and _COMMAS_ONLY.fullmatch(" ".join(line.split())):
        line = line.replace(",", " ")
    return line.split()

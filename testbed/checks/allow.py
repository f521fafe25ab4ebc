"""Reads `--allow CODE[@WHERE]`, and tells which findings it accepts."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from testbed.core.errors import BadInput, Location, suggest
from testbed.core.finding import Finding


@dataclass(frozen=True)
class Allowance:
    code: str
    where: str = "*"  # a glob for a port, a device, a file or FILE:LINE


def parse_allowance(text: str, codes: Sequence[str]) -> Allowance:
    code, at, where = text.partition("@")
    if code not in codes:
        raise BadInput(f"'{code}' is no finding: {suggest(code, codes)}", Location("--allow"))
    if at and not where:
        message = f"'{text}' names no place: write it as in {code}@swp1, or leave out the '@'"
        raise BadInput(message, Location("--allow"))
    return Allowance(code, where or "*")


def is_allowed(finding: Finding, allowances: Sequence[Allowance]) -> bool:
    """Tells whether all of the finding's places are allowed. Without any, its lines stand in."""
    globs = [allowance.where for allowance in allowances if allowance.code == finding.code]
    places = [(place, *finding.aliases.get(place, ())) for place in finding.where]
    places = places or [_names_of_line(source) for source in finding.sources] or [("",)]
    return all(
        any(name == glob or fnmatchcase(name, glob) for name in names for glob in globs)
        for names in places
    )


def _names_of_line(source: str) -> tuple[str, ...]:
    file = source.rpartition(":")[0] or source
    return source, Path(source).name, file, Path(file).name, Path(file).stem

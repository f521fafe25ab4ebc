"""A saved run, read as data. Its scenario is never loaded, so none of its code can run."""

import contextlib
import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from testbed.model.errors import BadInput, Location
from testbed.model.limits import RESULTS_BYTES
from testbed.results.folder import RESULTS_FILE, SERIES_FILE
from testbed.scenario.load import RESULTS_FORMAT

_SECTIONS = {
    **dict.fromkeys(("scenario", "run", "totals", "groups", "ports", "switches", "hosts"), dict),
    **dict.fromkeys(("flows", "findings", "events", "expectations"), list),
}
_RUN_AGAIN = "run the scenario again"


@dataclass(frozen=True)
class Saved:
    results: dict[str, Any]
    file: Path

    @property
    def folder(self) -> Path:
        return self.file.parent

    def series(self) -> str:
        """The text of series.csv. Empty if it is gone, or may be another run's."""
        path = self.folder / SERIES_FILE
        if self.file.name != RESULTS_FILE or not path.is_file():
            return ""
        text = _read(path).decode(errors="replace")
        if not text.startswith("time_us,interval_us,kind,name,") or not text.endswith("\n"):
            raise BadInput(f"is damaged: remove it, or {_RUN_AGAIN}", Location(str(path)))
        return text

    @contextlib.contextmanager
    def naming_damage(self) -> Iterator[None]:
        """For code that reads the records, which are too many to check beforehand."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            fault = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise _damaged(self.file, str(fault)) from None


def load_saved(source: str | os.PathLike[str]) -> Saved:
    """From a run's folder, or its results.json."""
    path = Path(source)
    file = path / RESULTS_FILE if os.path.isdir(path) else path  # noqa: PTH112
    results, where = _parse(file), Location(str(file))
    if not isinstance(results, dict) or type(results.get("format_version")) is not int:
        raise BadInput("holds no results: name the folder that 'testbed run' wrote", where)
    if (version := results["format_version"]) != RESULTS_FORMAT:
        message = f"format_version is {version}, and this release reads format {RESULTS_FORMAT}"
        raise BadInput(f"{message}: upgrade rdma-testbed", where)
    for section, kind in _SECTIONS.items():
        if not isinstance(results.get(section), kind):
            raise _damaged(file, f"it lacks '{section}'")
    return Saved(results, file)


def _parse(file: Path) -> Any:
    try:
        return json.loads(_read(file), parse_float=_finite, parse_constant=_finite)
    except json.JSONDecodeError as error:
        message = f"is damaged, or is not JSON ({error.msg}): name a run's folder, or {_RUN_AGAIN}"
        raise BadInput(message, Location(str(file), error.lineno)) from None
    except (ValueError, RecursionError) as error:
        raise _damaged(file, str(error)) from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a number")
    return number


def _read(file: Path) -> bytes:
    where = Location(str(file))
    try:
        if file.stat().st_size > RESULTS_BYTES:
            raise BadInput(f"is beyond the limit of {RESULTS_BYTES:,} B for results", where)
        if not file.is_file():
            raise BadInput("is not a plain file: name the folder that 'testbed run' wrote", where)
        return file.read_bytes()
    except OSError as error:
        message = f"cannot be read ({error.strerror}): name the folder that 'testbed run' wrote"
        raise BadInput(message, where) from None


def _damaged(file: Path, fault: str) -> BadInput:
    return BadInput(f"is damaged ({fault}): {_RUN_AGAIN}", Location(str(file)))

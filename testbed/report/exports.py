"""The files that `--csv` and `--junit` ask for."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from testbed.report.files import Target
from testbed.report.junit import JUNIT_START, junit_xml
from testbed.report.sheets import SHEETS, sheet
from testbed.report.wording import Results

Exports = list[tuple[Target, Callable[[Results], list[bytes]]]]


def plan_exports(csv_folder: Path | None, junit: Path | None) -> Exports:
    exports: Exports = []
    if csv_folder:
        exports += ((Target(csv_folder / f"{n}.csv"), partial(_sheet, n)) for n in SHEETS)
    if junit:
        exports.append((Target(junit, JUNIT_START), lambda results: [junit_xml(results)]))
    return exports


def _sheet(name: str, results: Results) -> list[bytes]:
    return [sheet(results, name).encode(errors="replace")]

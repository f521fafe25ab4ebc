"""The files that `--csv` and `--junit` ask for."""

import contextlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

from testbed.model.errors import Error
from testbed.report.files import Target
from testbed.report.junit import JUNIT_START, junit_of_error, junit_xml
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


def export_error(junit: Path, title: str, message: str, overwrite: bool) -> None:
    """Or CI would show an earlier run's tests. A failure here must not hide the run's."""
    target = Target(junit, JUNIT_START)
    with contextlib.suppress(Error):
        target.check(overwrite)
        target.write([junit_of_error(title, message)])


def _sheet(name: str, results: Results) -> list[bytes]:
    return [sheet(results, name).encode(errors="replace")]

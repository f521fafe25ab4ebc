"""Plans and writes the files of `--html`, `--csv` and `--junit`, and spares the user's own."""

import contextlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from testbed.core.errors import BadInput, Error, LabFailure, Location
from testbed.core.results import Results
from testbed.report.csv_tables import CSV_TABLES, csv_table
from testbed.report.junit import JUNIT_START, junit_of_error, junit_xml
from testbed.system.files import create_folders, write_atomically
from testbed.system.sudo_caller import Caller


@dataclass(frozen=True)
class Target:
    """A file that a report is to be written to."""

    path: Path
    signature: bytes | None = None  # how an earlier report there begins, which may be replaced

    def check(self, overwrite: bool) -> None:
        where = Location(str(self.path))
        try:
            nearest = next(p for p in self.path.absolute().parents if os.path.lexists(p))
            if not nearest.is_dir() or not os.access(nearest, os.W_OK):
                raise BadInput(f"cannot be written in {nearest}: choose another place", where)
            if not os.path.lexists(self.path):
                return
            if self.path.is_symlink() or not self.path.is_file():
                raise BadInput("is a folder, a link or a device: name a plain file", where)
            if not overwrite and not self._is_ours():
                raise BadInput("already exists: add --overwrite, or choose another name", where)
        except (OSError, StopIteration):
            raise BadInput("cannot be written: choose another place", where) from None

    def write(self, pieces: Iterable[bytes]) -> None:
        owner = Caller.current()
        try:
            create_folders(self.path.parent, owner)
            write_atomically(self.path, pieces, owner)
        except OSError as error:
            raise LabFailure(f"{self.path} could not be written: {error.strerror}") from None

    def _is_ours(self) -> bool:
        if self.signature is None:
            return False
        with self.path.open("rb") as file:
            return file.read(len(self.signature)) == self.signature


def check_all(targets: Iterable[Target], overwrite: bool, sources: Iterable[Path]) -> None:
    """Checks that each target can be written. Not even --overwrite replaces one of `sources`."""
    taken = {Path(os.path.realpath(source)) for source in sources}
    for target in targets:
        path = Path(os.path.realpath(target.path))
        if any(path.is_relative_to(file) or file.is_relative_to(path) for file in taken):
            message = "is also used for the results or another report: choose another name"
            raise BadInput(message, Location(str(target.path)))
        taken.add(path)
        target.check(overwrite)


Exports = list[tuple[Target, Callable[[Results], Iterable[bytes]]]]


def plan_exports(csv_folder: Path | None, junit: Path | None) -> Exports:
    exports: Exports = []
    if csv_folder:
        exports += ((Target(csv_folder / f"{n}.csv"), partial(csv_table, n)) for n in CSV_TABLES)
    if junit:
        exports.append((Target(junit, JUNIT_START), lambda results: [junit_xml(results)]))
    return exports


def export_error(junit: Path, title: str, message: str, overwrite: bool) -> None:
    """Writes a run's error as JUnit if it can, or CI would show an earlier run's tests."""
    target = Target(junit, JUNIT_START)
    with contextlib.suppress(Error):
        target.check(overwrite)
        target.write([junit_of_error(title, message)])

"""The folder that a run writes to."""

import contextlib
import fcntl
import json
import os
import re
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from testbed.model.caller import Caller
from testbed.model.errors import BadInput, LabFailure, Location
from testbed.model.files import PROGRAMS_FOLDER, TC_FILE, create_file, create_folders

RESULTS_FILE = "results.json"
SERIES_FILE = "series.csv"

_LONG_SECTIONS = ("flows", "ports", "switches", "hosts", "events")


def default_folder(scenario_name: str) -> Path:
    stem = re.sub(r"[^\w-]+", "-", scenario_name)[:64] + time.strftime("-%Y%m%d-%H%M%S")
    return Path("results", f"{stem}-{os.urandom(2).hex()}")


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


class OutputFolder:
    def __init__(self, path: Path, owner: Caller, captures: Collection[str]) -> None:
        self.path, self._owner, self._captures = path, owner, captures

    def files_of_run(self) -> tuple[str, ...]:
        """Those present that a run with these captures makes, besides its results."""
        programs = self.path / PROGRAMS_FOLDER
        outputs = [] if programs.is_symlink() else programs.glob("*.*.*.std???")
        names = [TC_FILE, SERIES_FILE, *self._captures]
        names += (f"{PROGRAMS_FOLDER}/{file.name}" for file in outputs)
        return tuple(sorted(name for name in names if os.path.lexists(self.path / name)))

    def discard_run(self) -> None:
        for name in self.files_of_run():
            (self.path / name).unlink()
        with contextlib.suppress(OSError):
            (self.path / PROGRAMS_FOLDER).rmdir()

    def save(self, results: dict[str, Any]) -> None:
        self._write(RESULTS_FILE, json_pieces(results))

    def save_series(self, text: str) -> None:
        self._write(SERIES_FILE, [text])

    def _write(self, name: str, pieces: Iterable[str]) -> None:
        try:
            with self.draft() as draft:
                with create_file(draft, self._owner) as file:
                    file.writelines(piece.encode() for piece in pieces)
                draft.replace(self.path / name)
        except OSError as error:
            raise LabFailure(f"the results could not be saved in {self.path}: {error}") from None

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        draft = self.path / f".{RESULTS_FILE}-{os.getpid()}"
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)


@contextlib.contextmanager
def claim_folder(
    path: Path, owner: Caller, captures: Collection[str], *, overwrite: bool
) -> Iterator[OutputFolder]:
    """Tries the folder before the run. If the run then gives no results, nothing of it stays."""
    folder, where = OutputFolder(path.resolve(), owner, captures), Location(str(path))
    with contextlib.ExitStack() as stack:
        try:
            for made in reversed(create_folders(folder.path, owner)):
                stack.callback(_remove_if_empty, made)
            lock = os.open(folder.path, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with folder.draft() as trial:
                create_file(trial, owner).close()
            _make_room(folder, owner, where, overwrite)
        except BlockingIOError:
            raise BadInput("another run is writing here: choose another --out", where) from None
        except OSError as error:
            message = f"cannot be written ({error.strerror}): choose another --out"
            raise BadInput(message, where) from None
        try:
            yield folder
        except BaseException:
            folder.discard_run()
            raise


def _make_room(folder: OutputFolder, owner: Caller, where: Location, overwrite: bool) -> None:
    """An earlier results.json stays until the new one replaces it."""
    earlier = folder.path / RESULTS_FILE
    if (folder.path / PROGRAMS_FOLDER).is_symlink():
        raise BadInput(f"'{PROGRAMS_FOLDER}' is a symbolic link: choose another --out", where)
    present = (RESULTS_FILE,) if os.path.lexists(earlier) else folder.files_of_run()
    if present and not overwrite:
        raise BadInput(f"already holds {present[0]}: add --overwrite, or choose another", where)
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        listed = json.loads(earlier.read_bytes())["run"]["files"]
        captures = [name for name in listed if re.fullmatch(r"[\w-]+\.pcap", name)]
        OutputFolder(folder.path, owner, captures).discard_run()
    folder.discard_run()


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()

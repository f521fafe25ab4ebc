"""The folder that a run writes to."""

import contextlib
import json
import os
import re
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from testbed.model.caller import Caller
from testbed.model.errors import BadInput, LabFailure, Location
from testbed.model.files import create_file, create_folders

RESULTS_FILE = "results.json"
# What a run makes: its tc commands, its captures and its programs' output.
_OWN_FILE = re.compile(r"tc\.txt|[\w-]+\.pcap|programs/[\w.-]+\.std(out|err)")


def default_folder(scenario_name: str) -> Path:
    stem = re.sub(r"[^\w-]+", "-", scenario_name)[:64] + time.strftime("-%Y%m%d-%H%M%S")
    return Path("results", f"{stem}-{os.urandom(2).hex()}")


class OutputFolder:
    """Checked and made before the run, so that a long run cannot end with nowhere to go."""

    def __init__(self, path: Path, owner: Caller, *, overwrite: bool) -> None:
        self.path, self._owner = path.resolve(), owner
        where = Location(str(path))
        try:
            self._made = create_folders(self.path, owner)
            if (self.path / RESULTS_FILE).exists():
                if not overwrite:
                    raise BadInput(
                        "holds an earlier run: add --overwrite, or choose another", where
                    )
                self._remove_earlier_run()
            trial = self.path / f".trial-{os.getpid()}"
            create_file(trial, owner).close()
            trial.unlink()
        except OSError as error:
            raise BadInput(f"cannot be written ({error.strerror}): choose another", where) from None
        self._others = self._present()

    def check_free(self, names: Collection[str]) -> None:
        if taken := next((name for name in names if os.path.lexists(self.path / name)), None):
            raise BadInput(
                "is in the way: move it, or choose another --out", Location(str(self.path / taken))
            )

    def made_by_run(self) -> tuple[str, ...]:
        return tuple(sorted(self._present() - self._others))

    def save(self, results: dict[str, Any]) -> None:
        draft = self.path / f".{RESULTS_FILE}-{os.getpid()}"
        try:
            with create_file(draft, self._owner) as file:
                file.write(json.dumps(results, indent=1, allow_nan=False).encode() + b"\n")
            draft.replace(self.path / RESULTS_FILE)
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise LabFailure(
                f"{self.path / RESULTS_FILE} could not be saved: {error.strerror}"
            ) from None

    def discard_run(self) -> None:
        self._remove(self.made_by_run())

    def abandon(self) -> None:
        self.discard_run()
        for folder in self._made:
            with contextlib.suppress(OSError):
                folder.rmdir()

    def _present(self) -> set[str]:
        files = (*self.path.glob("*"), *self.path.glob("programs/*"))
        names = (str(file.relative_to(self.path)) for file in files)
        return {name for name in names if _OWN_FILE.fullmatch(name)}

    def _remove_earlier_run(self) -> None:
        """Its results.json stays until the new one replaces it."""
        with contextlib.suppress(ValueError, KeyError, TypeError):
            listed = json.loads((self.path / RESULTS_FILE).read_bytes())["run"]["files"]
            self._remove(self._present().intersection(listed))

    def _remove(self, names: Collection[str]) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)
        if any(name.startswith("programs/") for name in names):
            with contextlib.suppress(OSError):
                (self.path / "programs").rmdir()

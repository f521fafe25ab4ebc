"""Finds a scenario, reads it, applies changes and validates it."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from testbed.model.errors import BadInput, Location, SettingError, suggest
from testbed.scenario.changes import apply_changes
from testbed.scenario.control import Dcqcn
from testbed.scenario.document import Document
from testbed.scenario.explain import explain
from testbed.scenario.schema import Scenario
from testbed.scenario.shipped import shipped_scenarios
from testbed.scenario.vendor import read_files
from testbed.scenario.yaml_reader import read_yaml

RESULTS_FORMAT = 1
_MAX_YAML_BYTES = 2_000_000
_MAX_RESULTS_BYTES = 800_000_000  # room for a million flows

Source = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Loaded:
    scenario: Scenario
    document: Document
    folder: Path  # where the scenario's own commands run

    @contextlib.contextmanager
    def locating_errors(self) -> Iterator[None]:
        try:
            yield
        except SettingError as error:
            raise self.document.error(error.path, str(error)) from None


def load(
    source: Source, changes: Mapping[str, Any] | None = None, *, run_code: bool = True
) -> Loaded:
    """Without `run_code`, a topology that only the user's code can give stays in `mininet`."""
    return load_document(*read_source(source), changes, run_code=run_code)


def read_source(source: Source) -> tuple[Document, Path]:
    """The scenario as it was written, and the folder of its files."""
    if isinstance(source, Mapping):
        document, folder = _unwrap(Document(_plain(source), Location("scenario")), Path.cwd())
    else:
        path = _find(Path(source))
        document, folder = _unwrap(_read(path), path.resolve().parent)
        document.data.setdefault("name", path.stem)
    return document, folder


def load_document(
    document: Document, folder: Path, changes: Mapping[str, Any] | None, *, run_code: bool = True
) -> Loaded:
    """It changes the document."""
    apply_changes(document, _plain(changes or {}))
    read_files(document, folder)
    scenario = _validated(document)
    if (mininet := scenario.topology.mininet) and (run_code or not mininet.custom):
        from testbed.scenario.mininet.resolve import resolve

        resolve(document, mininet, folder)
        scenario = _validated(document)
    return Loaded(scenario, document, folder)


def _validated(document: Document) -> Scenario:
    try:
        return Scenario.model_validate(document.data)
    except ValidationError as error:
        raise explain(error, document) from None


def _find(path: Path) -> Path:
    shipped = shipped_scenarios()
    if os.path.isfile(path / "results.json") and str(path) not in shipped:  # noqa: PTH113
        return path / "results.json"
    if os.path.exists(path) and not os.path.isdir(path):  # noqa: PTH110, PTH112
        return path
    if str(path) in shipped:
        return shipped[str(path)]
    message = f"no such file, nor a shipped scenario: {suggest(path.stem, shipped)}"
    raise BadInput(message, Location(str(path)))


def _read(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            text = file.read(_MAX_YAML_BYTES + 1)
            if path.suffix == ".json":
                with contextlib.suppress(ValueError, RecursionError):
                    data = json.loads(text + file.read(_MAX_RESULTS_BYTES))
                    if isinstance(data, dict) and "format_version" in data:
                        return Document(data, Location(str(path)))
    except OSError as error:
        raise BadInput(f"cannot be read: {error.strerror}", Location(str(path))) from None
    if len(text) > _MAX_YAML_BYTES:
        raise BadInput(f"beyond a scenario's limit of {_MAX_YAML_BYTES:,} B", Location(str(path)))
    return read_yaml(text, str(path))


def _unwrap(document: Document, folder: Path) -> tuple[Document, Path]:
    """The scenario itself, also where the document holds saved results."""
    if isinstance(document.data, dict) and "format_version" in document.data:
        saved = document.data
        if saved["format_version"] != RESULTS_FORMAT:
            message = f"this release reads format {RESULTS_FORMAT}: upgrade rdma-testbed"
            raise document.error(
                ("format_version",), f"is {saved['format_version']!r}, and {message}"
            )
        document = Document(saved.get("scenario"), Location(document.origin.source))
        with contextlib.suppress(KeyError, TypeError, AttributeError):
            for section in (document.data["nic"], *document.data["overrides"].values()):
                with contextlib.suppress(KeyError, TypeError, ValidationError):
                    _leave_to_profile(section["congestion_control"])
        with contextlib.suppress(KeyError, TypeError):
            original = (folder / saved["run"]["scenario_folder"]).resolve()
            folder = original if original.is_dir() else folder
    if not isinstance(document.data, dict):
        message = "a scenario is a mapping with 'topology' and 'traffic': start with 'testbed new'"
        raise BadInput(message, document.origin)
    return document, folder


def _leave_to_profile(control: Any) -> None:
    """Saved results spell out DCQCN's parameters, which would win over a change of profile."""
    named = {key: control[key] for key in ("name", "profile")}
    for key, value in Dcqcn(**named).model_dump(mode="json").items():
        if key not in named and control.get(key) == value:
            del control[key]


def _plain(value: Any) -> Any:
    """A copy in the types that YAML would have given."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value

"""Whether the engine and the shim are compiled, and from the sources that are there now.

setup.py runs this file too, so it imports nothing of the package.
"""

import hashlib
import importlib.util
import io
import os
from itertools import chain
from pathlib import Path

STAMP = "compiled.sha256"
JOINED = "_joined"
SHIM_FILE = "testbed-shim.so"

_ENGINE = Path(__file__).parent.parent / "engine"
_PACKAGES = ("engine", "extensions", "verbs")  # that have compiled modules


def sources(engine: Path) -> list[Path]:
    return [Path(name) for name in _inputs(engine) if not name.endswith(".pxd")]


def load_joined(package: str) -> None:
    """Puts the package's compiled modules in place, if they have been built.

    setup.py compiles them as one module for each package whose `__init__.py` calls this.
    """
    if importlib.util.find_spec(f"{package}.{JOINED}"):
        importlib.import_module(f"{package}.{JOINED}")


def digest_of_sources(engine: Path) -> str:
    digest = hashlib.sha256()
    for name in _inputs(engine):
        with io.FileIO(name) as file:
            digest.update(file.readall())
    return digest.hexdigest()


def digest_of_shim(package: Path) -> str:
    """Digests the shim's sources. The built shim holds this text."""
    files = sorted((package / "shim").glob("*.[ch]"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _inputs(engine: Path) -> list[str]:
    """Lists each .pyx and .pxd file, and each module with a .pxd.

    It avoids pathlib, which would slow every run.
    """
    found = []
    for folder, inner, names in chain(*(os.walk(engine.with_name(n)) for n in _PACKAGES)):
        inner[:] = [name for name in inner if name != "__pycache__"]
        own = {name for name in names if name.endswith((".pxd", ".pyx"))}
        own |= {f"{name[:-4]}.py" for name in own if f"{name[:-4]}.pyx" not in own}
        found += [f"{folder}/{name}" for name in own]
    return sorted(found)


def is_compiled() -> bool:
    return any(_ENGINE.glob("clock.*.so"))


def is_stale() -> bool:
    """Python prefers a compiled module to its source, however old it is."""
    stamp = _ENGINE / STAMP
    return is_compiled() and not (
        stamp.exists() and stamp.read_text() == digest_of_sources(_ENGINE)
    )

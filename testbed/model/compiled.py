"""Whether the engine is compiled, and from the sources that are there now.

setup.py runs this file too, so it imports nothing of the package.
"""

import hashlib
from pathlib import Path

STAMP = "compiled.sha256"

_ENGINE = Path(__file__).parent.parent / "engine"


def sources(engine: Path) -> list[Path]:
    """What is compiled: each .pyx file, and each other module that has a .pxd file."""
    native = set(engine.rglob("*.pyx"))
    declared = (path for path in engine.rglob("*.pxd") if path.with_suffix(".pyx") not in native)
    return sorted(native | {path.with_suffix(".py") for path in declared})


def digest_of_sources(engine: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted([*sources(engine), *engine.rglob("*.pxd")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def is_compiled() -> bool:
    return any(_ENGINE.glob("clock.*.so"))


def is_stale() -> bool:
    """Python prefers a compiled module to its source, however old it is."""
    stamp = _ENGINE / STAMP
    return is_compiled() and not (
        stamp.exists() and stamp.read_text() == digest_of_sources(_ENGINE)
    )

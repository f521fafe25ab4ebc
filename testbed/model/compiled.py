"""Whether the engine is compiled, and from the sources that are there now.

setup.py runs this file too, so it imports nothing of the package.
"""

import hashlib
from pathlib import Path

STAMP = "compiled.sha256"

_ENGINE = Path(__file__).parent.parent / "engine"


def digest_of_sources(engine: Path) -> str:
    digest = hashlib.sha256()
    for declarations in sorted(engine.rglob("*.pxd")):
        digest.update(declarations.read_bytes() + declarations.with_suffix(".py").read_bytes())
    return digest.hexdigest()


def is_compiled() -> bool:
    return any(_ENGINE.glob("clock.*.so"))


def is_stale() -> bool:
    """Python prefers a compiled module to its source, however old it is."""
    stamp = _ENGINE / STAMP
    return is_compiled() and not (
        stamp.exists() and stamp.read_text() == digest_of_sources(_ENGINE)
    )

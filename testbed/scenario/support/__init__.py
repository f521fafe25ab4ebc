"""What each backend does with the settings that it does not simply honour.

A run's approximations, its refusals and the lists in docs/support.md all come from here.
"""

from collections.abc import Sequence
from typing import NamedTuple

from testbed import extensions
from testbed.core.errors import SettingError
from testbed.core.measurement import Backend
from testbed.scenario.support.approximated import APPROXIMATED, Approximated
from testbed.scenario.support.refused import REFUSED, Refusal
from testbed.scenario.support.unused_keys import unused_keys
from testbed.scenario.support.usage import Usage


class SupportHooks(NamedTuple):
    """An extension gives one as `HOOKS` in its `support.py`."""

    approximated: Sequence[Approximated] = ()
    refused: Sequence[Refusal] = ()


def _table() -> SupportHooks:
    parts = [SupportHooks(APPROXIMATED, REFUSED), *extensions.hooks("support")]
    approximated = [row for part in parts for row in part.approximated]
    return SupportHooks(approximated, [row for part in parts for row in part.refused])


def approximations(backend: Backend, usage: Usage) -> list[str]:
    rows = (row for row in _table().approximated if backend in row.backends)
    listed = [f"{row.setting}: {row.how}" for row in rows if row.applies(usage)]
    return [*listed, *unused_keys(usage.scenario), *usage.shadowed]


def refuse_on(backend: Backend, usage: Usage) -> None:
    for row in _table().refused:
        if backend in row.backends and (path := row.found_at(usage)):
            raise SettingError(path, f"the {backend} backend refuses this, since {row.why}")


def as_markdown() -> str:
    approximated, refused = _table()
    lines = ["## Approximated", ""]
    lines += (f"- **`{r.setting}`** on {', '.join(r.backends)}. {r.how}" for r in approximated)
    lines += ["", "## Refused", ""]
    lines += (f"- **`{r.setting}`** on {', '.join(r.backends)}, since {r.why}." for r in refused)
    return "\n".join(lines) + "\n"

"""What an extension may add to `check`."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from testbed import extensions
from testbed.core.finding import Finding
from testbed.core.flows import Flow
from testbed.fabric.graph import Fabric


class CheckHooks(NamedTuple):
    """An extension gives one as `HOOKS` in its `static_rules.py`."""

    findings: Callable[[Fabric, Sequence[Flow]], Iterable[Finding]]
    codes: Collection[str]
    harmless: frozenset[str] = frozenset()
    """The codes of those that lose no RoCE packet."""
    pipelines: Callable[[Fabric], Iterable[dict[str, Any]]] = lambda _: ()
    """Describes each switch that runs a program."""


def check_hooks() -> Sequence[CheckHooks]:
    return extensions.hooks("static_rules")

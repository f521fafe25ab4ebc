"""What an extension may add to a scenario."""

from collections.abc import Sequence
from typing import NamedTuple

from testbed import extensions
from testbed.scenario.faults import PortFault
from testbed.scenario.fields import Section
from testbed.scenario.traffic.common import Common


class SchemaHooks(NamedTuple):
    """An extension gives one as `HOOKS` in its `schema.py`."""

    switch_keys: type[Section] | None = None
    """Becomes a base class of `switch`, and so of each override."""
    switch_wide: Sequence[str] = ()
    """Those of its keys that cannot differ between the ports of a switch."""
    nic_keys: type[Section] | None = None
    """The same for `nic`."""
    link_layer: str | None = None
    """The value of `switch.flow_control` that selects its link layer. Only `sim` runs that."""
    traffic: Sequence[type[Common]] = ()
    """A class for each `kind` of entry."""
    faults: Sequence[type[PortFault]] = ()


def schema_hooks() -> Sequence[SchemaHooks]:
    return extensions.hooks("schema")


def link_layers() -> list[str]:
    return [extension.link_layer for extension in schema_hooks() if extension.link_layer]

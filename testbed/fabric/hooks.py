"""What an extension may do while a fabric is built."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from testbed import extensions
from testbed.core.qos import PortQos
from testbed.fabric.graph import Fabric, Port, Switch
from testbed.fabric.merge import Merge
from testbed.scenario.devices import Override
from testbed.scenario.schema import Scenario

if TYPE_CHECKING:
    from testbed.fabric.resolver import Resolver


class LinkLayer(NamedTuple):
    """Resolves ports and switches in place of Ethernet's rules."""

    port_qos: Callable[[Scenario, Override, int, bool], PortQos]
    """Gets the port's keys, its rate, and whether it faces a host."""
    switch: Callable[[tuple[Port, ...]], Switch]


class FabricHooks(NamedTuple):
    """An extension gives one as `HOOKS` in its `plan.py`. Any hook may raise a SettingError."""

    finish: Callable[[Scenario, Fabric, "Resolver"], None] = lambda *_: None
    """Checks or changes the fabric, once it has its ports, hosts and routes."""
    check_scenario: Callable[[Scenario], None] = lambda _: None
    """Runs before anything is built."""
    check_port: Callable[[Merge[Override], PortQos], None] = lambda *_: None
    """Gets the keys of an Ethernet switch's port, and what they resolved to."""
    link_layer: Callable[[Scenario], LinkLayer | None] = lambda _: None
    """Returns the extension's link layer, if the scenario asks for it."""


def fabric_hooks() -> Sequence[FabricHooks]:
    return extensions.hooks("plan")

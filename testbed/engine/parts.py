"""What an extension may add to the engine, by the settings that choose each part."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol

from testbed import extensions
from testbed.core.flows import Flow
from testbed.core.measurement import Measurement
from testbed.engine.cc.base import RateControl
from testbed.engine.clock import Clock
from testbed.engine.host_port import HostPort
from testbed.engine.packet import FlowKey
from testbed.engine.port import Port
from testbed.engine.switch.buffer import Buffer
from testbed.engine.switch.forwarding import SwitchPort
from testbed.engine.switch.paths import ForwardingTable
from testbed.fabric import graph

if TYPE_CHECKING:
    from testbed.engine.faults import FaultInjector
    from testbed.engine.network import Network
    from testbed.engine.transport.base import Transport
    from testbed.engine.workload import Workload


class SwitchProgram(Protocol):
    """An endpoint inside a switch, which takes packets in and sends its own."""

    results: dict[str, FlowKey]  # what it sends, by host

    def results_for_programs(self) -> dict[str, FlowKey]:
        """Returns those of `results` that go to real programs."""

    def read(self, measurement: Measurement) -> None:
        """Adds its counters to what has been read of the network."""


PortClass = Callable[[graph.Port, Clock, Buffer, ForwardingTable, int], SwitchPort]
ControlClass = Callable[[int, Any], RateControl]
FaultHandler = Callable[["FaultInjector", Any, Port, bool], None]
Tap = Callable[["Network", str, BinaryIO], None]
ProgramLoader = Callable[["Network", Sequence[Flow], "Workload"], Iterable[SwitchProgram]]


@dataclass(frozen=True)
class EngineParts:
    """An extension gives one as `HOOKS` in its `engine/parts.py`."""

    forwarding_tables: dict[str, type[ForwardingTable]] = field(default_factory=dict)
    """By `Switch.load_balancing`."""
    switch_ports: dict[str, PortClass] = field(default_factory=dict)
    """By `Switch.kind`."""
    host_ports: dict[str, type[HostPort]] = field(default_factory=dict)
    """By the port's flow control."""
    taps: dict[str, Tap] = field(default_factory=dict)
    """Writers of captures, by the port's flow control."""
    transports: dict[str, type["Transport"]] = field(default_factory=dict)
    """By the kind of traffic."""
    controls: dict[type, ControlClass] = field(default_factory=dict)
    """By the class of their settings."""
    faults: dict[str, FaultHandler] = field(default_factory=dict)
    """By the kind of fault. A handler is told whether the fault starts or stops."""
    switch_programs: list[ProgramLoader] = field(default_factory=list)
    preloads: list[Callable[[graph.Fabric], None]] = field(default_factory=list)
    """Each imports what a run on this fabric would otherwise import on demand."""


@cache
def extension_parts() -> EngineParts:
    """Returns the parts of all extensions together."""
    parts = EngineParts()
    for own in extensions.hooks("engine.parts"):
        for name, table in vars(parts).items():
            (table.update if isinstance(table, dict) else table.extend)(getattr(own, name))
    return parts

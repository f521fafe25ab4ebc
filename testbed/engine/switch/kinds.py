"""The parts that a switch is composed of, by the settings that choose them."""

from collections.abc import Callable

from testbed.engine.clock import Clock
from testbed.engine.host_port import HostPort
from testbed.engine.infiniband.adapter import AdapterPort
from testbed.engine.infiniband.routing import ByDestination
from testbed.engine.infiniband.switch import CreditSwitchPort
from testbed.engine.port import Port
from testbed.engine.scheduled.cells import CellSwitch
from testbed.engine.scheduled.ports import ScheduledPort
from testbed.engine.switch.balancing import Adaptive, Flowlets, Spray
from testbed.engine.switch.buffer import Buffer
from testbed.engine.switch.forwarding import SwitchPort
from testbed.engine.switch.paths import Attachment, Paths
from testbed.engine.switchml.port import PipePort
from testbed.fabric import graph

Selector = Callable[[list[Attachment], Callable[[int], list[Port]], int], Paths]
PortClass = Callable[[graph.Port, Clock, Buffer, Paths, Callable[[], float]], SwitchPort]

SELECTORS: dict[str, Selector] = {  # by `Switch.load_balancing`
    "ecmp": Paths,
    "destination": ByDestination,
    "flowlet": Flowlets,
    "spray": Spray,
    "adaptive": Adaptive,
    "cells": CellSwitch,
}
PORT_CLASSES: dict[str, PortClass] = {  # by `Switch.kind`
    "ethernet": SwitchPort,
    "pipelined": PipePort,
    "scheduled": ScheduledPort,
    "infiniband": CreditSwitchPort,
}
HOST_PORT_CLASSES: dict[str, type[HostPort]] = {  # by flow control, where it is not `HostPort`
    "credit": AdapterPort,
}

"""The parts that a switch is composed of, by the settings that choose them."""

from collections.abc import Callable

from testbed.engine.clock import Clock
from testbed.engine.port import Port
from testbed.engine.switch.buffer import Buffer
from testbed.engine.switch.forwarding import SwitchPort
from testbed.engine.switch.paths import Attachment, Paths
from testbed.engine.switchml.port import PipePort
from testbed.fabric import graph

Selector = Callable[[list[Attachment], Callable[[int], list[Port]], int], Paths]
PortClass = Callable[[graph.Port, Clock, Buffer, Paths, Callable[[], float]], SwitchPort]

SELECTORS: dict[str, Selector] = {  # by `Switch.load_balancing`
    "ecmp": Paths,
}
PORT_CLASSES: dict[str, PortClass] = {  # by `Switch.kind`
    "ethernet": SwitchPort,
    "pipelined": PipePort,
}

"""Ethernet's port and RoCE's transport serve it as they are."""

from testbed.engine.parts import EngineParts
from testbed.engine.switch.forwarding import SwitchPort
from testbed.engine.transport.roce import Roce

HOOKS = EngineParts(switch_ports={"tdm": SwitchPort}, transports={"circuit": Roce})

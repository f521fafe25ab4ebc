"""What the backends approximate or refuse of SwitchML."""

from testbed.scenario.document import KeyPath
from testbed.scenario.support import SupportHooks
from testbed.scenario.support.approximated import Approximated
from testbed.scenario.support.refused import Refusal, where_changed
from testbed.scenario.support.usage import MODELLED, Usage, has_kind

_NO_PIPES = "Linux has no pipes or registers to aggregate in: use sim or hybrid"


def _aggregates(usage: Usage) -> KeyPath | None:
    entries = usage.scenario.traffic.items()
    return next((("traffic", name, "kind") for name, e in entries if e.kind == "switchml"), None)


_APPROXIMATED = (
    Approximated(
        "switchml traffic",
        "A pipe passes any number of packets a second, and a broken-out port has its link's whole "
        "rate. Recirculation queues lie outside switch.buffer. A synthetic worker is one thread "
        "that takes no time, and of the NIC's transport settings uses only nic.timeout.",
        has_kind("switchml"),
        MODELLED,
    ),
)
_REFUSED = (
    Refusal("switchml traffic", _NO_PIPES, _aggregates),
    Refusal("switch.switchml", _NO_PIPES, where_changed("switchml")),
)

HOOKS = SupportHooks(_APPROXIMATED, _REFUSED)

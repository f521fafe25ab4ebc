"""What the backends approximate or refuse of InfiniBand."""

from testbed.scenario.support import SupportHooks
from testbed.scenario.support.approximated import Approximated
from testbed.scenario.support.usage import has_kind

_APPROXIMATED = (
    Approximated(
        "switch.flow_control: credit",
        "Switches store and forward, where InfiniBand's cut through, so each adds a packet's time. "
        "They never discard a packet for its age. A credit update that has no news is not sent.",
        has_kind("ib"),
        ("sim",),
    ),
)

HOOKS = SupportHooks(_APPROXIMATED)

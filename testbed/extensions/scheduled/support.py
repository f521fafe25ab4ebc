"""What the backends approximate or refuse of a scheduled fabric."""

from testbed.scenario.support import SupportHooks
from testbed.scenario.support.approximated import Approximated, values_of
from testbed.scenario.support.refused import Refusal, where_changed
from testbed.scenario.support.usage import MODELLED

_APPROXIMATED = (
    Approximated(
        "switch.fabric",
        "Credit requests and grants take a cell's time to cross, but no bandwidth, and are never "
        "lost. Credits, not memory, bound the queues of cells and at egress. A lost cell costs its "
        "frame, with no reassembly timeout. A flow's path is one of those that its cells took.",
        lambda u: "scheduled" in values_of(u, "fabric"),
        MODELLED,
    ),
)
_REFUSED = (
    Refusal(
        "switch.fabric: scheduled",
        "tc has no cells or credits: use sim or hybrid",
        where_changed("fabric"),
    ),
)

HOOKS = SupportHooks(_APPROXIMATED, _REFUSED)

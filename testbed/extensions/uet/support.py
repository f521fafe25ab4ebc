"""What the backends approximate or refuse of Ultra Ethernet."""

from testbed.scenario.support import SupportHooks
from testbed.scenario.support.approximated import Approximated
from testbed.scenario.support.refused import Refusal
from testbed.scenario.support.usage import MODELLED, has_kind, where_flow

_uet_without_control = where_flow(lambda flow, nic: flow.kind == "uet" and not nic.uet_control)


_APPROXIMATED = (
    Approximated(
        "uet traffic",
        "NSCC, RCCC, the choice of entropy and the trimming follow the UEC's htsim, and not the "
        "specification. nic.recovery does not apply. "
        "ACKs, credits and trimmed packets take the receiver's nic.cnp_dscp.",
        has_kind("uet"),
        MODELLED,
    ),
    Approximated(
        "nic.congestion_control",
        "Ultra Ethernet always has one of its own: uet traffic runs nscc also where its NIC says "
        "none or dcqcn.",
        lambda u: has_kind("uet")(u) and _uet_without_control(u),
        MODELLED,
    ),
)
_REFUSED = (
    Refusal(
        "uet traffic",
        "its NICs send and read only RoCE: use sim or hybrid",
        where_flow(lambda flow, _: flow.kind == "uet"),
    ),
)

HOOKS = SupportHooks(_APPROXIMATED, _REFUSED)

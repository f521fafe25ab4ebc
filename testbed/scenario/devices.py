"""The `switch`, `nic` and `overrides` sections."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    SerializerFunctionWrapHandler,
    StrictBool,
    model_serializer,
    model_validator,
)

from testbed.model.pause import PRIORITIES
from testbed.model.qos import FlowControl, Trust
from testbed.scenario.fields import (
    AutoBytes,
    AutoPeriod,
    AutoTime,
    Bytes,
    Count,
    Dscp,
    Fraction,
    NotBoolean,
    Period,
    Priority,
    Rate,
    Section,
    Size,
    Time,
    whole,
)
from testbed.scenario.topology import LinkChange, only_what_was_given

_WITHIN_TC = whole(1, 10**9)


class NicPfc(Section):
    priorities: tuple[Priority, ...] = (3,)
    """The lossless priorities."""


class Pfc(NicPfc):
    """Under global pause the thresholds count all of a port's priorities together."""

    xoff: Size = 100_000
    """Pause the peer above this many bytes from one port and priority."""
    xon: AutoBytes = "auto"
    """Resume it at or below this. `auto` is 80% of `xoff`."""
    headroom: AutoBytes = "auto"
    """Room above `xoff`. `auto` covers the cable, the MTU and the peer's response."""
    quanta: Annotated[int, whole(1, 65535), NotBoolean] = 65535
    """The pause time in 512 bit times. XOFF is repeated at half of it."""


class Ecn(Section):
    min: Bytes = 50_000
    """The queue depth at which marking starts."""
    max: Annotated[Size, _WITHIN_TC] = 200_000
    """The depth above which every packet is marked."""
    probability: Fraction = 0.2
    """Of a mark at `max`."""
    priorities: tuple[Priority, ...] = tuple(PRIORITIES)


class Scheduler(Section):
    strict: tuple[Priority, ...] = (6,)
    """Served before all others, the highest first."""
    weights: dict[Priority, Annotated[int, whole(1, 100), NotBoolean]] = {}  # noqa: RUF012
    """Shares of what the strict priorities leave. 1 where not given."""


class Switch(Section):
    buffer: Annotated[Size, _WITHIN_TC] = 12_000_000
    flow_control: FlowControl = "pfc"
    """`pause` is IEEE 802.3x, and `pfc` is 802.1Qbb."""
    pfc: Pfc = Pfc()
    ecn: Ecn | None = None
    """Left out: no marking."""
    trust: Trust = "dscp"
    """What gives an arriving packet its priority. A PCP port also tags what it sends."""
    dscp_map: dict[Dscp, Priority] = {}  # noqa: RUF012
    """Exceptions to priority = DSCP / 8."""
    scheduler: Scheduler = Scheduler()
    pause_response: AutoTime = "auto"
    """From a pause frame's arrival to its effect. `auto` is IEEE's bound for the rate."""
    load_balancing: Literal["ecmp"] = "ecmp"
    fabric: Literal["ethernet"] = "ethernet"


# The paper is Zhu et al., SIGCOMM 2015. It states no hyper or minimum rate, so those are the ns-3
# models'. mlx5's are the firmware defaults that mlxconfig prints.
_DCQCN_PROFILES: dict[str, dict[str, object]] = {
    "paper": {
        "g": 1 / 256,
        "alpha_period": "55us",
        "cnp_interval": "50us",
        "decrease_period": "0us",
        "increase_period": "55us",
        "increase_bytes": "10MB",
        "fast_recovery_steps": 5,
        "additive_rate": "40Mbit",
        "hyper_rate": "200Mbit",
        "min_rate": "100Mbit",
        "clamp_target": True,
    },
    "mlx5": {
        "g": 5 / 1024,
        "alpha_period": "1us",
        "cnp_interval": "4us",
        "decrease_period": "4us",
        "increase_period": "300us",
        "increase_bytes": 32767 * 64,
        "fast_recovery_steps": 1,
        "additive_rate": "5Mbit",
        "hyper_rate": "50Mbit",
        "min_rate": "1Mbit",
        "clamp_target": False,
    },
}


class CongestionControl(Section):
    """A name, or a mapping with DCQCN's parameters. Those left out come from the profile."""

    name: Literal["none", "dcqcn"] = "none"
    profile: Literal["mlx5", "paper"] = "mlx5"
    g: Fraction | None = None
    """The gain of alpha's moving average."""
    alpha_period: Period | None = None
    """Alpha decays once for each of these without a CNP."""
    cnp_interval: Time | None = None
    """The least time between a receiver's CNPs for one queue pair."""
    decrease_period: Time | None = None
    """The least time between rate cuts."""
    increase_period: Period | None = None
    increase_bytes: Bytes | None = None
    """0 turns the byte counter off."""
    fast_recovery_steps: Annotated[int, whole(0, 1000), NotBoolean] | None = None
    additive_rate: Rate | None = None
    hyper_rate: Rate | None = None
    min_rate: Rate | None = None
    clamp_target: StrictBool | None = None
    """Whether every cut lowers the target rate, or only the first after an increase."""

    @model_validator(mode="before")
    @classmethod
    def _from_profile(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("name") == "dcqcn":
            profile = _DCQCN_PROFILES.get(str(given.get("profile", "mlx5")), {})
            return profile | {key: value for key, value in given.items() if value is not None}
        return given

    @model_validator(mode="after")
    def _parameters_need_dcqcn(self) -> Self:
        if self.name == "none" and (extra := sorted(self.model_fields_set - {"name"})):
            raise ValueError(f"'{extra[0]}' is a parameter of DCQCN: add 'name: dcqcn'")
        return self

    @model_serializer(mode="wrap")
    def _dump(self, handler: SerializerFunctionWrapHandler) -> Any:
        return "none" if self.name == "none" else handler(self)


class _Transport(Section):
    congestion_control: Annotated[
        CongestionControl,
        BeforeValidator(
            lambda given: {"name": given} if isinstance(given, str) else given,
            json_schema_input_type=Literal["none", "dcqcn"] | CongestionControl,
        ),
    ] = CongestionControl()
    recovery: Literal["go_back_n"] = "go_back_n"
    timeout: AutoPeriod = "auto"
    """The retransmission timeout. `auto` allows twice the worst wait in a queue."""
    retries: Annotated[int, whole(0, 7), NotBoolean] = 7
    """Timeouts in a row that a queue pair survives."""
    ack_every: Count = 4
    """Ask for an ACK every so many packets, and at the end of a message."""
    cnp_dscp: Dscp = 48


class Nic(_Transport):
    """What is left out of flow control and scheduling follows the switch port opposite."""

    flow_control: FlowControl | None = None
    pfc: NicPfc | None = None
    trust: Trust = "dscp"
    """`pcp` makes the NIC tag its frames with their priority."""
    dscp_map: dict[Dscp, Priority] | None = None
    scheduler: Scheduler | None = None
    pause_response: AutoTime = "auto"
    """From a pause frame's arrival to its effect. `auto` is IEEE's bound for the rate."""


class Override(Switch, _Transport, LinkChange):
    """Any keys of `switch`, `nic` or `topology.link`, for the nodes or ports that match."""

    @model_serializer(mode="wrap")
    def _dump(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return only_what_was_given(self, handler(self))


NIC_WIDE_KEYS = frozenset(_Transport.model_fields)

"""The `switch`, `nic` and `overrides` sections."""

import re
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import PlainSerializer, PlainValidator, StrictBool, WithJsonSchema

from testbed.core.nic_models import ModelName
from testbed.core.pause import PRIORITIES
from testbed.core.qos import ETHERNET_FLOW_CONTROLS, Trust
from testbed.core.units import MICROSECOND, MILLISECOND
from testbed.scenario.buffers import WITHIN_TC, Group, Marking, NicPfc, Pfc, Pool, Queue
from testbed.scenario.congestion_control import CongestionControl, NoControl
from testbed.scenario.fields import (
    AutoBytes,
    AutoPeriod,
    AutoTime,
    Count,
    Delay,
    Dscp,
    Name,
    NotBoolean,
    Period,
    PollingPeriod,
    Priority,
    Rate,
    Section,
    Size,
    Time,
    whole,
)
from testbed.scenario.hooks import link_layers, schema_hooks
from testbed.scenario.topology import LinkChange
from testbed.scenario.vendor import Config


def _all_or_some(value: object) -> bool | tuple[int, ...]:
    if isinstance(value, bool):
        return value
    if isinstance(value, list | tuple) and all(type(p) is int and p in PRIORITIES for p in value):
        return tuple(value)
    raise ValueError("write true, false or a list of priorities, as in [3]")


AllOrSome = Annotated[
    bool | tuple[int, ...],
    PlainValidator(_all_or_some),
    PlainSerializer(lambda value: value),
    WithJsonSchema({"type": ["boolean", "array"]}),
]


if TYPE_CHECKING:
    from testbed.core.qos import FlowControl

    class ExtraSwitchKeys(Section): ...

    class ExtraNicKeys(Section): ...
else:
    FlowControl = Literal[(*ETHERNET_FLOW_CONTROLS, *link_layers())]

    class ExtraSwitchKeys(*filter(None, (own.switch_keys for own in schema_hooks())), Section):
        pass

    class ExtraNicKeys(*filter(None, (own.nic_keys for own in schema_hooks())), Section):
        pass


class Ecn(Marking):
    priorities: tuple[Priority, ...] = tuple(PRIORITIES)


class Scheduler(Section):
    strict: tuple[Priority, ...] = (6,)
    """Served before all others, the highest first."""
    weights: dict[Priority, Annotated[int, whole(1, 100), NotBoolean]] = {}  # noqa: RUF012
    """Shares of what the strict priorities leave. 1 where not given."""


class Watchdog(Section):
    detect: PollingPeriod = 200 * MILLISECOND
    """A queue that has packets and has been paused this long drops all that it gets."""
    restore: Period = 200 * MILLISECOND
    """It works again once it has gone this long without a pause."""


class _Port(Section):
    config: Config = None
    """Vendor text. Its settings replace the defaults, and the keys that are given win over it."""
    sends_pause: AllOrSome = True
    """Whether it pauses its peer, or for which of the PFC priorities."""
    obeys_pause: AllOrSome = True
    default_priority: Priority = 0
    """Of everything under `trust: port`, and of untagged frames under `trust: pcp`."""
    pcp_map: dict[Priority, Priority] = {}  # noqa: RUF012
    """Exceptions to priority = PCP."""


ChipName = Literal[
    "tomahawk",
    "tomahawk2",
    "tomahawk3",
    "tomahawk4",
    "tomahawk5",
    "trident3",
    "spectrum",
    "spectrum2",
    "spectrum3",
    "spectrum4",
    "generic",
]


class Switch(_Port, ExtraSwitchKeys):
    chip: ChipName | None = None
    """Its profile sets the memory and the latency. Left out: that of a text's `hwsku` or model."""
    buffer: Annotated[Size, WITHIN_TC] = 12_000_000
    """Left out on a chip: the chip's."""
    slices: Annotated[int, whole(1, 16), NotBoolean] | None = None
    """The equal parts of the buffer and of each pool, of which a port fills only one."""
    slice: Annotated[int, whole(0, 15), NotBoolean] | None = None
    """The slice that holds what comes in at a port."""
    headroom_pool: Annotated[Size, WITHIN_TC] | None = None
    """All groups take their headroom from this much memory. Left out: each has its own."""
    latency: Time | None = None
    """What forwarding adds to each frame. Left out: the chip's, or none."""
    shape: Rate | None = None
    """The most that a port sends, counted as on the wire."""
    cell: Annotated[Size, whole(1, 4096)] | None = None
    """Frames take whole cells of this size in the buffer. Left out: their own bytes."""
    flow_control: FlowControl = "pfc"
    """`pause` is IEEE 802.3x, `pfc` is 802.1Qbb, and `credit` makes the fabric InfiniBand."""
    pfc: Pfc = Pfc()
    pools: dict[Name, Pool] = {}  # noqa: RUF012
    groups: dict[Priority, Group] = {}  # noqa: RUF012
    """Ingress priority groups, by number. A priority in none of them is a group of its own."""
    queues: dict[Priority, Queue] = {}  # noqa: RUF012
    """By class."""
    classes: dict[Priority, Priority] = {}  # noqa: RUF012
    """Exceptions to class = priority. `queues`, `scheduler` and `ecn.priorities` go by class."""
    watchdog: Watchdog | None = None
    """Left out: off."""
    ecn: Ecn | None = None
    """Left out: no marking."""
    trust: Trust = "dscp"
    """What gives an arriving packet its priority. A PCP port also tags what it sends."""
    dscp_map: dict[Dscp, Priority] = {}  # noqa: RUF012
    """Exceptions to priority = DSCP / 8."""
    scheduler: Scheduler = Scheduler()
    pause_response: AutoTime = "auto"
    """From a pause frame's arrival to its effect. `auto` is IEEE's bound for the rate."""
    load_balancing: Literal["ecmp", "flowlet", "spray", "adaptive"] = "ecmp"
    """By hash; by hash after each gap; each packet in turn; or each to the shortest queue."""
    flowlet_gap: Period = 20 * MICROSECOND
    """Under `flowlet`, the silence after which a connection may move."""
    trimming: StrictBool = False
    """A full lossy queue cuts UET packets down to their headers, and sends those on."""
    trim_threshold: AutoBytes = "auto"
    """The depth that counts as full. `auto` is what the port sends in an idle round trip."""
    fabric: Literal["ethernet", "scheduled"] = "ethernet"
    """`scheduled` has virtual output queues, credits and cells."""


def _messages_a_second(value: object) -> int:
    match = re.fullmatch(
        r"([0-9][0-9_]{0,14}(?:\.[0-9]+)?(?:e\+?[0-9])?) ?([kKM]?)(?:/s|pps)?", str(value)
    )
    rate = round(float(match[1]) * {"": 1, "K": 1e3, "M": 1e6}[match[2].upper()]) if match else 0
    if not 1 <= rate <= 10**10:
        raise ValueError(
            f"'{value}' is not from 1 to 10000M messages a second: write it as in 7.1M"
        )
    return rate


MessageRate = Annotated[
    int, PlainValidator(_messages_a_second), WithJsonSchema({"type": ["number", "string"]})
]


class _Transport(ExtraNicKeys):
    model: ModelName = "ideal"
    """The NIC whose delays, limits and defaults it has. The keys that are given win over those."""
    message_rate: MessageRate | None = None
    """The most messages that a queue pair posts in a second, as in 7.1M. Left out: the model's."""
    cnp_delay: Delay | None = None
    """From a marked packet's arrival to its CNP. Left out: the model's."""
    congestion_control: CongestionControl = NoControl()
    """A name, or a mapping with `name` and its parameters. Left out: dcqcn on a ConnectX."""
    recovery: Literal["go_back_n", "selective", "out_of_order"] = "go_back_n"
    """`selective` sends only the lost packets again. `out_of_order` also tolerates reordering."""
    reorder_window: Annotated[int, whole(2, 65536), NotBoolean] = 512
    """Under `out_of_order`, the packets that may be outstanding."""
    reorder_timeout: Period = 100 * MICROSECOND
    """Under `out_of_order`, how long a real program's packet is held for an earlier one."""
    timeout: AutoPeriod = "auto"
    """The retransmission timeout. `auto` is the model's, or 4.2 ms doubling up to 67 ms."""
    retries: Annotated[int, whole(0, 7), NotBoolean] = 7
    """Timeouts in a row that a queue pair survives."""
    ack_every: Count | None = None
    """Ask for an ACK this often, and at the end of a message. Left out: 4; 1 for hpcc, timely."""
    cnp_dscp: Dscp = 48
    sends_cnps: StrictBool | None = None
    """Left out: where its congestion control uses them."""
    dscp: Dscp | None = None
    """Of the RoCE that it sends, where the traffic gives none. Left out: 26."""
    ect: StrictBool = True
    """Whether its RoCE can be marked."""
    tcp_ecn: StrictBool | None = None
    """Whether its TCP asks for ECN. Left out: as a new namespace has it."""


class Nic(_Transport, _Port):
    """What is left out of flow control and scheduling follows the switch port opposite."""

    flow_control: FlowControl | None = None
    pfc: NicPfc | None = None
    trust: Trust = "dscp"
    """`pcp` makes the NIC tag its frames with their priority."""
    dscp_map: dict[Dscp, Priority] | None = None
    scheduler: Scheduler | None = None
    classes: dict[Priority, Priority] | None = None
    """Which `scheduler` entry each priority takes. Each keeps a queue of its own."""
    pause_response: AutoTime = "auto"
    """From a pause frame's arrival to its effect. `auto` is IEEE's bound for the rate."""


class Override(Switch, _Transport, LinkChange):
    """Any keys of `switch`, `nic` or `topology.link`, for the nodes or ports that match."""

    _dump = Section.dump_only_what_was_given()


_OF_THE_FABRIC = {"load_balancing", "flowlet_gap", "fabric"}
NIC_WIDE_KEYS = frozenset(_Transport.model_fields)
_OF_EXTENSIONS = {key for extension in schema_hooks() for key in extension.switch_wide}
_OF_THE_CHIP = {"chip", "buffer", "cell", "slices", "headroom_pool", "latency"}
SWITCH_WIDE_KEYS = frozenset({"pools", "config", *_OF_THE_CHIP, *_OF_THE_FABRIC, *_OF_EXTENSIONS})

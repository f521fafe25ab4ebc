"""The one model of a port's QoS, and the settings of a NIC's transport.

A dialect reads a vendor's config into a `PortQos`. The fabric lays the scenario's keys over it and
fills in what is automatic. The backends, `check` and `tune` all read the result.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Literal, Self

from testbed.core.cc_settings import ControlSettings
from testbed.core.errors import Location
from testbed.core.flows import NIC_TIMEOUT_PS
from testbed.core.nic_models import IDEAL, NicModel
from testbed.core.origins import Traced
from testbed.core.pause import PRIORITIES
from testbed.core.wire import ETHERNET_HEADER, FRAME_OVERHEAD
from testbed.extensions.infiniband.model import CreditLink
from testbed.extensions.uet.controls import UetControl

ETHERNET_FLOW_CONTROLS = "none", "pause", "pfc"
FlowControl = str  # one of those, or the one that selects another link layer
Trust = Literal["dscp", "pcp", "port"]

ALL = frozenset(PRIORITIES)
ROCE_PRIORITY, CNP_PRIORITY = 3, 6  # by convention
FLOW_CONTROL = ("pfc_sent", "pfc_obeyed", "pause_sent", "pause_obeyed")  # fields of PortQos

# Where nothing else limits lossy traffic, an egress queue holds at most this many times the free
# bytes, as Spectrum's lossy buffers do. That leaves room for a port that begins to queue later.
DEFAULT_LOSSY_ALPHA = 8


@dataclass(frozen=True)
class Thresholds:
    """When a switch port pauses its peer, in bytes that came in there and have not left.

    Under a dynamic threshold, `xoff` is the most that it can be and `xon` keeps its distance.
    """

    xoff: int
    xon: int
    headroom: int
    headroom_required: int
    quanta: int
    unusable_headroom: int = 0  # of `headroom`, what the chip never fills
    shares_headroom: bool = False  # `headroom` is that of all the port's groups together


@dataclass(frozen=True)
class BufferProfile:
    """What an ingress priority group or an egress queue may hold."""

    pool: str | None = None
    reserved: int = 0
    alpha: float | None = None  # beyond the reserved bytes, this many times the pool's free bytes
    shared_limit: int | None = None  # beyond the reserved bytes
    lossless: bool = False
    headroom: int | None = None  # None: the switch works it out
    xon_offset: int | None = None
    # The fabric fills in these two:
    xoff: int | None = None  # as in `Thresholds`
    is_default: bool = False  # of a lossy group that sets nothing: see `Memory.lossy_share`

    @property
    def finite_alpha(self) -> float | None:
        """Returns alpha if it makes the threshold move with the pool's free bytes."""
        return None if self.alpha == math.inf else self.alpha

    @property
    def limit(self) -> int | None:
        """Returns the most that it holds, with the reserved bytes and without the headroom."""
        return self.xoff if self.shared_limit is None else self.reserved + self.shared_limit


@dataclass(frozen=True)
class Pool:
    size: int | float | None  # bytes, a share of the memory, or None for what the others leave
    direction: Literal["ingress", "egress"] = "ingress"
    priorities: frozenset[int] = frozenset()  # those that use it unless their group names another


@dataclass(frozen=True)
class PriorityGroup:
    priorities: frozenset[int]
    quota: BufferProfile
    thresholds: Thresholds | None  # None: it drops beyond its quota, and does not pause
    number: int = 0


@dataclass(frozen=True)
class Watchdog:
    detect_ps: int
    restore_ps: int


@dataclass(frozen=True)
class Marking:
    """An ECN ramp."""

    min_bytes: int
    max_bytes: int
    probability: float = 1.0
    drops_unmarkable: bool = False  # on a lossy priority


@dataclass(frozen=True)
class PortQos(Traced):
    """A port's settings. Its properties give them by priority, as packets meet them.

    Another link layer has a subclass, with its own settings and framing.
    """

    link_layer: ClassVar[str] = "ethernet"
    frame_overhead: ClassVar[int] = FRAME_OVERHEAD  # what a frame takes on the wire beyond its size

    trust: Trust = "pcp"
    default_priority: int = 0  # of all under `port` trust, and of untagged frames under `pcp`
    dscp_map: tuple[int, ...] = tuple(dscp // 8 for dscp in range(64))
    pcp_map: tuple[int, ...] = tuple(PRIORITIES)
    # As configured, which may be both PFC and global pause. `pfc_tx` and `pfc_rx` are in force.
    pfc_sent: frozenset[int] = frozenset()
    pfc_obeyed: frozenset[int] = frozenset()
    pause_sent: bool = False
    pause_obeyed: bool = False
    group_map: tuple[int | None, ...] = (None,) * 8  # by priority; None: the switch chooses
    group_buffers: tuple[BufferProfile | None, ...] = (None,) * 8
    classes: tuple[int, ...] = tuple(PRIORITIES)  # by priority; those of one class share a queue
    # By traffic class:
    strict_classes: frozenset[int] = frozenset()
    class_weights: tuple[int, ...] = (12, 13) * 4
    ecn: tuple[Marking | None, ...] = (None,) * 8
    queue_buffers: tuple[BufferProfile | None, ...] = (None,) * 8
    class_shapes_bps: tuple[int | None, ...] = (None,) * 8  # the most that each class sends
    shape_bps: int | None = None  # the most that the port sends
    watchdog: Watchdog | None = None
    rate_bps: int | None = None
    mtu: int | None = None
    cable_m: int | None = None
    # The fabric fills in the rest. The first two hold even where both directions are turned off.
    selected_flow_control: FlowControl = "none"
    pfc_priorities: frozenset[int] = frozenset()
    pause_response_ps: int = 0
    latency_ps: int = 0  # that its switch adds to each frame that leaves here
    thresholds: Thresholds | None = None  # those of `switch.pfc`, from which a group's may differ
    credit: CreditLink | None = None  # of an InfiniBand port
    trims: bool = False
    trim_threshold: int | None = None  # None: worked out from the fabric
    # The scenario's key that set each field, or its switch's `pools`. It won over `origins`.
    scenario_keys: Mapping[str, tuple[str | int, ...]] = field(default_factory=dict, compare=False)

    def lines(self, names: Iterable[str]) -> Iterator[Location]:
        """Yields the config's lines that are in force for fields, or for their items."""
        stated = (name for name in names if name.partition(".")[0] not in self.scenario_keys)
        return (self.origins[name] for name in stated if name in self.origins)

    def largest_frame(self, mtu: int) -> int:
        return mtu + ETHERNET_HEADER

    def with_pfc(
        self, priorities: Collection[int], tx: bool, rx: bool, where: Location | None = None
    ) -> Self:
        sending = self.with_items("pfc_sent", priorities, tx, where)
        return sending.with_items("pfc_obeyed", priorities, rx, where)

    @property
    def has_pfc(self) -> bool:
        return bool(self.pfc_sent or self.pfc_obeyed)

    @property
    def has_pause(self) -> bool:
        return self.pause_sent or self.pause_obeyed

    @cached_property
    def flow_control(self) -> FlowControl:
        """Returns the kind in force. A port cannot do both, and PFC is taken to win."""
        return "pfc" if self.has_pfc else "pause" if self.has_pause else self.selected_flow_control

    @cached_property
    def pfc_tx(self) -> frozenset[int]:
        """Returns the priorities for which it stops its peer: by PFC, global pause or credits."""
        return self._controlled(self.pfc_sent, self.pause_sent)

    @cached_property
    def pfc_rx(self) -> frozenset[int]:
        """Returns the priorities that its peer can stop."""
        return self._controlled(self.pfc_obeyed, self.pause_obeyed)

    def _controlled(self, by_pfc: frozenset[int], by_pause: bool) -> frozenset[int]:
        return ALL if by_pause and not self.has_pfc else by_pfc

    def classify(self, dscp: int, pcp: int | None) -> int:
        """Returns the priority of an arriving packet."""
        if self.trust != "pcp":
            return self.dscp_priorities[dscp]
        return self.default_priority if pcp is None else self.pcp_map[pcp]

    @cached_property
    def dscp_priorities(self) -> tuple[int, ...]:
        """Returns the DSCP map in force. A port that trusts nothing has one priority for all."""
        return (self.default_priority,) * 64 if self.trust == "port" else self.dscp_map

    @cached_property
    def dscp_table(self) -> bytes:
        return bytes(self.dscp_priorities)

    @cached_property
    def pcp_table(self) -> bytes:
        """Returns the priorities from UNTAGGED, which is -1, to PCP 7."""
        return bytes((self.default_priority, *self.pcp_map))

    @cached_property
    def strict(self) -> frozenset[int]:
        return frozenset(p for p, n in enumerate(self.classes) if n in self.strict_classes)

    @cached_property
    def weights(self) -> tuple[int, ...]:
        return tuple(self.class_weights[number] for number in self.classes)

    @cached_property
    def queues(self) -> tuple[BufferProfile, ...]:
        """Returns each priority's egress limits, or nothing if none has any."""
        if not any(self.queue_buffers):
            return ()
        return tuple(self.queue_buffers[number] or BufferProfile() for number in self.classes)

    def marking_of(self, priority: int) -> Marking | None:
        return self.ecn[self.classes[priority]]

    @cached_property
    def marking(self) -> Marking | None:
        """Returns the marking of RoCE's class, or else the first that there is."""
        of_roce = self.marking_of(min(self.pfc_sent, default=ROCE_PRIORITY))
        return of_roce or next(filter(None, self.ecn), None)

    def group_number(self, priority: int) -> int:
        bound = self.group_map[priority]
        return bound if bound is not None else priority if priority in self.pfc_sent else 0

    @cached_property
    def groups(self) -> tuple[PriorityGroup, ...]:
        """Returns the ingress groups of a fabric's switch port. Each priority is in one."""
        groups = []
        for number, buffer in enumerate(self.group_buffers):
            if buffer and self.thresholds:
                members = frozenset(p for p in PRIORITIES if self.group_map[p] == number)
                limits = None
                if buffer.xoff is not None and buffer.headroom is not None:
                    xon, room = buffer.xoff - (buffer.xon_offset or 0), buffer.headroom
                    limits = replace(self.thresholds, xoff=buffer.xoff, xon=xon, headroom=room)
                groups.append(PriorityGroup(members, buffer, limits, number))
        return tuple(groups)

    def group_of(self, priority: int) -> PriorityGroup | None:
        for group in self.groups:
            if priority in group.priorities:
                return group
        return None

    def thresholds_of(self, priority: int) -> Thresholds | None:
        """Returns when a switch port pauses this priority, or None if it never does."""
        group = self.group_of(priority)
        return group.thresholds if group else None


@dataclass(frozen=True)
class NicSettings:
    congestion_control: ControlSettings | None
    cnp_interval_ps: int | None  # None: it sends no CNPs
    cnp_dscp: int
    selective: bool  # repeat, and not go-back-N
    ack_every: int
    retries: int
    timeout_ps: int | None  # None: `auto`, which backs off
    dscp: int | None = None  # of RoCE whose traffic entry gives none
    ect: bool = True
    cnps_withheld: bool = False
    tcp_ecn: bool | None = None  # None: as Linux has it
    reorder_window: int = 0  # packets; 0 where it does not tolerate reordering
    reorder_timeout_ps: int = 0
    uet_control: UetControl | None = None
    model: NicModel = IDEAL  # with the scenario's keys laid over it

    @property
    def first_timeout_ps(self) -> int:
        return self.timeout_ps or next(iter(self.model.timeouts_ps), NIC_TIMEOUT_PS)

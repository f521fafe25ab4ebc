"""What a backend measured, in scenario units, before anything is concluded from it."""

from collections.abc import MutableSequence, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from testbed.core.crossings import CrossingTable
from testbed.core.job_outcome import JobOutcome
from testbed.core.series import Series
from testbed.extensions.infiniband.model import CreditCounts
from testbed.extensions.scheduled.model import VoqCounts
from testbed.extensions.switchml.model import Aggregation

Backend = Literal["kernel", "hybrid", "sim"]

DROP_CAUSES = (
    *("buffer", "headroom", "loss", "link_down", "watchdog", "mtu", "no_route"),
    *("reserved_port", "recirculation", "malformed"),  # in a pipelined switch
)
# The one limit among a queue's `refusals` that drops what comes in there, and not what would leave.
SHARED_HEADROOM = "shared_headroom"

NIC_COUNTERS = (
    "np_ecn_marked_roce_packets",
    "np_cnp_sent",
    "rp_cnp_handled",
    "rp_cnp_ignored",
    "out_of_sequence",
    "packet_seq_err",
    "implied_nak_seq_err",
    "local_ack_timeout_err",
    "duplicate_request",
)
RXE_COUNTERS = (
    "sent_pkts",
    "rcvd_pkts",
    "duplicate_request",
    "out_of_seq_request",
    "rcvd_seq_err",
    "rcvd_rnr_err",
    "send_rnr_err",
    "completer_retry_err",
    "retry_exceeded_err",
    "send_err",
)


@dataclass(slots=True)
class Refusals:
    """The drops that one limit of the buffer made."""

    packets: int = 0
    most_bytes: int = 0  # that the queue or ingress group under that limit held at a drop


@dataclass(slots=True)
class QueueCounts:
    """One priority of one port."""

    tx_bytes: int = 0
    rx_bytes: int = 0
    drops: dict[str, int] = field(default_factory=dict)
    ecn_marks: int = 0
    pause_tx: int = 0
    pause_rx: int = 0
    paused_ps: int = 0
    peak_queue_bytes: int | None = None
    peak_ingress_bytes: int | None = None
    # When its peer's pauses began and ended, in turn, whether or not a watchdog overruled them.
    pause_edges_ps: Sequence[int] = ()
    # Only the modelled switch knows the rest.
    refusals: dict[str, Refusals] | None = None
    pausing_bytes: int | None = None  # what its ingress group held, if it ended the run pausing
    peak_headroom_bytes: int | None = None
    threshold_at_peak_bytes: int | None = None  # what XOFF stood at, when ingress was fullest
    watchdog_trips: int = 0
    watchdog_restores: int = 0
    trimmed: int = 0


@dataclass(slots=True)
class PortCounts(QueueCounts):
    priorities: dict[int, QueueCounts] = field(default_factory=dict)
    firsts_ps: dict[str, int] = field(default_factory=dict)  # when each kind of event began
    credit: CreditCounts | None = None


@dataclass(slots=True)
class Reordering:
    """The packets of one flow that arrived after one that was sent later."""

    src: str | None
    dst: str | None
    flow: int  # -1 for a real program's
    packets: int
    distance: int  # the most places by which one was late


@dataclass
class ProgramExit:
    host: str
    exit_status: int | None  # None: we stopped it
    timed_out: bool
    stdout: str
    stderr: str


class ProgressReading(NamedTuple):
    """The payload bytes that each running flow had delivered by one time."""

    time_ps: int
    flows: MutableSequence[int]  # their indexes, in order
    delivered: MutableSequence[int]


@dataclass(slots=True)
class FlowOutcome:
    start_ps: int | None = None
    finish_ps: int | None = None
    completed: bool = False
    bytes_delivered: int | None = None
    retransmitted_packets: int | None = None
    failure: str | None = None
    latencies_us: dict[str, float] | None = None
    client: ProgramExit | None = None
    server: ProgramExit | None = None
    messages_ps: Sequence[int] = ()  # the latency of each, where they are timed
    # Of a user's RDMA program: the payload that reliable connections carried to and from its host.
    reliable_bytes: int = 0
    # Of a real program on sim, by NIC: the most messages a second that a queue pair kept up.
    message_rates: dict[str, float] | None = None
    has_unscaled_timers: bool = False  # Its queue pairs ran on the wall clock of a slowed lab.


@dataclass
class Event:
    time_ps: int
    kind: str
    where: list[str]


@dataclass
class Measurement:
    backend: Backend = "kernel"
    end_ps: int = 0
    partial: bool = False  # It was interrupted at `end_ps`.
    packets_sent: int = 0
    packets_delivered: int = 0
    packets_in_flight: int = 0
    retransmitted_packets: int = 0
    ports: dict[str, PortCounts] = field(default_factory=dict)
    peak_buffer_bytes: dict[str, int] = field(default_factory=dict)
    crossings: CrossingTable = field(default_factory=CrossingTable)
    reorderings: list[Reordering] = field(default_factory=list)
    voqs: dict[str, VoqCounts] = field(default_factory=dict)  # by switch
    flows: dict[int, FlowOutcome] = field(default_factory=dict)
    progress: list[ProgressReading] = field(default_factory=list)  # in order of time
    jobs: dict[str, JobOutcome] = field(default_factory=dict)  # by traffic entry
    hosts: dict[str, dict[str, int]] = field(default_factory=dict)
    capture_gaps: dict[str, int] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)  # besides the ports' firsts and the faults
    series: Series = field(default_factory=Series)
    aggregation: Aggregation = field(default_factory=Aggregation)

    time_scale: int | None = 1  # None in virtual time
    worst_lag_ps: int = 0
    doubts: list[str] = field(default_factory=list)  # why the run is untrusted
    suggested_time_scale: int | None = None
    approximations: list[str] = field(default_factory=list)
    kernel: str | None = None
    leftovers: list[str] = field(default_factory=list)  # why the lab could not be removed

    def unaccounted(self) -> str | None:
        """Describes the gap if packets sent differ from those delivered, dropped or in flight."""
        dropped = sum(sum(port.drops.values()) for port in self.ports.values())
        accounted = self.packets_delivered + self.packets_in_flight + dropped
        if accounted == self.packets_sent:
            return None
        found = f"{accounted} were delivered, dropped or still in flight"
        return f"{self.packets_sent} packets were sent, but {found}"

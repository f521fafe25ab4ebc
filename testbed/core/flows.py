"""What one host sends to another."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from testbed.extensions.uet.model import UetDelivery

_PROGRAMS = frozenset({"rxe", "iperf3", "ping", "exec", "mpi"})
Verb = Literal["write", "read", "send"]

# A ConnectX-6 Dx with adaptive retransmission first waits about 4 ms, and backs off to the 67 ms
# that programs usually ask for (Yu et al., SIGCOMM 2023). Verbs count in 4.096 us times 2^n.
NIC_TIMEOUT_PS = 4_096_000 << 10
LONGEST_NIC_TIMEOUT_PS = 4_096_000 << 14


class Rank(NamedTuple):
    """Where one process of an MPI program runs."""

    host: str
    nic: str  # of a bond, its first member


@dataclass(frozen=True)
class UserProgram:
    command: tuple[str, ...]
    server: tuple[str, ...] | None
    ready_port: int | None
    ready_output: str | None
    rdma: bool
    raw_sockets: bool
    timeout_s: float
    ranks: tuple[Rank, ...] = ()  # of MPI, whose one flow starts at the first
    root: bool = False


class Step(NamedTuple):
    """In a collective, a flow sends no more than it has received from each that it needs."""

    needs: tuple[int, ...]  # how far their indexes are from its own
    lead: int  # except for this many bytes, which are its own


@dataclass(slots=True, unsafe_hash=True)
class Flow:
    """Is never changed, though not `frozen`, which would make it five times as slow to create."""

    index: int
    group: str
    kind: str  # as in its traffic entry
    src: str
    dst: str | None
    dscp: int
    start_ps: int = 0
    stop_ps: int | None = None
    size: int | None = None
    verb: Verb = "write"
    qps: int = 1
    rate_bps: int | None = None
    message: int | None = None
    gap_ps: int = 0
    exchanges: int | None = None  # of a latency test: ping, or perftest's
    payload: int = 0  # of a full packet
    timeout_ps: int = 0  # the first retransmission timeout
    program: UserProgram | None = None
    arrives_until_deadline: bool = False  # its entry does, so the last flows cannot finish
    delivery: UetDelivery | None = None
    step: Step | None = None
    # For each queue pair, the NICs of `hosts`. A real program has one entry for all of them.
    # It is empty where each host has only one NIC.
    nics: tuple[tuple[str, ...], ...] = ()
    in_job: bool = False  # A job's graph starts it, at `start_ps` or later.
    posted: bool = False  # The job posts its messages one by one, and it idles between them.

    @property
    def hosts(self) -> tuple[str, ...]:
        return (self.src,) if self.dst is None else (self.src, self.dst)

    @property
    def hosts_used(self) -> tuple[str, ...]:
        """Lists its ends, or under MPI the hosts of all its ranks."""
        ranks = self.program.ranks if self.program else ()
        return tuple(dict.fromkeys(rank.host for rank in ranks)) or self.hosts

    @property
    def nic_pairs(self) -> tuple[tuple[str, ...], ...]:
        """Lists the distinct pairs of NICs on which its queue pairs start."""
        return tuple(dict.fromkeys(self.nics)) or (self.hosts,)

    @property
    def synthetic(self) -> bool:
        """The engine makes its packets, and no real program."""
        return self.kind not in _PROGRAMS

    @property
    def uses_rxe(self) -> bool:
        return self.kind == "rxe" or bool(self.program and self.program.rdma)

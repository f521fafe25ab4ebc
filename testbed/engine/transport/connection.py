"""What the two ends of a RoCE reliable connection agree on."""

from dataclasses import dataclass

from testbed.model.opcodes import Segments


@dataclass(frozen=True)
class Connection:
    src: int  # IPv4 addresses
    dst: int
    requester_qp: int
    responder_qp: int
    source_port: int
    dscp: int
    first_psn: int


@dataclass(frozen=True)
class Work:
    """What a requester is to send."""

    verb: Segments
    size: int | None
    message: int
    payload: int
    start_ps: int = 0
    stop_ps: int | None = None
    gap_ps: int = 0
    rate_bps: int | None = None

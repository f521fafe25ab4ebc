"""The numbers of the verbs ABI, as in Linux's rdma/ib_user_verbs.h and ib_verbs.h."""

from enum import IntEnum, IntFlag


class State(IntEnum):
    RESET = 0
    INIT = 1
    RTR = 2
    RTS = 3
    SQD = 4
    SQE = 5
    ERROR = 6


class Status(IntEnum):
    """How a work request completed."""

    SUCCESS = 0
    LOC_LEN_ERR = 1
    LOC_QP_OP_ERR = 2
    LOC_PROT_ERR = 4
    WR_FLUSH_ERR = 5
    REM_INV_REQ_ERR = 9
    REM_ACCESS_ERR = 10
    REM_OP_ERR = 11
    RETRY_EXC_ERR = 12
    RNR_RETRY_EXC_ERR = 13


class AsyncEvent(IntEnum):
    CQ_ERR = 0
    QP_FATAL = 1
    QP_REQ_ERR = 2
    QP_ACCESS_ERR = 3
    COMM_EST = 4
    PORT_ACTIVE = 9
    PORT_ERR = 10
    SRQ_LIMIT_REACHED = 15
    QP_LAST_WQE_REACHED = 16


class Attribute(IntFlag):
    """The bits of modify_qp's mask."""

    STATE = 1 << 0
    CUR_STATE = 1 << 1
    ACCESS = 1 << 3
    PKEY_INDEX = 1 << 4
    PORT = 1 << 5
    QKEY = 1 << 6
    AV = 1 << 7
    PATH_MTU = 1 << 8
    TIMEOUT = 1 << 9
    RETRY_CNT = 1 << 10
    RNR_RETRY = 1 << 11
    RQ_PSN = 1 << 12
    MAX_RD_ATOMIC = 1 << 13
    MIN_RNR_TIMER = 1 << 15
    SQ_PSN = 1 << 16
    MAX_DEST_RD_ATOMIC = 1 << 17
    PATH_MIG_STATE = 1 << 18
    DEST_QPN = 1 << 20


class Failed(Exception):
    """A work request completes with this status."""

    def __init__(self, status: Status) -> None:
        self.status = status


# Looking up an enumeration's member is slow, and every message needs these.
SUCCESS, LOCAL_FAULT, REMOTE_FAULT = Status.SUCCESS, Status.LOC_PROT_ERR, Status.REM_ACCESS_ERR
RC, UD = 2, 4
WRITE, WRITE_WITH_IMM, SEND, SEND_WITH_IMM, READ, COMPARE_AND_SWAP, FETCH_AND_ADD = range(7)
FENCE, SIGNALED, SOLICITED, INLINE = 1, 2, 4, 8
LOCAL_WRITE, REMOTE_WRITE, REMOTE_READ, REMOTE_ATOMIC = 1, 2, 4, 8
WC_RECV, WC_RECV_RDMA_WITH_IMM = 128, 129
WC_GRH, WC_WITH_IMM = 1, 2
GRH_BYTES = 40

# The device's limits.
LARGEST_MESSAGE = 1 << 31
MOST_WORK_REQUESTS = 32768
MOST_SGES = 32
MOST_INLINE = 512
MOST_COMPLETIONS = (1 << 22) - 1
MOST_READS = 16
MOST_OBJECTS = 1 << 17

TIMEOUT_UNIT_PS = 4_096_000  # times 2^n


def mtu_bytes(code: int) -> int:
    return 128 << code


def mtu_code(size: int) -> int:
    return size.bit_length() - 8


def rnr_delay_ps(code: int) -> int:
    """Decodes min_rnr_timer: 10, 20, 30, 40, 60, 80 us and so on, with 0 as 655 ms."""
    code = code or 32
    tens_of_us = 1 if code == 1 else (2 + code % 2) << (code // 2 - 1)
    return tens_of_us * 10_000_000

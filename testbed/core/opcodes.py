"""Opcodes of InfiniBand's reliable connection, which RoCE carries, and their extension headers."""

from typing import NamedTuple

from testbed.core.wire import AETH, RETH


class Segments(NamedTuple):
    """The opcodes of one verb, by a packet's place in its message."""

    first: int
    middle: int
    last: int
    only: int


SEND = Segments(0x00, 0x01, 0x02, 0x04)
WRITE = Segments(0x06, 0x07, 0x08, 0x0A)
READ_RESPONSE = Segments(0x0D, 0x0E, 0x0F, 0x10)
READ_REQUEST = 0x0C
ACKNOWLEDGE = 0x11
ATOMIC_ACKNOWLEDGE = 0x12
LAST_RELIABLE = 0x1F
CNP = 0x81

ACK_SYNDROME = 0x1F  # with unlimited credit
SEQUENCE_NAK = 0x60
PSN_MASK = 0xFFFFFF
MAX_OUTSTANDING = 1 << 22  # packets: well inside half of the PSN space
MOST_READS = 16  # outstanding at once, as on mlx5 (max_qp_rd_atom)
FIRST_SYNTHETIC_QP = 0x400000  # above all that rxe hands out

WITH_RETH = frozenset({WRITE.first, WRITE.only, 0x0B, READ_REQUEST})
WITH_AETH = frozenset({READ_RESPONSE.first, READ_RESPONSE.last, READ_RESPONSE.only, 0x11, 0x12})

_IMMEDIATE = {0x03: 4, 0x05: 4, 0x09: 4, 0x0B: 4}
_OTHER = {0x12: 8, 0x13: 28, 0x14: 28, 0x16: 4, 0x17: 4, 0x64: 8, 0x65: 12, CNP: 16}

# Bytes between the base transport header and the payload.
EXTENSION_BYTES = bytes(
    RETH * (opcode in WITH_RETH)
    + AETH * (opcode in WITH_AETH)
    + _IMMEDIATE.get(opcode, 0)
    + _OTHER.get(opcode, 0)
    for opcode in range(256)
)


def psn_distance(psn: int, reference: int) -> int:
    """How far `psn` is ahead of `reference`, or behind if negative, across the 24-bit wrap."""
    return ((psn - reference + 0x800000) & PSN_MASK) - 0x800000

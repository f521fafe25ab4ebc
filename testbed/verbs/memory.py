"""Spans of a program's memory, and the small reads and writes that its commands ask for."""

import errno
from collections.abc import Sequence

from testbed.verbs import dma
from testbed.verbs.protocol import Refused

Span = tuple[int, int]  # an address and a length


def overlap(one: Span, other: Span) -> bool:
    return one[0] < sum(other) and other[0] < sum(one)


def size_of(spans: Sequence[Span]) -> int:
    return sum(length for _, length in spans)


def peek(pid: int, address: int, size: int) -> bytearray:
    try:
        return dma.read(pid, [(address, size)], 0, size)
    except OSError:
        raise Refused(errno.EFAULT) from None


def poke(pid: int, address: int, data: bytes) -> None:
    try:
        dma.write(pid, [(address, len(data))], 0, bytearray(data))
    except OSError:
        raise Refused(errno.EFAULT) from None

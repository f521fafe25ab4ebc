"""Spans of a program's memory, and the small reads and writes that its commands ask for."""

import contextlib
import errno
from collections.abc import Iterator, Sequence
from pathlib import Path

from testbed.verbs import dma
from testbed.verbs.protocol import Refused

Span = tuple[int, int]  # an address and a length


def overlap(one: Span, other: Span) -> bool:
    return one[0] < sum(other) and other[0] < sum(one)


def size_of(spans: Sequence[Span]) -> int:
    return sum(length for _, length in spans)


def mappings(pid: int) -> Iterator[tuple[int, int, bytes]]:
    """Yields the start, end and rights of each of a process's mappings, in order."""
    with contextlib.suppress(OSError), Path(f"/proc/{pid}/maps").open("rb") as maps:
        for line in maps:
            span, rights, _ = line.split(None, 2)
            first, last = span.split(b"-")
            yield int(first, 16), int(last, 16), rights


def size_of_mapping(pid: int, start: int) -> int:
    return next((last - first for first, last, _ in mappings(pid) if first == start), 0)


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

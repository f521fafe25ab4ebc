"""Reads and writes a program's memory, as a NIC's DMA does."""

import ctypes
import errno
import struct
from collections.abc import Callable, Sequence
from itertools import chain

Span = tuple[int, int]  # an address and a length

libc = ctypes.CDLL(None, use_errno=True)
for _call in (libc.process_vm_readv, libc.process_vm_writev):
    _vectors = ctypes.c_char_p, ctypes.c_ulong
    _call.argtypes = (ctypes.c_int, *_vectors, *_vectors, ctypes.c_ulong)
    _call.restype = ctypes.c_ssize_t

_IOVEC = struct.Struct("QQ")


class Unmapped(Exception):
    """The program has no such memory, or it may not be written."""

    def __init__(self, has_ended: bool) -> None:
        self.has_ended = has_ended  # the whole process


def overlap(one: Span, other: Span) -> bool:
    return one[0] < sum(other) and other[0] < sum(one)


def size_of(spans: Sequence[Span]) -> int:
    return sum(length for _, length in spans)


def read(pid: int, spans: Sequence[Span], offset: int, size: int) -> bytearray:
    """Gathers `size` bytes, from `offset` within the spans."""
    data = bytearray(size)
    _transfer(libc.process_vm_readv, pid, spans, offset, data)
    return data


def write(pid: int, spans: Sequence[Span], offset: int, data: bytearray) -> None:
    """Scatters the data, from `offset` within the spans."""
    _transfer(libc.process_vm_writev, pid, spans, offset, data)


def peek(pid: int, address: int, size: int) -> bytearray:
    return read(pid, [(address, size)], 0, size)


def poke(pid: int, address: int, data: bytes) -> None:
    write(pid, [(address, len(data))], 0, bytearray(data))


def _transfer(
    call: Callable[..., int], pid: int, spans: Sequence[Span], offset: int, data: bytearray
) -> None:
    if not data:
        return
    parts = []
    for address, length in spans:
        if offset < length:
            parts.append((address + offset, length - offset))
        offset = max(offset - length, 0)
    local = _IOVEC.pack(ctypes.addressof(ctypes.c_char.from_buffer(data)), len(data))
    remote = struct.pack(f"{2 * len(parts)}Q", *chain(*parts))
    if (moved := call(pid, local, 1, remote, len(parts), 0)) != len(data):
        raise Unmapped(moved < 0 and ctypes.get_errno() == errno.ESRCH)

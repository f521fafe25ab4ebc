"""Reads and writes a program's memory, as a NIC's DMA does. dma.pyx replaces this when compiled."""

import ctypes
import errno
import struct
from collections.abc import Callable, Sequence
from itertools import chain

_libc = ctypes.CDLL(None, use_errno=True)
for _call in (_libc.process_vm_readv, _libc.process_vm_writev):
    _vectors = ctypes.c_char_p, ctypes.c_ulong
    _call.argtypes = (ctypes.c_int, *_vectors, *_vectors, ctypes.c_ulong)
    _call.restype = ctypes.c_ssize_t

_Spans = Sequence[tuple[int, int]]


def read(pid: int, spans: _Spans, offset: int, size: int) -> bytearray:
    """Gathers `size` bytes, from `offset` within the spans. Raises OSError unless it gets all."""
    data = bytearray(size)
    _transfer(_libc.process_vm_readv, pid, spans, offset, data)
    return data


def write(pid: int, spans: _Spans, offset: int, data: bytearray) -> None:
    """Scatters the data, from `offset` within the spans. Raises OSError unless all of it fits."""
    _transfer(_libc.process_vm_writev, pid, spans, offset, data)


def _transfer(
    call: Callable[..., int], pid: int, spans: _Spans, offset: int, data: bytearray
) -> None:
    if not data:
        return
    parts, left = [], len(data)
    for address, length in spans:
        if offset < length and left:  # Linux would pin all of a longer part.
            parts.append((address + offset, min(length - offset, left)))
            left -= parts[-1][1]
        offset = max(offset - length, 0)
    local = struct.pack("QQ", ctypes.addressof(ctypes.c_char.from_buffer(data)), len(data))
    remote = struct.pack(f"{2 * len(parts)}Q", *chain(*parts))
    if (moved := call(pid, local, 1, remote, len(parts), 0)) != len(data):
        raise OSError(ctypes.get_errno() if moved < 0 else errno.EFAULT, "a transfer failed")

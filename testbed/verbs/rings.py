"""The rings that a program shares with its device, laid out as in rdma/rdma_user_rxe.h."""

import errno
import mmap
import os
import struct
from collections import defaultdict

from testbed.verbs.protocol import Refused

_ARENA_BYTES = 1 << 32  # Only what is written takes memory.
_HEADER_BYTES, _PRODUCER, _CONSUMER = 384, 32, 64
_SGE = struct.Struct("QII")
_SGE_BYTES = _SGE.size

Sge = tuple[int, int, int]  # an address, a length and a key


class Arena:
    """The file in which one context's rings lie. The program maps each by its offset."""

    def __init__(self) -> None:
        self.fd = os.memfd_create("uverbs")
        os.ftruncate(self.fd, _ARENA_BYTES)
        self.memory = mmap.mmap(self.fd, _ARENA_BYTES)
        self.words = memoryview(self.memory).cast("I")
        self._used = 0
        self._free: dict[int, list[int]] = defaultdict(list)  # offsets, by size

    def allocate(self, size: int) -> int:
        if self._free[size]:
            return self._free[size].pop()
        if self._used + size > _ARENA_BYTES:
            raise Refused(errno.ENOMEM)
        self._used += size
        return self._used - size

    def free(self, offset: int, size: int) -> None:
        self.memory.madvise(mmap.MADV_REMOVE, offset, size)
        self._free[size].append(offset)

    def close(self) -> None:
        self.words.release()
        self.memory.close()
        os.close(self.fd)


class Ring:
    """A ring of equal entries. It holds `capacity`, which is at least what was asked for."""

    def __init__(self, arena: Arena, entries: int, entry_bytes: int) -> None:
        self._shift = (entry_bytes - 1).bit_length()
        self.capacity = (1 << max(entries, 1).bit_length()) - 1  # also the mask of an index
        self._size = -(-(_HEADER_BYTES + (self.capacity + 1 << self._shift)) // 4096) * 4096
        self._arena, self._offset = arena, arena.allocate(self._size)
        self.memory, self._words, first = arena.memory, arena.words, self._offset // 4
        self._words[first], self._words[first + 1] = self._shift, self.capacity
        self._producer, self._consumer = first + _PRODUCER, first + _CONSUMER

    @property
    def producer(self) -> int:
        return self._words[self._producer] & self.capacity

    @producer.setter
    def producer(self, index: int) -> None:
        self._words[self._producer] = index & self.capacity

    @property
    def consumer(self) -> int:
        return self._words[self._consumer] & self.capacity

    @consumer.setter
    def consumer(self, index: int) -> None:
        self._words[self._consumer] = index & self.capacity

    def __len__(self) -> int:
        return (self._words[self._producer] - self._words[self._consumer]) & self.capacity

    def place(self, index: int) -> int:
        """Returns where an entry lies in `memory`."""
        return self._offset + _HEADER_BYTES + ((index & self.capacity) << self._shift)

    def sges(self, place: int, count: int) -> list[Sge]:
        return [_SGE.unpack_from(self.memory, place + n * _SGE_BYTES) for n in range(count)]

    def push(self, entry: struct.Struct, fields: tuple[int, ...]) -> bool:
        """Adds an entry, unless the ring is full."""
        index, consumer = self._words[self._producer], self._words[self._consumer]
        if (index - consumer) & self.capacity == self.capacity:
            return False
        entry.pack_into(self.memory, self.place(index), *fields)
        self._words[self._producer] = (index + 1) & self.capacity
        return True

    def mapping(self) -> bytes:
        """Returns the struct mminfo by which the program maps it."""
        return struct.pack("QI4x", self._offset, self._size)

    def resized(self, entries: int) -> "Ring":
        """Moves the entries to a new ring."""
        size = 1 << self._shift
        ring = Ring(self._arena, entries, size)
        for number in range(len(self)):
            self.memory.move(ring.place(number), self.place(self.consumer + number), size)
        ring.producer = len(self)
        self.free()
        return ring

    def free(self) -> None:
        self._arena.free(self._offset, self._size)

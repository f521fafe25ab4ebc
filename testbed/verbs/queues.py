"""Completion queues, receive queues, and the pipes that carry events to a program."""

import contextlib
import os
import struct
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from testbed.verbs.abi import MOST_SGES, WC_GRH, AsyncEvent, Status
from testbed.verbs.rings import Arena, Ring, Sge
from testbed.verbs.timeline import Timeline

_COMPLETION = struct.Struct("QII4xIIIII4xBxBx")
_RECEIVE = struct.Struct("Q20xI8x")  # before its scatter list
# On RoCE an mlx5 gives a datagram's IP version in place of its SL, and UCX 1.13 relies on that.
_SL_OF_IPV4 = 2


class EventPipe:
    """A completion channel or a context's asynchronous events. An event starts with its object."""

    def __init__(self, timeline: Timeline, event_bytes: int) -> None:
        self.read_end, self._write_end = os.pipe()
        os.set_blocking(self._write_end, False)
        self._timeline, self._event_bytes = timeline, event_bytes
        self._written: Counter[int] = Counter()  # by the program's handle of the object
        self._forgotten: Counter[int] = Counter()  # how often, since a handle may be used again

    def post(self, handle: int, kind: int = 0) -> None:
        event = struct.pack("QQ", handle, kind)[: self._event_bytes]
        self._timeline.effect(partial(self._write, handle, self._forgotten[handle], event))

    def forget(self, handle: int) -> int:
        """Takes back an object's unread events, and counts those that the program has read."""
        self._forgotten[handle] += 1
        read = self._written.pop(handle, 0)
        if read:
            unread, size = bytearray(1 << 16), 0
            with contextlib.suppress(BlockingIOError):
                size = _read_without_waiting(self.read_end, unread)
            for at in range(0, size, self._event_bytes):
                if struct.unpack_from("Q", unread, at)[0] == handle:
                    read -= 1
                else:
                    os.write(self._write_end, unread[at : at + self._event_bytes])
        return read

    def close(self) -> None:
        os.close(self.read_end)
        os.close(self._write_end)
        self._write_end = -1

    def _write(self, handle: int, forgotten: int, event: bytes) -> None:
        if self._write_end >= 0 and self._forgotten[handle] == forgotten:
            with contextlib.suppress(BlockingIOError):  # The program reads none of them.
                os.write(self._write_end, event)
                self._written[handle] += 1


def _read_without_waiting(fd: int, into: bytearray) -> int:
    """Opens the pipe again, since the program shares the descriptor's flags."""
    own = os.open(f"/proc/self/fd/{fd}", os.O_RDONLY | os.O_NONBLOCK)
    try:
        return os.readv(own, [into])
    finally:
        os.close(own)


class Completion(NamedTuple):
    wr_id: int
    status: Status
    opcode: int
    length: int
    immediate: int
    queue_pair: int
    source: int = 0
    flags: int = 0


class CompletionQueue:
    def __init__(
        self,
        ring: Ring,
        handle: int,
        channel: EventPipe | None,
        events: EventPipe,
        notify: Callable[[], None],
    ) -> None:
        """`handle` is the program's name for it, and `notify` wakes the threads that poll."""
        self.ring, self.handle, self.channel = ring, handle, channel
        self.solicited_only: bool | None = None  # None: not armed
        self.on_overflow: dict[object, Callable[[], None]] = {}  # by the queue pair that uses it
        self._events, self._notify = events, notify
        self._has_overflowed = False

    def add(self, completion: Completion, solicited: bool = False) -> None:
        if self._has_overflowed:
            return
        sl = _SL_OF_IPV4 if completion.flags & WC_GRH else 0
        if not self.ring.push(_COMPLETION, (*completion, sl, 1)):
            self._has_overflowed = True
            self._events.post(self.handle, AsyncEvent.CQ_ERR)
            for fail in list(self.on_overflow.values()):
                fail()
            return
        is_awaited = solicited or completion.status or not self.solicited_only
        if self.channel and self.solicited_only is not None and is_awaited:
            self.solicited_only = None
            self.channel.post(self.handle)
        self._notify()


class Receive(NamedTuple):
    wr_id: int
    sges: list[Sge]


class ReceiveQueue:
    """A queue pair's own receive queue, or a shared one."""

    def __init__(self, arena: Arena, entries: int, sges: int, domain: object) -> None:
        self.ring = Ring(arena, entries, _RECEIVE.size + 16 * sges)
        self.sges, self.domain = sges, domain
        self.handle = self.limit = 0
        self.events: EventPipe | None = None  # if it is shared

    def take(self) -> Receive | None:
        ring = self.ring
        if not len(ring):
            return None
        place = ring.place(ring.consumer)
        wr_id, count = _RECEIVE.unpack_from(ring.memory, place)
        receive = Receive(wr_id, ring.sges(place + _RECEIVE.size, min(count, MOST_SGES)))
        ring.consumer += 1
        if self.limit and self.events and len(ring) < self.limit:
            self.limit = 0
            self.events.post(self.handle, AsyncEvent.SRQ_LIMIT_REACHED)
        return receive

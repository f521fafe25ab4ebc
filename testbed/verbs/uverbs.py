"""The commands of /dev/infiniband/uverbsN, as the rxe provider writes them."""

import errno
import os
import struct
from collections import Counter
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from testbed.verbs import abi, memory, sysfs
from testbed.verbs.abi import Attribute
from testbed.verbs.datagram import Datagram
from testbed.verbs.device import AddressVector, Device, Region
from testbed.verbs.process import Process
from testbed.verbs.protocol import PassedFile, Refused
from testbed.verbs.queue_pair import Context, QueuePair, Queues
from testbed.verbs.queues import CompletionQueue, EventPipe, ReceiveQueue
from testbed.verbs.reliable import Reliable
from testbed.verbs.rings import Arena, Ring
from testbed.verbs.scheduler import Scheduler
from testbed.verbs.work import WQE_BYTES

_EXTENDED = 1 << 31
_QUEUE_PAIRS: dict[int, type[QueuePair]] = {abi.RC: Reliable, abi.UD: Datagram}
_MEMORY_WINDOWS, _ON_DEMAND, _OPTIONAL_ACCESS = 1 << 4, 1 << 6, 0x3FF << 20
_SRQ_MAX_WR, _SRQ_LIMIT = 1, 2
_IP_BASED_GIDS, _CM_SUPPORTED = 1 << 26, 1 << 16
# It counts bad Q_Keys, tells when its port comes up, has a system GUID, sends RNR NAKs and resizes
# shared receive queues.
_CAPABILITIES = 1 << 2 | 1 << 10 | 1 << 11 | 1 << 12 | 1 << 13

_T = TypeVar("_T")


class Domain:
    """A protection domain."""


class Uverbs:
    """One open device file, with the objects that were made through it."""

    def __init__(
        self, scheduler: Scheduler, device: Device, process: Process, failed: dict[QueuePair, None]
    ) -> None:
        self._arena = Arena()
        self.fd = self._arena.fd
        self._device, self._pid, self._timeline = device, process.pid, scheduler.timeline
        self._events = EventPipe(scheduler.timeline, 16)
        self._context = Context(scheduler, device, process, self._events, {}, failed)
        self._channels: dict[int, EventPipe] = {}  # by inode
        self._objects: dict[int, object] = {}
        self._regions: dict[int, Region] = {}  # by key
        self._queue_pairs: dict[QueuePair, None] = {}
        self._needs: dict[int, tuple[object, ...]] = {}  # by handle: the objects that it keeps
        self._users: Counter[object] = Counter()
        self._handles = count(1)
        self._time = 0
        self._passed: int | None = None
        device.listeners[self._events] = None

    def command(self, data: bytes, time: int) -> PassedFile | None:
        number, _, words = struct.unpack_from("IHH", data)
        body, room, self._passed, self._time = data[8:], 4 * words, None, time
        if number & _EXTENDED:
            room = 8 * (words + struct.unpack_from("H", data, 18)[0])
            body = data[8:16] + data[24:]  # as in the older commands: the response's address first
        if number not in _COMMANDS:
            raise Refused(errno.EOPNOTSUPP)
        response = _COMMANDS[number](self, body)
        if response is None:
            return None
        [address] = struct.unpack_from("Q", body)
        memory.poke(self._pid, address, response[:room])
        return None if self._passed is None else PassedFile(self._passed, address)

    def ring_doorbell(self, handle: int, time: int) -> None:
        queue_pair, process = self._objects.get(handle), self._context.process
        if not isinstance(queue_pair, QueuePair):
            return
        if queue_pair.state == abi.State.RTS:
            order = process.order << 24 | queue_pair.number
            self._timeline.with_fabric(process.launch.group, time, queue_pair.ring_doorbell, order)
        else:
            queue_pair.flush()

    def note_unmapped(self, span: memory.Span) -> None:
        for region in self._regions.values():
            if memory.overlap(span, (region.start, region.length)):
                region.unmapped.add(span)
                self._forget_spans()

    def close(self) -> None:
        for queue_pair in self._queue_pairs:
            queue_pair.destroy()
        for key in self._regions:
            del self._device.regions[key]
        del self._device.listeners[self._events]
        for pipe in (self._events, *self._channels.values()):
            pipe.close()
        self._arena.close()

    def _forget_spans(self) -> None:
        for queue_pair in self._queue_pairs:
            queue_pair.forget_spans()

    def _add(self, thing: object, *needs: object) -> int:
        handle = next(self._handles)
        self._objects[handle], self._needs[handle] = thing, needs
        self._users.update(needs)
        return handle

    def _get(self, kind: type[_T], handle: int) -> _T:
        thing = self._objects.get(handle)
        if not isinstance(thing, kind):
            raise Refused(errno.EINVAL)
        return thing

    def _remove(self, kind: type[_T], body: bytes, offset: int = 0) -> _T:
        [handle] = struct.unpack_from("I", body, offset)
        thing = self._get(kind, handle)
        if self._users[thing]:
            raise Refused(errno.EBUSY)
        del self._objects[handle], self._users[thing]
        self._users.subtract(self._needs.pop(handle))
        return thing

    def _get_context(self, _: bytes) -> bytes:
        self._passed = self._events.read_end
        return struct.pack("II", 0, 1)

    def _query_device(self, _: bytes) -> bytes:
        guid, many, reads = self._device.guid, abi.MOST_OBJECTS, abi.MOST_READS
        requests, sges = abi.MOST_WORK_REQUESTS, abi.MOST_SGES
        identity = struct.pack("Q8s8sQQ3I", 0, guid, guid, 2**63, 0xFFFFF000, 0xFFFFFF, 0, 0)
        queues = many, requests, _CAPABILITIES, sges, sges, many, abi.MOST_COMPLETIONS, many, many
        atomics = reads, 0, many, reads, 0, 1
        rest = struct.pack(
            "15I32xI8x3IHBB4x", *queues, *atomics, many, many, requests, sges, 1, 15, 1
        )
        return identity + rest

    def _query_device_extended(self, body: bytes) -> bytes:
        basic = self._query_device(body)
        return basic + struct.pack("II", 0, len(basic) + 8)

    def _query_port(self, body: bytes) -> bytes:
        device = self._device
        if body[8] != 1:
            raise Refused(errno.EINVAL)
        violations = device.counters["qkey_violations"]
        tables = (
            _IP_BASED_GIDS | _CM_SUPPORTED,
            abi.LARGEST_MESSAGE,
            0,
            violations,
            len(device.gids),
        )
        state, physical = (4, 5) if device.is_up else (1, 3)
        link = *sysfs.width_and_speed(device), physical, 2, 1  # Ethernet, which needs a GRH
        mtus = abi.mtu_code(4096), abi.mtu_code(device.mtu)
        return struct.pack("5IH4x3BxB3x5Bx", *tables, 1, state, *mtus, 1, *link)

    def _alloc_pd(self, _: bytes) -> bytes:
        return struct.pack("I", self._add(Domain()))

    def _dealloc_pd(self, body: bytes) -> None:
        self._remove(Domain, body)

    def _create_ah(self, body: bytes) -> bytes:
        domain, gid, *fields = struct.unpack_from("16xI4x16sIBxBx5xBB", body)
        vector = AddressVector.resolve(self._device, fields, gid)
        handle = self._add(vector, self._get(Domain, domain))
        self._context.address_handles[handle] = vector
        return struct.pack("III", handle, handle, 0)

    def _destroy_ah(self, body: bytes) -> None:
        self._remove(AddressVector, body)
        del self._context.address_handles[struct.unpack_from("I", body)[0]]

    def _reg_mr(self, body: bytes) -> bytes:
        start, length, iova, handle, access = struct.unpack_from("8xQQQII", body)
        domain, key = self._get(Domain, handle), self._device.new_key()
        region = Region(domain, start, length, iova, access, key, self._context.doubt_pinning)
        _check_region(self._pid, region)
        self._device.regions[key] = self._regions[key] = region
        return struct.pack("III", self._add(region, domain), key, key)

    def _dereg_mr(self, body: bytes) -> None:
        key = self._remove(Region, body).key
        del self._device.regions[key], self._regions[key]
        self._forget_spans()

    def _create_channel(self, _: bytes) -> bytes:
        channel = EventPipe(self._timeline, 8)
        self._channels[os.fstat(channel.read_end).st_ino] = channel
        self._passed = channel.read_end
        return bytes(4)

    def _create_cq(self, body: bytes, extension: bytes = b"") -> bytes:
        own, entries, vector, fd = struct.unpack_from("8xQIIi", body)
        if not 0 < entries <= abi.MOST_COMPLETIONS or vector:
            raise Refused(errno.EINVAL)
        try:
            channel = (
                self._channels[Path(f"/proc/{self._pid}/fd/{fd}").stat().st_ino]
                if fd >= 0
                else None
            )
        except (OSError, KeyError):
            raise Refused(errno.EBADF) from None
        ring = Ring(self._arena, entries, 64)
        queue = CompletionQueue(ring, own, channel, self._events, self._context.notify)
        return struct.pack("II", self._add(queue), ring.capacity) + extension + ring.mapping()

    def _create_cq_extended(self, body: bytes) -> bytes:
        if any(body[28:36]):  # timestamps, or ignoring overruns
            raise Refused(errno.EOPNOTSUPP)
        return self._create_cq(body, struct.pack("II", 0, 16))

    def _resize_cq(self, body: bytes) -> bytes:
        handle, entries = struct.unpack_from("8xII", body)
        queue = self._get(CompletionQueue, handle)
        if not max(len(queue.ring), 1) <= entries <= abi.MOST_COMPLETIONS:
            raise Refused(errno.EINVAL)
        queue.ring = queue.ring.resized(entries)
        return struct.pack("I4x", queue.ring.capacity) + queue.ring.mapping()

    def _destroy_cq(self, body: bytes) -> bytes:
        queue = self._remove(CompletionQueue, body, 8)
        queue.ring.free()
        completions = queue.channel.forget(queue.handle) if queue.channel else 0
        return struct.pack("II", completions, self._events.forget(queue.handle))

    def _req_notify_cq(self, body: bytes) -> None:
        handle, solicited_only = struct.unpack_from("II", body)
        queue = self._get(CompletionQueue, handle)
        queue.solicited_only = bool(solicited_only) and queue.solicited_only is not False

    def _create_qp(self, body: bytes, extension: bytes = b"") -> bytes:
        own, pd, send_cq, recv_cq, srq, *wanted, signals_all, kind, has_srq = struct.unpack_from(
            "8xQ9I3B", body
        )
        if kind not in _QUEUE_PAIRS:
            raise Refused(errno.EOPNOTSUPP, "a queue pair that is neither RC nor UD")
        sends, receives, send_sges, receive_sges, inline = wanted
        if has_srq:
            receives = receive_sges = 0
        too_many = max(sends, receives) > abi.MOST_WORK_REQUESTS
        if too_many or max(send_sges, receive_sges) > abi.MOST_SGES or inline > abi.MOST_INLINE:
            limits = f"{abi.MOST_WORK_REQUESTS} requests, {abi.MOST_SGES} SGEs"
            raise Refused(
                errno.EINVAL, f"a queue pair beyond {limits} or {abi.MOST_INLINE} B inline"
            )
        domain = self._get(Domain, pd)
        completions = self._get(CompletionQueue, send_cq), self._get(CompletionQueue, recv_cq)
        if has_srq:
            receive = self._get(ReceiveQueue, srq)
        else:
            receive = ReceiveQueue(self._arena, receives, receive_sges, domain)
        inline = max(inline, 16 * send_sges)
        queues = Queues(Ring(self._arena, sends, WQE_BYTES + inline), receive, *completions)
        queue_pair = _QUEUE_PAIRS[kind](self._context, domain, own, queues, bool(signals_all))
        receives = 0 if has_srq else receive.ring.capacity
        queue_pair.capacities = queues.send.capacity, receives, inline // 16, receive_sges, inline
        handle = self._add(queue_pair, domain, receive, *completions)
        self._queue_pairs[queue_pair] = None
        made = struct.pack("7I4x", handle, queue_pair.number, *queue_pair.capacities)
        return made + extension + receive.ring.mapping() + queues.send.mapping()

    def _create_qp_extended(self, body: bytes) -> bytes:
        if any(body[56:64]):  # creation flags, or an indirection table
            raise Refused(errno.EOPNOTSUPP)
        return self._create_qp(body, struct.pack("II", 0, 40))

    def _query_qp(self, body: bytes) -> bytes:
        queue_pair = self._get(QueuePair, *struct.unpack_from("8xI", body))
        values, state, name = queue_pair.attributes, queue_pair.state, Attribute
        numbers = name.QKEY, name.RQ_PSN, name.SQ_PSN, name.DEST_QPN, name.ACCESS
        limits = name.MAX_RD_ATOMIC, name.MAX_DEST_RD_ATOMIC, name.MIN_RNR_TIMER, name.PORT
        retries = name.TIMEOUT, name.RETRY_CNT, name.RNR_RETRY
        return struct.pack(
            "32s32x10I4x3B2x7B2xB5x",
            queue_pair.address,
            *queue_pair.capacities,
            *(values[key] for key in numbers),
            *(state, state, values[name.PATH_MTU]),
            *(values[key] for key in (*limits, *retries)),
            queue_pair.signals_all,
        )

    def _modify_qp(self, body: bytes) -> None:
        self._get(QueuePair, *struct.unpack_from("I", body, 64)).modify(body)

    def _destroy_qp(self, body: bytes) -> bytes:
        queue_pair = self._remove(QueuePair, body, 8)
        del self._queue_pairs[queue_pair]
        queue_pair.destroy()
        return struct.pack("I", self._events.forget(queue_pair.handle))

    def _post_send(self, body: bytes) -> None:
        [handle] = struct.unpack_from("8xI", body)
        self._get(QueuePair, handle).check_doorbell()
        self.ring_doorbell(handle, self._time)

    def _create_srq(self, body: bytes) -> bytes:
        own, handle, entries, sges = struct.unpack_from("8xQIII", body)
        if not 0 < entries <= abi.MOST_WORK_REQUESTS or sges > abi.MOST_SGES:
            raise Refused(errno.EINVAL)
        domain = self._get(Domain, handle)
        queue = ReceiveQueue(self._arena, entries, max(sges, 1), domain)
        queue.handle, queue.events = own, self._events
        handle = self._add(queue, domain)
        made = struct.pack("4I", handle, queue.ring.capacity, queue.sges, handle)
        return made + queue.ring.mapping() + struct.pack("I4x", handle)

    def _modify_srq(self, body: bytes) -> None:
        handle, mask, entries, limit, mapping_at = struct.unpack_from("IIIIQ", body)
        queue = self._get(ReceiveQueue, handle)
        entries = entries if mask & _SRQ_MAX_WR else queue.ring.capacity
        limit = limit if mask & _SRQ_LIMIT else queue.limit
        if max(len(queue.ring), limit, 1) > entries or mask & ~(_SRQ_MAX_WR | _SRQ_LIMIT):
            raise Refused(errno.EINVAL)
        if mask & _SRQ_MAX_WR:
            if entries > abi.MOST_WORK_REQUESTS:
                raise Refused(errno.EINVAL)
            queue.ring = queue.ring.resized(entries)
            memory.poke(self._pid, mapping_at, queue.ring.mapping())
        queue.limit = limit

    def _query_srq(self, body: bytes) -> bytes:
        queue = self._get(ReceiveQueue, *struct.unpack_from("8xI", body))
        return struct.pack("3I4x", queue.ring.capacity, queue.sges, queue.limit)

    def _destroy_srq(self, body: bytes) -> bytes:
        queue = self._remove(ReceiveQueue, body, 8)
        queue.ring.free()
        return struct.pack("I", self._events.forget(queue.handle))


def _check_region(pid: int, region: Region) -> None:
    """Refuses rights that make no sense, and memory that Linux could not pin."""
    access, start, end = (
        region.access & ~_OPTIONAL_ACCESS,
        region.start,
        region.start + region.length,
    )
    if access & _ON_DEMAND:
        raise Refused(errno.EOPNOTSUPP, "on-demand paging, which it lacks")
    writes = access & (abi.REMOTE_WRITE | abi.REMOTE_ATOMIC)
    if access >> 8 or (writes and not access & abi.LOCAL_WRITE) or not start < end < 2**64:
        raise Refused(errno.EINVAL, "a region that is empty, or has remote but no local write")
    for_writing = access & (abi.LOCAL_WRITE | _MEMORY_WINDOWS)
    for first, last, rights in memory.mappings(pid):
        if first <= start < last and rights.startswith(b"rw" if for_writing else b"r"):
            start = last
        if start >= end:
            return
    raise Refused(errno.EFAULT, "a region of memory that is unmapped, or not writable")


_COMMANDS: dict[int, Callable[[Uverbs, bytes], Any]] = {
    0: Uverbs._get_context,
    1: Uverbs._query_device,
    2: Uverbs._query_port,
    3: Uverbs._alloc_pd,
    4: Uverbs._dealloc_pd,
    5: Uverbs._create_ah,
    8: Uverbs._destroy_ah,
    9: Uverbs._reg_mr,
    13: Uverbs._dereg_mr,
    17: Uverbs._create_channel,
    18: Uverbs._create_cq,
    19: Uverbs._resize_cq,
    20: Uverbs._destroy_cq,
    23: Uverbs._req_notify_cq,
    24: Uverbs._create_qp,
    25: Uverbs._query_qp,
    26: Uverbs._modify_qp,
    27: Uverbs._destroy_qp,
    28: Uverbs._post_send,
    32: Uverbs._create_srq,
    33: Uverbs._modify_srq,
    34: Uverbs._query_srq,
    35: Uverbs._destroy_srq,
    _EXTENDED | 1: Uverbs._query_device_extended,
    _EXTENDED | 18: Uverbs._create_cq_extended,
    _EXTENDED | 24: Uverbs._create_qp_extended,
}

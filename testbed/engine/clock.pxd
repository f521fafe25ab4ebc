cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_XINCREF
from libc.stdint cimport int64_t

cdef extern from *:
    ctypedef bint flag "_Bool"  # one byte, where a bint has four

cdef enum:
    CHUNK_ENTRIES = 32
    BATCH = 128  # events that a prefetcher is shown at once

cdef struct Entry:
    int64_t at
    PyObject *event  # an owned reference

cdef struct Chunk:
    Chunk *following
    Entry[CHUNK_ENTRIES] entries

cdef struct Slot:
    Chunk *first
    Chunk *last
    unsigned int count

cdef struct Line:
    Entry *entries
    int64_t next, end, room

ctypedef void (*Prefetcher)(const Entry *coming, int count, int64_t pending) noexcept


cdef class Event:
    cdef public int64_t at

    cdef int fire(self) except -1


# Freeing a long chain of packets must not recurse. Cython heeds the decorator only on a base class
# from another module, and only if that holds an object.
@cython.trashcan(True)
cdef class Carrier(Event):
    cdef public object frame


@cython.final
cdef class Clock:
    cdef readonly int64_t now
    cdef Prefetcher prefetch
    cdef int64_t fewest_to_prefetch  # events in the wheel
    cdef Line _line, _late
    cdef int64_t _batch_end, _horizon, _reach
    cdef Slot *_slots
    cdef Chunk *_spare
    cdef int64_t _count, _mask, _shift, _span_bits, _far_at, _far_order
    cdef list _far
    cdef bint _halted

    cpdef void halt(self) noexcept
    cpdef void run_until(self, int64_t end, int64_t most_events=*)
    cpdef int64_t next_at(self) noexcept
    cdef int _add_chunk(self, Slot *slot) except -1
    cdef int _put_late(self, Event event) except -1
    cdef int _put_far(self, Event event) except -1
    cdef void _start_batch(self) noexcept
    cdef int _open_slot(self, int64_t end) except -1
    cdef int64_t _empty(self, Slot *slot, Entry *into) noexcept
    cdef int _resize(self, int64_t at_least) except -1

    # These two are here so that the C compiler can inline them in every module.

    cdef inline int schedule(self, Event event, int64_t at) except -1:
        event.at = at
        if at >= self._reach:
            return self._put_far(event)
        if at < self._horizon:
            return self._put_late(event)
        self._put_in_wheel(at, <PyObject *>event)
        Py_XINCREF(<PyObject *>event)
        return 0

    cdef inline int _put_in_wheel(self, int64_t at, PyObject *event) except -1:
        cdef Slot *slot = &self._slots[(at >> self._shift) & self._mask]
        cdef unsigned int count = slot.count
        if not count % CHUNK_ENTRIES:
            self._add_chunk(slot)
        cdef Entry *entry = &slot.last.entries[count % CHUNK_ENTRIES]
        entry.at, entry.event, slot.count = at, event, count + 1
        self._count += 1
        return 0

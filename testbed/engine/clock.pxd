cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

cdef extern from *:
    ctypedef bint flag "_Bool"  # one byte, where a bint has four

cdef enum:
    CHUNK_ENTRIES = 16
    LOOKAHEAD = 14  # events that a prefetcher may look at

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

ctypedef void (*Prefetcher)(const Entry *coming) noexcept


cdef class Event:
    cdef public int64_t at

    cdef void fire(self)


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
    cdef Entry *_line
    cdef int64_t _next, _end, _room, _horizon, _reach
    cdef Slot *_slots
    cdef Chunk *_spare
    cdef int64_t _count, _mask, _shift, _span_bits, _far_at, _far_order
    cdef list _far
    cdef bint _halted

    cpdef int schedule(self, Event event, int64_t at) except -1
    cpdef void halt(self) noexcept
    cpdef void run_until(self, int64_t end, int64_t most_events=*)
    cpdef int64_t next_at(self) noexcept
    cdef int _put_in_wheel(self, Entry entry) except -1
    cdef int _add_chunk(self, Slot *slot) except -1
    cdef int _put_in_line(self, Entry entry) except -1
    cdef int _put_far(self, Event event) except -1
    cdef int _make_room(self, int64_t count) except -1
    cdef int _advance(self, int64_t end) except -1
    cdef int64_t _empty(self, Slot *slot, Entry *into) noexcept
    cdef int _resize(self, int64_t at_least) except -1

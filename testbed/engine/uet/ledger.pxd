cimport cython
from libc.stdint cimport int64_t, uint64_t

cdef int64_t NEVER, _FLYING, _LOST, _ARRIVED


@cython.final
cdef class Entry:
    cdef readonly int64_t sent_at
    cdef readonly int state, size, copies
    cdef readonly bint asks


@cython.final
cdef class Ledger:
    cdef readonly int64_t acked, sent, in_flight, lost, asking
    cdef list _ring
    cdef int64_t _mask, _first_lost

    cpdef Entry entry(self, int64_t number)
    cpdef bint is_flying(self, int64_t number)
    cpdef int64_t take_number(self)
    cpdef void record(self, int64_t number, int64_t size, bint asks, int64_t now)
    cpdef int64_t lose(self, int64_t number)
    @cython.locals(size=int64_t)
    cpdef int64_t confirm(self, int64_t below, int64_t first, uint64_t bitmap)
    @cython.locals(number=int64_t, oldest=int64_t)
    cpdef int64_t oldest_sent_at(self)
    cdef int64_t _settle(self, Entry entry, int state)
    @cython.locals(number=int64_t, half=int64_t)
    cdef void _grow(self)

cimport cython
from libc.stdint cimport int64_t, uint64_t

cdef int64_t NEVER, _ARRIVED, _LOST, _FLYING, _ASKING
cdef int64_t _STATE, _SENT_AT, _SIZE, _COPIES, _COLUMNS


@cython.final
cdef class Scoreboard:
    cdef readonly int64_t acked, sent, in_flight, lost, asking
    cdef int64_t _mask, _first_lost
    cdef long long[::1] _ring

    cpdef bint is_flying(self, int64_t number) noexcept
    cpdef int64_t sent_at(self, int64_t number) noexcept
    cpdef int64_t copies(self, int64_t number) noexcept
    cpdef int64_t take_number(self) except? -1  # inline
    cpdef void record(self, int64_t number, int64_t size, bint asks, int64_t now) noexcept  # inline
    cpdef int64_t lose(self, int64_t number)
    @cython.locals(size=int64_t)
    cpdef int64_t confirm(self, int64_t below, int64_t first, uint64_t bitmap) noexcept
    @cython.locals(number=int64_t, oldest=int64_t)
    cpdef int64_t oldest_sent_at(self)
    cdef int64_t _row(self, int64_t number) noexcept  # inline
    cdef int64_t _state(self, int64_t number) noexcept  # inline
    cdef int64_t _settle(self, int64_t number, int64_t state) noexcept
    @cython.locals(number=int64_t, half=int64_t)
    cdef int _grow(self) except -1

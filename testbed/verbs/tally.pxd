cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class Tally:
    cdef public int64_t received, reliable, retransmitted, first_ps, last_ps
    cdef readonly double message_rate
    cdef dict _timed

    cpdef void count_reliable(self, int64_t payload, int64_t now) noexcept
    cpdef void count_message(self, queue_pair, now)

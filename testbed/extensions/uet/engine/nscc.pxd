cimport cython
from libc.stdint cimport int64_t

cdef int64_t MICROSECOND, SECOND
cdef double _REFERENCE_RTT_PS, _DELAY_GAIN, _GAMMA, _LARGEST_WINDOW_BDPS


@cython.final
cdef class Nscc:
    cdef readonly double window
    cdef double _bytes_per_ps, _scale, _step, _largest, _delay_ps, _increase
    cdef int64_t _network_rtt_ps, _base_rtt_ps, _target_ps, _frame
    cdef int64_t _since_adjusted, _adjusted_at, _decreased_at, _calm_bytes
    cdef int64_t _achieved, _period_end, _to_ignore
    cdef bint _saw_trim, _is_fast

    @cython.locals(delay=double, is_due=bint)
    cpdef int on_ack(
        self, int64_t now, int64_t acked, int64_t rtt_ps, bint marked, int64_t in_flight
    ) except -1
    cpdef int on_trim(self, int64_t now, int64_t size, int64_t in_flight) except -1
    cpdef int on_loss(self, int64_t size) except -1
    cdef double _largest_for(self, int64_t rtt_ps)
    @cython.locals(delay=int64_t)
    cdef double _measure(self, int64_t rtt_ps, bint marked) except? -1
    cdef int _average(self, int64_t delay_ps) except -1
    @cython.locals(adapted=bint, is_heavy=bint)
    cdef bint _adapts_quickly(
        self, int64_t now, bint marked, double delay, int64_t in_flight
    ) except? -1
    cdef int _grow(self, int64_t acked, double delay) except -1
    @cython.locals(excess=double)
    cdef int _shrink(self, int64_t now) except -1
    cdef int _bound(self) except -1

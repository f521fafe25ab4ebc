from libc.stdint cimport int64_t

from testbed.engine.packet cimport Telemetry

cdef int64_t NEVER


cdef class RateControl:
    cdef public double line_rate_bps, rate_bps
    cdef public int64_t window_bytes, timer_at
    cdef public bint hears_acks, wants_telemetry

    cpdef on_send(self, int64_t now, int64_t size)
    cpdef void on_ack(
        self, int64_t now, int64_t acked_bytes, int64_t rtt_ps, bint ecn, Telemetry telemetry
    )
    cpdef bint on_cnp(self, int64_t now)
    cpdef void on_report(self, int64_t now, int64_t received_bps)
    cpdef void on_loss(self, int64_t now)
    cpdef void advance(self, int64_t now)

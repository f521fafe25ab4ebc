from libc.stdint cimport int64_t

from testbed.engine.cc.base cimport RateControl

cdef int64_t NEVER


cdef class Dcqcn(RateControl):
    cdef readonly double target_bps, alpha
    cdef object _settings
    cdef int64_t _increase_bytes, _last_cnp, _next_cut, _timer_steps, _byte_steps, _bytes

    cdef int _cut(self, int64_t now) except -1
    cdef int _increase(self) except -1

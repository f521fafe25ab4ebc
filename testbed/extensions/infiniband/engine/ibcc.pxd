from libc.stdint cimport int64_t

from testbed.engine.cc.base cimport RateControl

cdef int64_t NEVER


cdef class Ibcc(RateControl):
    cdef readonly int64_t index
    cdef tuple _delays
    cdef int64_t _period_ps, _increase, _min, _limit

    cdef int _move_to(self, int64_t index, int64_t now) except -1

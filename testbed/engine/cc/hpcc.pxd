from libc.stdint cimport int64_t

from testbed.engine.cc.base cimport RateControl
from testbed.engine.packet cimport Telemetry

cdef int64_t SECOND


cdef class Hpcc(RateControl):
    cdef readonly double utilisation
    cdef double _goal, _additive_bps, _floor_bps, _base_rtt, _reference_bps
    cdef int64_t _max_stage, _stage, _updated_at
    cdef Telemetry _last

    cdef int _measure(self, Telemetry hop, Telemetry before) except -1
    cdef int _set_rate(self, double rate_bps) except -1

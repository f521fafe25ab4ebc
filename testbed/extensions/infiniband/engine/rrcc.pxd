cimport cython
from libc.stdint cimport int64_t

from testbed.engine.cc.base cimport RateControl
from testbed.engine.endpoint cimport SendQueue
from testbed.engine.nic cimport Nic
from testbed.engine.packet cimport FlowKey, Receiver
from testbed.engine.transport.paced cimport Paced

cdef int64_t CNP, NEVER, SECOND, CONGESTION_EXPERIENCED


cdef class Rrcc(RateControl):
    cdef readonly double target_bps
    cdef double _backoff
    cdef int64_t _additive_bps, _reports_to_increase, _clear_reports


cdef class Reporter(Receiver):
    cdef Nic _nic
    cdef FlowKey _reports
    cdef Receiver _receiver
    cdef SendQueue _queue
    cdef double _fraction
    cdef int64_t _period_ps, _line_rate_bps, _since, _smallest, _packets, _marked, _bytes

    @cython.locals(received_bps=int64_t)
    cdef int _report(self, int64_t now) except -1


cdef class ReportListener(Receiver):
    cdef Paced _sender

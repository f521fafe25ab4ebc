from libc.stdint cimport int64_t

from testbed.engine.clock cimport Clock
from testbed.engine.port cimport Lane, LinkControl, Port
from testbed.engine.timer cimport Alarm


cdef class Hold:
    cdef readonly Lane lane
    cdef readonly bint asked
    cdef readonly object edges_ps
    cdef Alarm _expiry

    cpdef void hold_until(self, int64_t end_ps)
    cpdef void release(self)
    cpdef void changed(self)


cdef class Pausing(LinkControl):
    cdef readonly int64_t sent, received
    cdef readonly object sent_by_priority, received_by_priority
    cdef public int64_t extra_response_ps
    cdef readonly dict holds
    cdef public object tap
    cdef Port _port
    cdef Clock _clock
    cdef object _qos, _waiting, _quanta
    cdef dict _wishes
    cdef bint _per_priority
    cdef Alarm _refresh
    cdef int64_t _last_effect

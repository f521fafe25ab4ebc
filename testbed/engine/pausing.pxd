cimport cython
from libc.stdint cimport int64_t

from testbed.engine.clock cimport Clock, Event
from testbed.engine.port cimport Lane, LinkControl, Port
from testbed.engine.timer cimport Alarm

cdef int64_t FRAME_SIZE

cdef class _Frame


cdef class PauseTimer:
    cdef readonly Lane lane
    cdef readonly bint asked
    cdef readonly object edges_ps
    cdef Alarm _expiry

    cpdef void hold_until(self, int64_t end_ps)
    cpdef void release(self)
    cpdef void changed(self)


cdef class PauseControl(LinkControl):
    cdef readonly int64_t sent, received
    cdef readonly dict sent_by_priority, received_by_priority
    cdef public int64_t extra_response_ps
    cdef readonly dict holds
    cdef public object tap
    cdef Port _port
    cdef Clock _clock
    cdef object _obeyed, _waiting, _quanta
    cdef dict _wishes
    cdef bint _per_priority
    cdef Alarm _refresh
    cdef int64_t _last_effect, _response_ps, _latency_ps

    cpdef void stop_peer(self, object asker, frozenset priorities, object quanta)
    cpdef void resume_peer(self, object asker)
    cpdef void send(self, object pause)
    cdef void _arrive(self, _Frame frame)
    @cython.locals(hold=PauseTimer)
    cdef void _obey(self, object pause)
    cdef void _signal(self, frozenset priorities, object quanta)
    cdef void _refresh_later(self)
    cdef int64_t _length_ps(self, object quanta)


cdef class _Frame(Event):
    cdef object pause
    cdef PauseControl _target
    cdef bint _has_arrived

    cdef void fire(self)

cimport cython
from libc.stdint cimport int64_t

from testbed.engine.clock cimport Clock, Event
from testbed.engine.port cimport Lane, LinkControl, Port
from testbed.engine.timer cimport Alarm

cdef int64_t FRAME_SIZE

cdef class PauseControl
cdef class _Frame

cpdef PauseControl pausing_of(Port port)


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
    cdef int64_t[8] _sent_by_priority, _received_by_priority
    cdef public int64_t extra_response_ps
    cdef readonly dict holds
    cdef public object tap
    cdef Port _port
    cdef Clock _clock
    cdef frozenset _obeyed
    cdef list _waiting
    cdef dict _wishes
    cdef bint _per_priority
    cdef Alarm _refresh
    cdef int64_t _last_effect, _response_ps, _latency_ps, _quanta, _timed_quanta, _timed_ps

    cpdef void stop_peer(self, object asker, frozenset priorities, int64_t quanta)
    cpdef void resume_peer(self, object asker)
    cpdef void send(self, object pause)
    @cython.locals(frame=_Frame, priority=int)
    cpdef void send_next(self)
    @cython.locals(priority=int)
    cdef int _arrive(self, _Frame frame) except -1
    @cython.locals(hold=PauseTimer)
    cdef int _obey(self, _Frame frame) except -1
    cdef int _signal(self, frozenset priorities, int64_t quanta) except -1
    cdef int _queue(self, bint per_priority, dict quanta) except -1
    cdef int _refresh_later(self) except -1
    cdef int64_t _length_ps(self, int64_t quanta)


cdef class _Frame(Event):
    cdef readonly bint per_priority
    cdef readonly dict quanta
    cdef PauseControl _target
    cdef bint _has_arrived

    cdef int fire(self) except -1

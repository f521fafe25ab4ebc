cimport cython

from testbed.engine.clock cimport Clock
from testbed.engine.timer cimport Alarm

# Times stay Python's integers, since a program may ask to wait beyond 64 bits.


@cython.final
cdef class Group:
    cdef public object index, lag, held_at
    cdef public list held, stops_with
    cdef public bint has_started, is_cut_off


@cython.final
cdef class Due:
    cdef readonly Group group
    cdef public object time, order, action
    cdef bint sends


@cython.final
cdef class Timeline:
    cdef readonly object now, origin, effects, groups, deadline_ps
    cdef public object has_work, has_packets
    cdef readonly Clock clock
    cdef bint _is_resting, _is_over
    cdef list _heap
    cdef object _page, _linger_ps
    cdef Py_ssize_t _serial, _most_entries
    cdef Alarm _rest_alarm

    cpdef Due at(self, Group group, time, action, order=*)
    cpdef effect(self, action)
    cpdef with_fabric(self, Group group, time, action, order)
    cpdef note_idle(self)
    cpdef bint has_due(self)
    cpdef bint fabric_runs(self) noexcept
    cpdef bint step(self, limit)
    cdef bint _advance(self, target)
    cdef bint _wake_fabric(self)
    @cython.locals(due=Due)
    cdef _next_at(self)
    cdef _push(self, Due due)
    cdef _fire(self, Due due)

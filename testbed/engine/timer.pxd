from libc.stdint cimport int64_t

from testbed.engine.clock cimport Clock, Event

cdef int64_t NEVER


cdef class Timer(Event):
    cdef readonly int64_t due
    cdef readonly Clock clock
    cdef int64_t _soonest, _second

    cdef int64_t _third
    cdef list _deeper

    cpdef int set(self, int64_t due) except -1  # inline
    cdef int on_expiry(self) except -1
    cdef int fire(self) except -1  # flatten
    cdef int _come_sooner(self) except -1  # inline


cdef class Alarm(Timer):
    cdef object _action

    cdef int on_expiry(self) except -1

from libc.stdint cimport int64_t

from testbed.engine.clock cimport Clock, Event

cdef int64_t NEVER

cdef class _Tick


cdef class Timer(Event):
    cdef readonly int64_t due
    cdef Clock _clock
    cdef int64_t _soonest, _after_own
    cdef bint _in_clock
    cdef _Tick _spare

    cpdef void set(self, int64_t due)
    cpdef void ring(self)
    cdef void _look(self, int64_t following)


cdef class Alarm(Timer):
    cdef object _action


cdef class _Tick(Event):
    cdef int64_t following
    cdef Timer _timer

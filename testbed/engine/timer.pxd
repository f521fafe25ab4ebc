from libc.stdint cimport int64_t

from testbed.engine.clock cimport Clock, Event

cdef int64_t NEVER

cdef class _Tick


cdef class Timer:
    cdef readonly int64_t due
    cdef Clock _clock
    cdef _Tick _soonest, _spare

    cpdef void set(self, int64_t due)
    cpdef void ring(self)
    cdef void _ticked(self, _Tick tick)


cdef class Alarm(Timer):
    cdef object _action


cdef class _Tick(Event):
    cdef _Tick later
    cdef Timer _timer

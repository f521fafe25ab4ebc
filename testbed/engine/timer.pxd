from libc.stdint cimport int64_t

from testbed.engine.clock cimport Clock, Event, flag

cdef int64_t NEVER

cdef class _Tick


cdef class Timer(Event):
    cdef readonly int64_t due
    cdef readonly Clock clock
    cdef int64_t _soonest, _after_own

    cdef _Tick _spare
    cdef flag _in_clock

    cpdef void set(self, int64_t due)
    cdef void on_expiry(self)
    cdef void fire(self)
    cdef int _come_sooner(self) except -1
    cdef int _look(self, int64_t following) except -1


cdef class Alarm(Timer):
    cdef object _action

    cdef void on_expiry(self)


cdef class _Tick(Event):
    cdef int64_t following
    cdef Timer _timer

    cdef void fire(self)

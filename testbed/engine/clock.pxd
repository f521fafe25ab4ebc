cimport cython
from libc.stdint cimport int64_t

cdef int64_t NEVER, _FEWEST_SLOTS


@cython.trashcan(True)
cdef class Event:
    cdef public int64_t at
    cdef public Event behind

    cpdef void fire(self)
    @cython.locals(event=Event)
    cpdef list ring_up_to(self)


@cython.final
cdef class Clock:
    cdef readonly int64_t now
    cdef int64_t _span_bits, _far_at, _far_order, _count, _mask, _shift, _cursor
    cdef list _far, _slots
    cdef bint _halted

    cpdef void schedule(self, Event event, int64_t at)
    cpdef void run_until(self, int64_t end, int64_t most_events=*)
    @cython.locals(last=Event, number=int64_t)
    cpdef int64_t next_at(self)
    @cython.locals(last=Event)
    cdef Event _pop(self, int64_t end)
    @cython.locals(last=Event)
    cdef void _insert(self, Event event)
    cdef void _bring_near(self)
    @cython.locals(last=Event)
    cdef list _near(self)
    @cython.locals(event=Event, bits=int64_t)
    cdef void _resize(self, int64_t at_least)


cdef class _Call(Event):
    cdef object _action

cimport cython
from libc.stdint cimport int64_t

from testbed.engine.clock cimport Event
from testbed.engine.timer cimport Timer

cdef int64_t SECOND

cdef class Scheduler
cdef class Share


cdef class CreditRequester:
    cdef Scheduler scheduler
    cdef Share share
    cdef int64_t crossing_ps, unmet

    cpdef void request(self, int64_t size)
    cpdef void credit(self, int64_t size, int64_t now)


@cython.final
cdef class Share:
    cdef int64_t rank, cost_per_byte, waiting, served, outstanding
    cdef object requesters


cdef class _Message(Event):
    cdef CreditRequester requester
    cdef int64_t size
    cdef bint is_grant

    cdef int fire(self) except -1


cdef class Scheduler(Timer):
    cdef object _plan
    cdef dict _by_priority
    cdef list _shares, _spare_messages
    cdef double _ps_per_byte
    cdef int64_t _credit, _window, _next_at, _virtual_time

    cpdef Share share(self, int priority, int64_t crossing_ps)
    @cython.locals(message=_Message)
    cpdef void tell(self, CreditRequester requester, int64_t size, bint is_grant)
    @cython.locals(share=Share)
    cpdef void settle(self, int priority, int64_t size)
    @cython.locals(share=Share, best=Share, is_open=bint)
    cdef int on_expiry(self) except -1
    @cython.locals(requester=CreditRequester, worth=int64_t)
    cdef int _grant(self, Share share) except -1
    cdef int _hear(self, CreditRequester requester, int64_t size) except -1


cdef bint _precedes(Share one, Share other) noexcept

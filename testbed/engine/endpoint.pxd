cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet, Receiver

cdef int64_t NEVER

cdef class SendQueue


cdef class Endpoint(Receiver):
    cdef readonly SendQueue queue
    cdef int64_t _due, _turn, _place

    cpdef int64_t ready_at(self)
    cpdef Packet next_packet(self, int64_t now)
    cpdef void wake(self)
    cdef bint _precedes(self, Endpoint other) noexcept


@cython.final
cdef class SendQueue:
    cdef object _replies
    cdef list _heap
    cdef Endpoint _top
    cdef int64_t _reply_at, _now, _turns, _size

    cpdef void post(self, Packet reply, int64_t now)
    cpdef int64_t ready_at(self)
    @cython.locals(first=Endpoint)
    cpdef Packet next_packet(self, int64_t now)
    cpdef int64_t _admit(self, Endpoint endpoint)
    cdef void _reconsider(self, Endpoint endpoint)
    @cython.locals(other=Endpoint, right=Endpoint, place=int64_t)
    cdef void _requeue(self, Endpoint endpoint, int64_t ready_at)
    cdef int64_t _move(self, Endpoint endpoint, int64_t place)

cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet, Receiver

cdef int64_t NEVER

cdef class SendQueue


cdef class Endpoint(Receiver):
    cdef readonly SendQueue queue
    cdef int64_t _due, _turn, _place
    cdef Endpoint _ahead, _behind

    cpdef int64_t ready_at(self)
    cpdef Packet next_packet(self, int64_t now)
    cpdef void wake(self)
    cpdef void move_to(self, SendQueue queue)
    cdef bint _precedes(self, Endpoint other) noexcept


@cython.final
cdef class SendQueue:
    cdef int64_t _reply_at, _top_at, _now, _turns, _size
    cdef Packet _first_reply, _last_reply
    cdef Endpoint _top, _first, _last
    cdef list _heap

    @cython.locals(ahead=Packet)
    cpdef void post(self, Packet reply, int64_t at) noexcept
    cpdef int64_t ready_at(self) noexcept
    @cython.locals(first=Endpoint, reply=Packet)
    cpdef Packet next_packet(self, int64_t now)
    cdef void _reconsider(self, Endpoint endpoint)
    cdef void _requeue(self, Endpoint endpoint, int64_t ready_at)
    @cython.locals(last=Endpoint)
    cdef void _remove(self, Endpoint endpoint)
    @cython.locals(top=Endpoint)
    cdef void _find_top(self)
    @cython.locals(other=Endpoint, right=Endpoint)
    cdef void _sift(self, Endpoint endpoint, int64_t place)
    cdef int64_t _move(self, Endpoint endpoint, int64_t place)

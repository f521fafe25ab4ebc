cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet, Receiver

cdef int64_t NEVER

cdef class SendQueue


cdef class Endpoint(Receiver):
    cdef readonly SendQueue queue
    cdef int64_t _due, _turn, _place
    cdef Endpoint _ahead, _behind

    cpdef int64_t ready_at(self) except? -1
    cpdef Packet next_packet(self, int64_t now)
    cpdef int wake(self) except -1  # inline
    cpdef void move_to(self, SendQueue queue)
    cdef bint _precedes(self, Endpoint other) noexcept


@cython.final
cdef class SendQueue:
    cdef int64_t _reply_at, _top_at, _now, _turns, _size
    cdef Packet _first_reply, _last_reply
    cdef Endpoint _top, _first, _last
    cdef list _heap

    @cython.locals(ahead=Packet)
    cpdef void post(self, Packet reply, int64_t at) noexcept  # inline
    cpdef int64_t ready_at(self) noexcept  # inline
    @cython.locals(first=Endpoint, reply=Packet)
    cpdef Packet next_packet(self, int64_t now)  # inline
    cdef int _reconsider(self, Endpoint endpoint) except -1  # inline
    cdef int _requeue(self, Endpoint endpoint, int64_t ready_at) except -1
    @cython.locals(last=Endpoint)
    cdef int _remove(self, Endpoint endpoint) except -1
    @cython.locals(top=Endpoint)
    cdef int _find_top(self) except -1
    @cython.locals(other=Endpoint, right=Endpoint)
    cdef int _sift(self, Endpoint endpoint, int64_t place) except -1
    cdef int64_t _move(self, Endpoint endpoint, int64_t place)

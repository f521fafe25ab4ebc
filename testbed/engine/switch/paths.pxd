cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet
from testbed.engine.port cimport Port

cdef int64_t _WORD, NEVER

cdef class ForwardingTable


@cython.final
cdef class Attachment:
    cdef int64_t edge
    cdef ForwardingTable paths
    cdef Port port
    cdef list ports


@cython.final
cdef class Fork:
    cdef list ports, hops
    cdef int64_t turn, last_at
    cdef bint has_all_hops


cdef class ForwardingTable:
    cdef readonly dict static
    cdef list _attached, _entries
    cdef object _look_up
    cdef int64_t _salt
    cdef bint moves_flows

    @cython.locals(place=Attachment, ports=list)
    cdef list ports_towards(self, int64_t host)
    @cython.locals(ports=list)
    cdef Port towards(self, Packet packet)
    cdef int64_t pick(self, Packet packet, list ports) except -1  # inline
    cdef Fork fork(self, Packet packet)
    cdef int64_t choose(self, Packet packet, list ports) except -1  # inline
    @cython.locals(entropy=int64_t, mixed=int64_t)
    cdef int64_t hashed(self, Packet packet, int64_t variant, int64_t count) noexcept  # inline


cdef class Spray(ForwardingTable):
    cdef int64_t choose(self, Packet packet, list ports) except -1


cdef class Flowlets(ForwardingTable):
    cdef int64_t _gap_ps

    @cython.locals(fork=Fork, now=int64_t)
    cdef int64_t choose(self, Packet packet, list ports) except -1


cdef class Adaptive(ForwardingTable):
    @cython.locals(
        port=Port, best=int64_t, index=int64_t, count=int64_t, first=int64_t, step=int64_t,
        least=double, wait=double,
    )
    cdef int64_t choose(self, Packet packet, list ports) except -1

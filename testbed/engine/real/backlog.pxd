cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport LinkEnd, Packet
from testbed.engine.transport.paced cimport Paced

cdef int64_t NEVER


cdef class Source(LinkEnd):
    cpdef void left(self, Packet packet, int64_t now)


cdef class Backlog(Paced):
    cdef public int64_t bytes
    cdef public bint is_listed
    cdef readonly object _waiting

    cpdef void push(self, Packet packet, int64_t now)
    cpdef bint is_throttled(self)
    @cython.locals(packet=Packet, source=Source)
    cpdef Packet next_packet(self, int64_t now)
    cdef int64_t _send_at(self) except? -1
    cpdef bint _must_wait(self)
    cpdef void _leave(self, Packet packet, int64_t now)

cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet
from testbed.engine.port cimport Port

cdef int64_t _WORD

cdef class Paths


@cython.final
cdef class Attachment:
    cdef int64_t edge
    cdef Paths paths
    cdef Port port


cdef class Paths:
    cdef readonly dict static
    cdef list _attached, _entries
    cdef object _look_up
    cdef int64_t _salt

    @cython.locals(place=Attachment, ports=list)
    cpdef Port towards(self, Packet packet)
    cpdef Port choose(self, Packet packet, list ports)
    @cython.locals(entropy=int64_t, mixed=int64_t)
    cdef int64_t hashed(self, Packet packet, int64_t variant, int64_t count)

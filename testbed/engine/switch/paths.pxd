cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet
from testbed.engine.port cimport Port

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
    @cython.locals(mixed=int64_t)
    cpdef Port choose(self, Packet packet, list ports)

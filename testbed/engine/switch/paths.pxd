cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet
from testbed.engine.port cimport Port


cdef class Paths:
    cdef readonly dict fixed
    cdef list _edge_of
    cdef object _look_up
    cdef int64_t _salt
    cdef dict _entries

    @cython.locals(ports=list)
    cpdef Port towards(self, Packet packet)
    @cython.locals(mixed=int64_t)
    cpdef Port choose(self, Packet packet, list ports)

cimport cython
from libc.stdint cimport int64_t

from testbed.engine.transport.connection cimport Connection

cdef int64_t NEVER


@cython.final
cdef class ConnectionTable:
    cdef list _connections
    cdef int[::1] _firsts, _ends

    cpdef void add(self, int flow, list connections)
    cpdef list of(self, int flow)
    cpdef void remove(self, int flow)
    @cython.locals(flow=int, place=int, total=int64_t, connection=Connection)
    cpdef list delivered(self, list flows)
    cpdef list running(self, list flows)
    @cython.locals(place=int, connection=Connection)
    cdef bint _is_running(self, int flow)

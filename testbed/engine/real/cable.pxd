cimport cython
from libc.stdint cimport int64_t

from testbed.engine.frames cimport forwarded
from testbed.engine.host_port cimport HostPort
from testbed.engine.packet cimport Packet
from testbed.engine.real.backlog cimport Backlog

cdef int64_t _MOST_THROTTLED_BYTES


@cython.final
cdef class Allowance:
    cdef int64_t _window, _overhead, _spent
    cdef list _backlogs

    cpdef void spend(self, int64_t size, Backlog backlog)
    cpdef bint renew(self, bint thoroughly)
    @cython.locals(backlog=Backlog, held=int64_t, free_to_go=int64_t)
    cdef bint _has_room(self)


@cython.final
cdef class Cable:
    cdef readonly HostPort port
    cdef readonly bytes gateway_mac
    cdef readonly list outbox
    cdef readonly int64_t first_due, later_ps
    cdef bytes _macs
    cdef int64_t _window, _overhead
    cdef dict _allowances, _plain

    @cython.locals(other=Cable)
    cpdef Cable for_bond_member(self, HostPort port)
    @cython.locals(allowance=Allowance)
    cpdef list gates_to_refill(self, bint thoroughly)
    cpdef int deliver(self, Packet packet, int64_t now) except -1

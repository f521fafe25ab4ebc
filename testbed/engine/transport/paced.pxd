cimport cython
from libc.stdint cimport int64_t

from testbed.engine.cc.base cimport RateControl
from testbed.engine.endpoint cimport Endpoint
from testbed.engine.nic cimport Nic
from testbed.engine.packet cimport Packet

cdef int64_t SECOND


cdef class Paced(Endpoint):
    cdef readonly Nic nic
    cdef readonly RateControl control
    cdef double _cap_bps
    cdef int64_t _last_sent_at
    cdef int _last_bits, _overhead

    @cython.locals(spacing=int64_t)
    cpdef int64_t allowed_at(self) except? -1  # inline
    @cython.locals(on_schedule=bint)
    cpdef int count_sent(self, Packet packet, int64_t now) except -1  # inline
    cpdef void hear_cnp(self, int64_t now)

cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet, Telemetry
from testbed.engine.port cimport Lane, Port
from testbed.engine.switch.buffer cimport Account
from testbed.engine.switch.groups cimport Group

cdef int64_t NEVER, CONGESTION_EXPERIENCED


cdef class Marker:
    cdef int64_t _min, _max
    cdef double _probability
    cdef object _draw

    cpdef bint picks(self, int64_t depth)


@cython.final
cdef class Depth:
    cdef readonly int64_t bytes, peak, recent_peak

    cdef void change(self, int64_t size) noexcept


cdef class Queue(Lane):
    cdef readonly Group group
    cdef Packet _last
    cdef readonly int64_t bytes, peak, ecn_marks, trimmed
    cdef readonly dict refusals
    cdef public bint discarding
    cdef Depth _depth
    cdef Account _account
    cdef Marker _marker
    cdef bint is_lossless, _drops_early

    cpdef bint is_held(self)
    cpdef int64_t backlog(self)
    cpdef int64_t room(self)
    cpdef bint refuses(self, Packet packet, int64_t charge)
    cpdef void count_refusal(self, str limit, int64_t held)
    cpdef void push(self, Packet packet, int64_t now)
    cpdef void stamp(self, Packet packet, int64_t now)
    @cython.locals(packet=Packet, group=Group)
    cdef Packet _pop(self, int64_t now)
    cdef void _count(self, int64_t size)

cimport cython
from libc.stdint cimport int64_t

from testbed.engine.clock cimport flag
from testbed.engine.packet cimport Packet, Telemetry
from testbed.engine.port cimport Lane, Port
from testbed.engine.switch.buffer cimport Account, Group
from testbed.engine.switch.draws cimport Draws

cdef int64_t NEVER, CONGESTION_EXPERIENCED, DEFAULT_LOSSY_ALPHA


@cython.final
cdef class Marker:
    cdef int64_t _min, _max
    cdef double _probability
    cdef Draws _draws

    cpdef bint picks(self, int64_t depth) except? -1


cdef class Queue(Lane):
    cdef Packet _head, _last
    cdef readonly int64_t bytes

    cdef readonly Group group
    cdef readonly int64_t peak, ecn_marks, trimmed
    cdef list _accounts
    cdef Marker _marker
    cdef flag is_lossless, _drops_early
    cdef readonly dict refusals
    cdef char[48] _padding

    cdef int64_t ready_at(self) noexcept  # inline
    cdef bint is_held(self) noexcept  # inline
    cdef int64_t backlog(self) noexcept  # inline
    cdef int64_t room(self, Group group) noexcept  # inline
    cdef bint refuses(self, Packet packet, Group group) except? -1  # inline
    cdef int count_refusal(self, str limit, int64_t held) except -1
    cdef int push(self, Packet packet, int64_t now) except -1  # inline
    cdef Packet take(self, int64_t now)  # inline
    cdef int stamp(self, Packet packet, int64_t now) except -1
    @cython.locals(packet=Packet)
    cdef Packet _pop(self, int64_t now)  # inline
    cdef void _count(self, int64_t size) noexcept  # inline
    cdef Account _account(self, Group group)


cdef class SharedQueue(Queue):
    cdef list _mates
    cdef object _turns

    cpdef void join(self, SharedQueue other)
    @cython.locals(mate=SharedQueue, held=bint)
    cdef bint is_held(self) noexcept
    @cython.locals(mate=SharedQueue, total=int64_t)
    cdef int64_t backlog(self) noexcept
    @cython.locals(mate=SharedQueue)
    cdef int64_t ready_at(self) noexcept
    cdef int push(self, Packet packet, int64_t now) except -1
    cdef Packet take(self, int64_t now)

cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet
from testbed.engine.switch.queue cimport Queue

cdef int64_t NEVER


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
    cdef void push(self, Packet packet, int64_t now)
    cdef Packet take(self, int64_t now)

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
    cpdef bint is_held(self)
    @cython.locals(mate=SharedQueue, total=int64_t)
    cpdef int64_t backlog(self)
    @cython.locals(mate=SharedQueue)
    cpdef int64_t ready_at(self)

cimport cython
from libc.stdint cimport int64_t

from testbed.engine.endpoint cimport Endpoint
from testbed.engine.packet cimport Packet, PacketPool
from testbed.engine.transport.connection cimport Connection

cdef int64_t HEADERS, NEVER, SET_SHIFT, _TIMEOUTS_TO_DOUBLE


cdef class Worker(Endpoint):
    cdef readonly int64_t timeout_ps, doublings, results
    cdef PacketPool _packets
    cdef Connection _connection
    cdef object _tensors, _released, _sent
    cdef bytes _head
    cdef list _awaited, _exponents, _resent, _sent_at
    cdef bint _recovers
    cdef int64_t _rank, _payload, _type_and_size, _blocks, _slots, _lead, _timeouts

    @cython.locals(number=int64_t)
    cpdef Packet next_packet(self, int64_t now)
    @cython.locals(number=int64_t)
    cpdef receive(self, Packet packet, int64_t now)
    @cython.locals(exponent=int64_t)
    cdef bytes _frame(self, int64_t number)
    cdef void _time_out(self)
    @cython.locals(number=int64_t)
    cdef void _forget_the_answered(self)

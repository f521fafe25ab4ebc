cimport cython
from libc.stdint cimport int64_t

from testbed.engine.endpoint cimport SendQueue
from testbed.engine.nic cimport Nic
from testbed.engine.packet cimport Packet, Receiver
from testbed.engine.transport.connection cimport Connection
from testbed.extensions.uet.engine.arrivals cimport Arrivals
from testbed.extensions.uet.engine.rccc cimport CreditRequest

cdef int64_t ACK, ACK_FRAME, CONTROL, NACK, OUT_OF_ORDER, SACK_BITS, SHORTEST_FRAME
cdef int64_t NEVER, CONGESTION_EXPERIENCED


cdef class Target(Receiver):
    cdef Nic _nic
    cdef Connection _connection
    cdef CreditRequest _claim
    cdef SendQueue _queue
    cdef Arrivals _arrivals
    cdef int64_t _ack_every, _unreported, _lowest, _highest, _asked

    cpdef receive(self, Packet packet, int64_t now)  # flatten
    cdef int _hear_trimmed(self, Packet packet, int64_t now) except -1
    @cython.locals(is_first=bint, is_late=bint, is_urgent=bint)
    cdef int _accept(self, Packet packet, int64_t now) except -1  # inline
    cdef int _note(self, Packet packet, int64_t now) except -1  # inline
    @cython.locals(first=int64_t, last=int64_t)
    cdef int _acknowledge(self, Packet to, int64_t now) except -1
    cdef int _refuse(self, Packet to, int64_t number, int code, int64_t now) except -1
    cdef Packet _answer(self, Packet to, int opcode, int64_t number, int size)


cdef class OrderedTarget(Target):
    cdef int64_t _reported

    cdef int _hear_trimmed(self, Packet packet, int64_t now) except -1
    cdef int _accept(self, Packet packet, int64_t now) except -1

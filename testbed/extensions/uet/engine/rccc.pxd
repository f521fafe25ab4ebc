cimport cython
from libc.stdint cimport int64_t

from testbed.engine.endpoint cimport Endpoint
from testbed.engine.nic cimport Nic
from testbed.engine.packet cimport FlowKey, Packet
from testbed.extensions.uet.engine.sender cimport Sender

cdef int64_t CONTROL, CREDIT, CREDIT_REQUEST, CREDIT_UNIT, SHORTEST_FRAME, NEVER, FRAME_OVERHEAD
cdef int64_t SECOND

cdef class Granter


@cython.final
cdef class CreditRequest:
    cdef FlowKey answers
    cdef int64_t quantum, wanted, granted, grants
    cdef public Granter granter

    cpdef void raise_to(self, int64_t target)
    cpdef Packet statement(self, Nic nic)


cdef class Granter(Endpoint):
    cdef Nic _nic
    cdef double _ps_per_byte
    cdef object _claims
    cdef int64_t _next_at

    cpdef void enlist(self, CreditRequest claim)
    @cython.locals(claim=CreditRequest, worth=int64_t)
    cpdef Packet next_packet(self, int64_t now)


cdef class CreditSender(Sender):
    cdef int64_t _window, _granted, _asked, _spent, _heard_at

    cdef int64_t _send_at(self) except? -1
    cdef Packet _send(self, int64_t now)
    cdef bint _may_send(self) except? -1
    cdef bint _spend(self, Packet packet) except? -1
    @cython.locals(full=int64_t, target=int64_t)
    cdef int64_t _target(self)


cdef Packet _control(Nic nic, FlowKey flow_key, int kind, int64_t credit, int entropy)

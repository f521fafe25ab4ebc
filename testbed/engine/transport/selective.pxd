from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet
from testbed.engine.transport.go_back_n cimport Requester, Responder

cdef int64_t ACK_SYNDROME, SEQUENCE_NAK, NEVER


cdef class SelectiveRequester(Requester):
    cdef object _unanswered, _lost

    cdef int _hear_ack(self, Packet ack, int64_t acked_before, int64_t now) except -1
    cdef int _hear_nak(self, Packet nak, int64_t acked_before, int64_t now) except -1
    cdef int64_t _take_number(self) except? -1
    cdef bint _has_more(self) except? -1
    cdef int64_t _in_flight(self) except? -1
    cdef int _start_over(self) except -1
    cdef int _acknowledge(self, int64_t count, int64_t now) except -1


cdef class SelectiveResponder(Responder):
    cdef set _early

    cdef int _sequence(self, Packet packet, int64_t number, int64_t now) except -1

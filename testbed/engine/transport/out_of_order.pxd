cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet
from testbed.engine.transport.go_back_n cimport Requester, Responder

cdef int64_t ACK_SYNDROME, SEQUENCE_NAK, NEVER, RETH, _WRITE_FIRST, _WRITE_ONLY


cdef class OutOfOrderRequester(Requester):
    cdef int64_t _window
    cdef object _lost

    cdef int _hear_nak(self, Packet nak, int64_t acked_before, int64_t now) except -1
    cdef int _acknowledge(self, int64_t count, int64_t now) except -1
    cdef int64_t _take_number(self) except? -1
    cdef bint _has_more(self) except? -1
    cdef bint _window_is_full(self) except? -1
    cdef int _start_over(self) except -1
    cdef int _address(self, Packet packet, int64_t number) except -1


cdef class OutOfOrderResponder(Responder):
    cdef int64_t _tolerance, _judged
    cdef dict _early

    @cython.locals(asked=bint)
    cdef int _sequence(self, Packet packet, int64_t number, int64_t now) except -1
    @cython.locals(number=int64_t)
    cdef int _report_gaps(self, Packet packet, int64_t below, int64_t now) except -1

cimport cython
from libc.stdint cimport int64_t

from testbed.engine.endpoint cimport Endpoint
from testbed.engine.nic cimport Nic
from testbed.engine.packet cimport Packet
from testbed.engine.transport.connection cimport Connection
from testbed.engine.transport.notifier cimport Notifier
from testbed.engine.transport.paced cimport Paced
from testbed.engine.transport.go_back_n cimport Retries

cdef int64_t CNP, MAX_OUTSTANDING, READ_REQUEST, NEVER, CONGESTION_EXPERIENCED, SECOND


@cython.final
cdef class _Span:
    cdef readonly int64_t first, end, ready_at


cdef class Reader(Endpoint):
    cdef Nic _nic
    cdef Connection _connection
    cdef Notifier _notifier
    cdef Retries _retries
    cdef object _awaited, _lost
    cdef bint _selective, _recovering
    cdef int64_t _most_reads, _next, _received
    cdef int64_t _idle_until, _timeout_at, _ask_again_at, _nak_ps, _message_ps, _message_at

    @cython.locals(span=_Span)
    cpdef receive(self, Packet packet, int64_t now)
    cdef int64_t _ask_at(self)
    @cython.locals(span=_Span)
    cdef bint _recover(self, int64_t number, int64_t now)


cdef class ReadResponder(Paced):
    cdef Connection _connection
    cdef bint _selective
    cdef object _asked
    cdef int64_t _asked_up_to, _sent, _asked_at, _answer_ps, _repair_ps

    @cython.locals(span=_Span)
    cpdef Packet next_packet(self, int64_t now)

from libc.stdint cimport int64_t

from testbed.engine.endpoint cimport SendQueue
from testbed.engine.nic cimport Nic
from testbed.engine.packet cimport Packet, Receiver
from testbed.engine.transport.connection cimport Connection
from testbed.engine.transport.notifier cimport Notifier

cdef int64_t ACK_SYNDROME, ACKNOWLEDGE, PSN_MASK, SEQUENCE_NAK
cdef int64_t CONGESTION_EXPERIENCED, TELEMETRY


cdef class Responder(Receiver):
    cdef Nic _nic
    cdef Connection _connection
    cdef Notifier _notifier
    cdef SendQueue _queue
    cdef int64_t _expected, _messages
    cdef bint _gap_reported, _saw_mark

    cdef void _sequence(self, Packet packet, int64_t number, int64_t now)
    cdef void _place(self, Packet packet)
    cdef void _answer(self, Packet to, int syndrome, int64_t number, int64_t msn, int64_t now)

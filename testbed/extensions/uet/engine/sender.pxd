cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet
from testbed.engine.transport.connection cimport Connection
from testbed.engine.transport.paced cimport Paced
from testbed.extensions.uet.engine.entropy cimport Entropy
from testbed.extensions.uet.engine.scoreboard cimport Scoreboard
from testbed.extensions.uet.engine.nscc cimport Nscc

cdef int64_t ACK, NACK, MOST_OUTSTANDING, OUT_OF_ORDER, TRIMMED_AT_LAST_HOP
cdef int64_t NEVER, SECOND, FRAME_OVERHEAD


cdef class Sender(Paced):
    cdef Connection _connection
    cdef Scoreboard _scoreboard
    cdef Entropy _entropy
    cdef int64_t _timeout_ps, _retries, _timeouts, _end, _stop_at, _idle_until, _check_at
    cdef int64_t _asked_at, _least_timeout_ps
    cdef int _opcode, _headers
    cdef bint _ordered, _is_open

    cpdef int64_t ready_at(self) except? -1  # flatten
    cpdef Packet next_packet(self, int64_t now)  # flatten
    cpdef receive(self, Packet packet, int64_t now)  # flatten
    cdef bint _may_send(self) except? -1
    cdef bint _spend(self, Packet packet) except? -1
    cdef int _acked(self, int64_t size, int64_t rtt_ps, bint marked, int64_t now) except -1
    cdef int _lost(self, int64_t size, bint trimmed, int64_t now) except -1
    cdef int64_t _backlog(self) except? -1  # inline
    cdef int64_t _send_at(self) except? -1  # inline
    @cython.locals(again=bint, is_slow=bint, sending=int64_t)
    cdef Packet _send(self, int64_t now)  # inline
    @cython.locals(scoreboard=Scoreboard, rtt_ps=int64_t)
    cdef int _hear_ack(self, Packet ack, int64_t now) except -1  # inline
    cdef int _hear_nack(self, Packet nack, int64_t now) except -1
    @cython.locals(later=int64_t)
    cdef int _give_up(self, int64_t number, bint trimmed, int64_t now) except -1
    cdef int64_t _patience_ps(self) except? -1  # inline
    @cython.locals(number=int64_t, before=int64_t)
    cdef int _check(self, int64_t now) except -1
    cdef int _time_out(self, int64_t now) except -1
    cdef int _finish(self, int64_t now) except -1


cdef class WindowSender(Sender):
    cdef Nscc _nscc
    cdef int64_t _frame

    cdef bint _may_send(self) except? -1  # inline
    cdef bint _spend(self, Packet packet) except? -1  # inline
    cdef int _acked(self, int64_t size, int64_t rtt_ps, bint marked, int64_t now) except -1  # inline
    cdef int _lost(self, int64_t size, bint trimmed, int64_t now) except -1

cimport cython
from libc.stdint cimport int64_t

from testbed.engine.endpoint cimport SendQueue
from testbed.engine.nic cimport Nic
from testbed.engine.packet cimport Packet, Receiver
from testbed.engine.transport.connection cimport Connection
from testbed.engine.transport.notifier cimport Notifier
from testbed.engine.transport.paced cimport Paced

cdef int64_t CNP, MAX_OUTSTANDING, SEQUENCE_NAK, NEVER, SECOND, TELEMETRY, ACK_SYNDROME
cdef int64_t ACKNOWLEDGE, PSN_MASK, CONGESTION_EXPERIENCED


@cython.final
cdef class Retries:
    cdef readonly int64_t timeout_ps
    cdef int64_t _first_ps, _longest_ps, _left, _allowed, _in_a_row
    cdef tuple _series

    cdef void note_progress(self) noexcept
    cdef void note_duplicate(self) noexcept
    cdef bint spend(self)


cdef class Requester(Paced):
    cdef Connection _connection
    cdef Retries _retries
    cdef object _asked
    cdef int64_t _end, _next, _sent, _acked, _awaited
    cdef int64_t _timeout_at, _stop_at, _idle_until, _rtt_ps, _message_at
    cdef bint _ran_dry

    cpdef int64_t ready_at(self) except? -1  # flatten
    cpdef Packet next_packet(self, int64_t now)  # flatten
    cpdef receive(self, Packet packet, int64_t now)  # flatten
    cdef int _hear_ack(self, Packet ack, int64_t acked_before, int64_t now) except -1  # inline
    cdef int _hear_nak(self, Packet nak, int64_t acked_before, int64_t now) except -1
    cdef int _delay_repair(self, int64_t now) except -1
    cdef bint _awaits_post(self, int64_t now)
    cdef int64_t _take_number(self) except? -1  # inline
    cdef bint _has_more(self) except? -1  # inline
    cdef int64_t _in_flight(self) except? -1  # inline
    cdef int _start_over(self) except -1
    cdef bint _window_is_full(self) except? -1  # inline
    @cython.locals(may_block=bint)
    cdef int64_t _send_at(self) except? -1  # inline
    @cython.locals(is_repair=bint, sending=int64_t)
    cdef Packet _send(self, int64_t number, int64_t now)  # inline
    cdef int _address(self, Packet packet, int64_t number) except -1  # inline
    cdef int _ask_for_ack(self, Packet packet, int64_t number, int64_t now) except -1  # inline
    cdef int64_t _timeout_ps(self) noexcept  # inline
    cdef int _acknowledge(self, int64_t count, int64_t now) except -1  # inline
    cdef int _report(
        self, Packet ack, int64_t answered, int64_t acked_before, int64_t now
    ) except -1
    cdef int _time_out(self, int64_t now) except -1
    cdef int _stop(self, int64_t now) except -1
    cdef int _finish(self, int64_t now) except -1


cdef class Responder(Receiver):
    cdef Nic _nic
    cdef Connection _connection
    cdef Notifier _notifier
    cdef SendQueue _queue
    cdef int64_t _expected, _messages, _answered_at
    cdef bint _gap_reported, _saw_mark

    cpdef receive(self, Packet packet, int64_t now)  # flatten
    cdef int _sequence(self, Packet packet, int64_t number, int64_t now) except -1  # inline
    cdef int _place(self, Packet packet) except -1  # inline
    cdef int _answer(
        self, Packet to, int syndrome, int64_t number, int64_t msn, int64_t now
    ) except -1  # inline

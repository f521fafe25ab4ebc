cimport cython
from libc.stdint cimport int64_t, uint64_t

from testbed.engine.clock cimport Clock
from testbed.engine.packet cimport FlowKey, Packet
from testbed.engine.transport.paced cimport Paced
from testbed.verbs.responder cimport Responder
from testbed.verbs.tally cimport Tally
from testbed.verbs.work cimport Piece, Work

cdef int64_t ACK_SYNDROME, ACKNOWLEDGE, ATOMIC_ACKNOWLEDGE, CNP, LAST_RELIABLE, _FIRST_ANSWER
cdef int64_t MAX_OUTSTANDING, PSN_MASK, NEVER, CONGESTION_EXPERIENCED, TELEMETRY
cdef int64_t FENCE, READ, PIECE_BYTES
cdef uint64_t _ADDRESS_MASK
cdef tuple _SEGMENTS


@cython.final
cdef class Requester(Paced):
    cdef Responder _responder
    cdef Clock _clock
    cdef FlowKey _key
    cdef Tally _tally
    cdef Piece _piece
    cdef dict _counters
    cdef object _route, _wiring, _path, _qp, _flow, _model, _posted, _unsent, _asked
    cdef int64_t _mtu, _ack_every, _next, _sent, _acked, _awaited, _end, _reads, _most_reads
    cdef int64_t _retries, _rnr_retries, _most_retries, _most_rnr_retries
    cdef int64_t _timeout_ps, _timeout_at, _send_at, _idle_until, _rnr_until, _message_at, _rtt_ps
    cdef int64_t _doorbell_ps, _completion_ps, _message_ps
    cdef bint _is_recovering, _responds_next, _is_stopped

    cpdef void submit(self, Work work)
    cdef void _hear_answer(self, Packet packet, int64_t now)
    @cython.locals(work=Work, in_flight=int64_t)
    cdef void _plan(self)
    @cython.locals(work=Work, offset=int64_t)
    cdef Packet _next_request(self, int64_t now)
    @cython.locals(start=int64_t, payload=int64_t)
    cdef Packet _data_packet(self, Work work, int64_t number, int64_t offset)
    cdef void _ask_for_ack(self, Packet packet, int64_t now)
    @cython.locals(work=Work, piece=Piece, offset=int64_t)
    cdef void _hear_response(self, Packet packet, int64_t number, int64_t now)
    @cython.locals(work=Work)
    cdef bint _acknowledge(self, int64_t count, int64_t now)
    @cython.locals(work=Work)
    cdef void _advance(self, int64_t count, int64_t now)
    cdef void _report(self, Packet ack, int64_t acked_before, int64_t now)

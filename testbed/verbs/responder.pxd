cimport cython
from libc.stdint cimport int64_t

from testbed.engine.endpoint cimport SendQueue
from testbed.engine.packet cimport FlowKey, Packet, PacketPool
from testbed.engine.transport.notifier cimport Notifier
from testbed.verbs.tally cimport Tally
from testbed.verbs.work cimport Piece, Work

cdef int64_t ACK_SYNDROME, ACKNOWLEDGE, PSN_MASK, SEQUENCE_NAK, NEVER
cdef int64_t CONGESTION_EXPERIENCED, TELEMETRY, READ, SEND, WRITE_WITH_IMM, PIECE_BYTES


@cython.final
cdef class _Read:
    cdef readonly Work work
    cdef readonly int64_t psn
    cdef readonly bint is_repeat
    cdef Piece piece
    cdef public object spans
    cdef int64_t first, next, at


@cython.final
cdef class Responder:
    cdef readonly int64_t respond_at
    cdef readonly Notifier notifier
    cdef public object wake
    cdef Work _work
    cdef Tally _tally
    cdef FlowKey _key
    cdef PacketPool _packets
    cdef SendQueue _queue
    cdef dict _counters
    cdef object _qp, _path, _route, _model, _spans, _receive, _responses, _atomics, _read_up_to
    cdef int64_t _mtu, _expected, _messages, _offset, _answered_at, _ack_ps
    cdef bint _has_heard, _has_reported_gap, _saw_mark, _is_stopped

    cpdef receive(self, Packet packet, int64_t now)
    @cython.locals(read=_Read, offset=int64_t)
    cpdef Packet next_response(self)
    @cython.locals(piece=Piece, end=int64_t)
    cdef void _execute(self, Packet packet, int64_t now)
    cdef void _begin(self, Work work)
    cdef void _place(self, Piece piece)
    cdef void _finish(self, Work work)
    cdef list _locate(self, Work work, access)
    cdef Packet _make(self, int opcode, int syndrome, int psn)
    cdef void _answer(self, Packet to, int syndrome, int psn, int64_t now)
    cdef void _send(self, Packet answer, int64_t at)
    cdef void _respond(self, _Read read)
    @cython.locals(read=_Read)
    cdef void _plan(self)

cimport cython
from libc.stdint cimport int64_t, uint64_t

from testbed.engine.clock cimport Event

cdef int64_t ECT, ROCE_HEADERS, UNTAGGED
cdef tuple EXTENSION_BYTES

cdef class Packet


cdef class Receiver:
    cpdef void receive(self, Packet packet, int64_t now)


@cython.final
cdef class Passage:
    cdef public int64_t ingress, egress, priority, packets, bytes, dropped
    cdef public double waited_ps, held_ps
    cdef public bint tagged
    cdef public Passage onward, alternative
    cdef public dict ways
    cdef public int64_t turn, last_at

    @cython.locals(passage=Passage, passages=list)
    cpdef list all_onward(self)
    @cython.locals(best=Passage, other=Passage)
    cpdef list busiest_way(self)


@cython.final
cdef class Conversation:
    cdef public int64_t src, dst, source_port, dscp, dest_qp, flow, target, entropy, headers, ecn
    cdef public bint roce, scattered
    cdef public int64_t sent, latest, overtaken, farthest
    cdef public Conversation trimmed
    cdef public object encode
    cdef public Receiver receiver
    cdef public Passage origin


@cython.final
cdef class Telemetry:
    cdef readonly int64_t at, tx_bytes, queue_bytes, rate_bps
    cdef readonly Telemetry earlier


@cython.final
cdef class Packet(Event):
    cdef public Receiver receiver
    cdef public Conversation conversation
    cdef public Passage passage
    cdef public object group, frame
    cdef public Telemetry telemetry
    cdef public int64_t queued_at, paused_before, message_length, reported_bps
    cdef public uint64_t virtual_address
    cdef public int size, charge, payload, opcode, psn, syndrome, msn, ecn, pcp, hops
    cdef public int64_t order, cc_state
    cdef public uint64_t sack_bitmap
    cdef public int entropy, sack_first
    cdef public bint again, opens
    cdef public bint ack_request, becn, wants_telemetry

    cpdef void reset(self, Conversation conversation, int opcode, int psn)
    cpdef void load(self, int payload)


@cython.final
cdef class PacketPool:
    cdef list _spare

    @cython.locals(packet=Packet)
    cpdef Packet make(self, Conversation conversation, int opcode, int psn)
    cpdef void recycle(self, Packet packet)

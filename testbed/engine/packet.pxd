cimport cython
from libc.stdint cimport int64_t, uint64_t

from testbed.engine.clock cimport Carrier, flag
from testbed.engine.timer cimport Timer

cdef int64_t ECT, ROCE_HEADERS, UNTAGGED
cdef bytes EXTENSION_BYTES

cdef class Packet

# In this and the other files, a blank line between fields is the end of a cache line. prefetch.pyx
# relies on that order, and docs/architecture.md says why it matters.


cdef class Receiver:
    cpdef void receive(self, Packet packet, int64_t now)


cdef class LinkEnd(Timer):
    cdef void receive(self, Packet packet, int64_t now)


cdef class BufferOwner:
    cdef void release(self, int64_t size)


cdef class HopStats:
    cdef object ahead
    cdef public int64_t packets, bytes
    cdef public double waited_ps, held_ps
    cdef int routes_version
    cdef public short priority
    cdef public flag tagged

    cdef public HopStats onward, alternative
    cdef public int64_t dropped
    cdef public int ingress, egress


@cython.final
cdef class FlowKey:
    cdef public FlowKey trimmed
    cdef public Receiver receiver
    cdef public HopStats origin
    cdef public object moved_to
    cdef public unsigned int entropy
    cdef public short dscp, headers
    cdef public short ecn
    cdef public flag roce, sprayed, is_over

    cdef public int64_t sent, latest, overtaken, farthest, src, dst
    cdef public int target, source, source_port, dest_qp
    cdef public int64_t flow
    cdef public object encode


@cython.final
cdef class Telemetry:
    cdef readonly int64_t at, tx_bytes, queue_bytes, rate_bps
    cdef readonly Telemetry earlier


cdef class Packet(Carrier):
    cdef LinkEnd receiver
    cdef public HopStats hop_stats
    cdef public FlowKey flow_key

    cdef public Packet behind
    cdef BufferOwner holder
    cdef public int64_t queued_at, paused_before
    cdef public int size, charge, ecn, pcp, hops, entropy, payload
    cdef public flag wants_telemetry

    cdef public int opcode, psn, syndrome, msn, sack_first
    cdef public flag again, opens, ack_request, becn
    cdef public int64_t order, message_length, cc_state
    cdef public uint64_t virtual_address
    cdef public Telemetry telemetry

    cdef public uint64_t sack_bitmap
    cdef public int64_t reported_bps
    cdef public object credited
    cdef char[24] _padding

    cdef void reset(self, FlowKey flow_key, int opcode, int psn) noexcept
    cpdef void load(self, int payload) noexcept
    cdef void fire(self)
    @cython.locals(packet=Packet)
    cpdef list with_those_behind(self)


@cython.final
cdef class PacketPool:
    cdef Packet _spare

    @cython.locals(packet=Packet)
    cpdef Packet make(self, FlowKey flow_key, int opcode, int psn)
    cpdef void recycle(self, Packet packet) noexcept

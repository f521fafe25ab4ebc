cimport cython
from libc.stdint cimport int64_t, uint64_t

from testbed.engine.clock cimport Carrier, flag
from testbed.engine.timer cimport Timer

cdef int64_t ECT, ROCE_HEADERS, UNTAGGED
cdef bytes EXTENSION_BYTES

cdef class HopStats
cdef class Packet

cdef object NO_HOP

# In this and the other files, a blank line between fields is the end of a cache line. prefetch.pyx
# relies on that order, and docs/architecture.md says why it matters.


cdef class Receiver:
    cpdef receive(self, Packet packet, int64_t now)


cdef class LinkEnd(Timer):
    cdef int receive(self, Packet packet, int64_t now) except -1


cdef class BufferOwner:
    cdef int release(self, int64_t size) except -1


cdef class Waypoint:  # A method would add a vtable pointer, for which a Hop has no room.
    cdef public object ahead
    cdef public HopStats onward
    cdef public int routes_version
    # Only HopStats uses these two. Here they fill padding, and keep a Hop to two cache lines.
    cdef public short priority
    cdef public flag tagged


cdef class HopStats(Waypoint):
    cdef public double waited_ps, held_ps
    cdef public int64_t packets

    cdef public int64_t bytes, dropped
    cdef public HopStats alternative
    cdef public int ingress, egress


@cython.final
cdef class FlowKey(Waypoint):
    cdef public FlowKey trimmed
    cdef public unsigned int entropy
    cdef public short dscp, headers
    cdef public unsigned short source_port
    cdef public char ecn
    cdef public flag roce, sprayed, is_over

    cdef public Receiver receiver
    cdef public object moved_to
    cdef public int64_t sent, latest, overtaken, farthest
    cdef public unsigned int src, dst
    cdef public int target, source, dest_qp, flow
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
    cdef public int64_t paused_before, order
    cdef public int size, charge, psn, msn
    cdef public unsigned short payload, entropy, sack_offset
    cdef public unsigned char opcode, syndrome, ecn, hops
    cdef public signed char pcp
    cdef public flag wants_telemetry, again, opens, ack_request, becn

    cdef public int64_t message_length, cc_state
    cdef public uint64_t virtual_address, sack_bitmap
    cdef public Telemetry telemetry
    cdef public object credited

    cdef void reset(self, FlowKey flow_key, int opcode, int psn) noexcept  # inline
    cdef Waypoint waypoint(self)  # inline
    cpdef void load(self, int payload) noexcept  # inline
    cdef int fire(self) except -1  # flatten
    @cython.locals(packet=Packet)
    cpdef list with_those_behind(self)


@cython.final
cdef class PacketPool:
    cdef Packet _spare

    @cython.locals(packet=Packet)
    cpdef Packet make(self, FlowKey flow_key, int opcode, int psn)  # inline
    cpdef void recycle(self, Packet packet) noexcept  # inline

cimport cython
from libc.stdint cimport int64_t, uint64_t

from testbed.engine.clock cimport flag
from testbed.engine.packet cimport LinkEnd, Packet

cdef int64_t NEVER, SECOND, FRAME_OVERHEAD, UNTAGGED, VLAN_TAG

cdef class Port


cdef class Lane:
    cdef Lane _next
    cdef readonly Port port
    cdef readonly int64_t tx_bytes, rx_bytes
    cdef readonly flag paused
    cdef public flag discarding
    cdef readonly short priority
    cdef int _cost_per_byte

    cdef int64_t _paused_since, _paused_ps, _served, _rank
    cdef readonly dict drops

    cdef int64_t ready_at(self) noexcept
    cdef Packet take(self, int64_t now)
    cpdef int64_t paused_ps(self, int64_t now) noexcept  # inline
    cpdef void drop(self, str cause)
    cdef bint _precedes(self, Lane other) noexcept  # inline


cdef class LinkControl:
    cpdef void send_next(self)


cdef class Port(LinkEnd):
    cdef public int64_t rx_bytes
    cdef public object tap
    cdef readonly int largest_frame, frame_overhead
    cdef public int routes_version
    cdef flag _tags, _has_turn
    cdef public flag control_waiting, down
    cdef int64_t _free_at
    cdef Lane _first

    cdef public Port peer
    cdef public object loses
    cdef readonly int64_t rate_bps, delay_ps
    cdef public int64_t tx_bytes, wire_bytes, tx_packets
    cdef int64_t _virtual_time

    cdef int64_t _lanes_paused, _paused_since, _paused_ps
    cdef readonly int64_t index
    cdef readonly object plan
    cdef readonly list lanes
    cdef public LinkControl control
    cdef readonly dict firsts_ps

    cdef bytes _dscp_priorities, _pcp_priorities
    cdef readonly int64_t depth, peak_depth
    cdef int64_t recent_peak_depth

    @cython.locals(lane=Lane)
    cpdef Lane lane(self, int priority)  # inline
    cpdef Lane make_lane(self, int priority)
    cdef Lane classify(self, Packet packet)  # inline
    cdef bint is_idle(self, int64_t now) noexcept  # inline
    cdef void add_depth(self, int64_t size) noexcept  # inline
    cpdef int request_service(self) except -1  # inline
    cdef int on_expiry(self) except -1  # inline
    @cython.locals(lane=Lane)
    cdef int serve(self) except -1  # inline
    cdef int transmit(self, Packet packet, Lane lane) except -1  # inline
    @cython.locals(on_the_wire=uint64_t)
    cdef int64_t occupy(self, int64_t size, int64_t tag) noexcept  # inline
    cpdef int set_paused(self, Lane lane, bint paused) except -1
    cpdef int64_t paused_ps(self, int64_t now) noexcept  # inline
    @cython.locals(cost=int64_t)
    cdef int _send_one(self, int64_t now) except -1  # inline
    @cython.locals(lane=Lane, best=Lane, can_send=bint)
    cdef Lane _choose(self, int64_t now)  # inline

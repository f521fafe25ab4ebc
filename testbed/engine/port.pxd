cimport cython
from libc.stdint cimport int64_t

from testbed.engine.clock cimport Clock
from testbed.engine.packet cimport Packet, Receiver
from testbed.engine.timer cimport Timer

cdef int64_t NEVER, SECOND, FRAME_OVERHEAD, UNTAGGED, VLAN_TAG

cdef class Port


cdef class Lane:
    cdef readonly Port port
    cdef readonly int priority
    cdef readonly bint paused
    cdef readonly int64_t tx_bytes, rx_bytes
    cdef readonly dict drops
    cdef int64_t _paused_since, _paused_ps, _rank, _cost_per_byte, _served
    cdef Lane _next

    cpdef int64_t ready_at(self)
    cpdef Packet take(self, int64_t now)
    cpdef int64_t paused_ps(self, int64_t now)
    cpdef void drop(self, str cause)
    cdef bint _precedes(self, Lane other) noexcept


cdef class LinkControl:
    cpdef void send_next(self)


cdef class Port(Receiver):
    cdef readonly object plan
    cdef readonly Clock clock
    cdef readonly int64_t index, rate_bps, delay_ps, largest_frame, frame_overhead
    cdef public Port peer
    cdef readonly list lanes
    cdef public LinkControl control
    cdef public bint control_waiting, down
    cdef public object loses, tap
    cdef public int64_t tx_bytes, rx_bytes, wire_bytes, tx_packets
    cdef readonly dict firsts_ps
    cdef bint _tags, _has_turn
    cdef bytes _dscp_priorities, _pcp_priorities
    cdef Lane _first
    cdef Timer _timer
    cdef int64_t _free_at, _virtual_time, _lanes_paused, _paused_since, _paused_ps

    @cython.locals(lane=Lane)
    cpdef Lane lane(self, int priority)
    cpdef Lane make_lane(self, int priority)
    cpdef Lane come_in(self, Packet packet)
    cpdef bint is_idle(self, int64_t now)
    cpdef void nudge(self)
    @cython.locals(lane=Lane)
    cpdef void serve(self)
    cpdef void transmit(self, Packet packet, Lane lane)
    cpdef int64_t occupy(self, int64_t size, int64_t tag)
    cpdef void set_paused(self, Lane lane, bint paused)
    cpdef int64_t paused_ps(self, int64_t now)
    cdef void _send_one(self, int64_t now)
    @cython.locals(lane=Lane, best=Lane)
    cdef Lane _choose(self, int64_t now)


cdef class _Turn(Timer):
    cdef Port _port

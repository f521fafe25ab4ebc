cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet, HopStats
from testbed.engine.port cimport Lane, Port
from testbed.engine.switch.buffer cimport Buffer
from testbed.engine.switch.paths cimport Fork, ForwardingTable
from testbed.engine.switch.queue cimport Queue

cdef int64_t NEVER, TRIMMED, TRIMMED_AT_LAST_HOP, TRIMMED_FRAME, TTL, UNTAGGED
cdef object NO_HOP


@cython.final
cdef class Hop(HopStats):
    cdef Queue entry, queue


cdef class SwitchPort(Port):
    cdef Buffer _buffer
    cdef ForwardingTable _paths
    cdef public int64_t trim_above

    cdef object _seed, _draws, _shaper, _shared_headroom
    cdef char[8] _padding

    @cython.locals(hop=Hop, is_plain=bint, is_cached=bint)
    cdef int receive(self, Packet packet, int64_t now) except -1  # inline
    @cython.locals(entry=Queue)
    cdef int _receive_uncached(self, Packet packet, int64_t now) except -1
    @cython.locals(ports=list, varies=bint, fork=Fork)
    cdef bint _cache_paths(self, Packet packet) except -1
    @cython.locals(index=int64_t, hop=Hop)
    cdef Hop _choose_path(self, Packet packet, Fork fork)  # inline
    @cython.locals(hop=Hop, priority=int)
    cdef Hop _open_path(self, Packet packet, Port egress, bint is_new)
    @cython.locals(egress=Port)
    cdef int _forward(
        self, Packet packet, Queue entry, Queue queue, int64_t now
    ) except -1  # inline
    cdef bint _admits(self, Packet packet, Queue entry, Queue queue) except? -1  # inline
    @cython.locals(egress=SwitchPort)
    cdef bint _must_trim(self, Packet packet, Queue entry, Queue queue) except? -1  # inline
    @cython.locals(egress=SwitchPort, is_last_hop=bint, priority=int)
    cdef int _trim(self, Packet packet, Queue queue, int64_t now) except -1
    @cython.locals(hop=Hop)
    cdef int _enter(self, Packet packet, int64_t egress, int64_t priority) except -1
    @cython.locals(hop_stats=HopStats)
    cdef Hop _hop(self, Packet packet, int64_t egress, int64_t priority)
    @cython.locals(hop=Hop)
    cdef Hop _new_hop(self, Packet packet, int64_t egress, int64_t priority)
    cdef int _drop(self, Packet packet, Queue place, str cause) except -1

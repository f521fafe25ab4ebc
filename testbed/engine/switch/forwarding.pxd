cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet, Passage
from testbed.engine.port cimport Lane, Port
from testbed.engine.switch.buffer cimport Buffer
from testbed.engine.switch.paths cimport Paths
from testbed.engine.switch.queue cimport Depth, Queue

cdef int64_t NEVER, TRIMMED, TRIMMED_AT_LAST_HOP, TRIMMED_FRAME, TTL, UNTAGGED


cdef class SwitchPort(Port):
    cdef readonly Depth depth
    cdef public int64_t trim_above
    cdef Buffer _buffer
    cdef Paths _paths
    cdef object _draw
    cdef dict _groups, _classes

    @cython.locals(entry=Queue)
    cpdef void receive(self, Packet packet, int64_t now)
    cdef void _forward(self, Packet packet, Queue entry, Queue queue, int64_t now)
    cdef bint _admits(self, Packet packet, Queue entry, Queue queue)
    @cython.locals(egress=SwitchPort)
    cdef bint _must_trim(self, Packet packet, Queue entry, Queue queue)
    @cython.locals(egress=SwitchPort, is_last_hop=bint, priority=int)
    cdef void _trim(self, Packet packet, Queue queue, int64_t now)
    @cython.locals(before=Passage, passage=Passage)
    cdef void _enter(self, Packet packet, int64_t egress, int64_t priority)
    cdef void _drop(self, Packet packet, Queue place, str cause)

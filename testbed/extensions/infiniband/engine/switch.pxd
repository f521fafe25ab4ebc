cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet
from testbed.engine.port cimport Lane
from testbed.engine.switch.forwarding cimport SwitchPort
from testbed.engine.switch.paths cimport ForwardingTable
from testbed.engine.switch.queue cimport Queue
from testbed.extensions.infiniband.engine.credits cimport Credits

cdef int64_t CONGESTION_EXPERIENCED, ECT, TTL, _ELIGIBLE, NEVER

cdef class CreditSwitchPort


cdef class ByDestination(ForwardingTable):
    cdef int64_t _stride

    cdef int64_t choose(self, Packet packet, list ports) except -1


@cython.final
cdef class Input:
    cdef readonly object packets
    cdef int64_t stalled_before


cdef class OutputLane(Queue):
    cdef Credits credits
    cdef object _draws, _turns
    cdef dict _inputs
    cdef int64_t _threshold, _smallest, _marking_rate
    cdef bint _marks_as_victim

    @cython.locals(waiting=Input)
    cdef int push(self, Packet packet, int64_t now) except -1
    @cython.locals(waiting=Input, packet=Packet, entry=OutputLane)
    cdef Packet take(self, int64_t now)
    cdef int _mark(self, Packet packet, bint was_starved) except -1


cdef class CreditSwitchPort(SwitchPort):
    cdef readonly Credits credits
    cdef bytes _lane_of_level

    @cython.locals(entry=OutputLane, lane=OutputLane, egress=CreditSwitchPort)
    cdef int receive(self, Packet packet, int64_t now) except -1
    cdef Lane _choose(self, int64_t now)

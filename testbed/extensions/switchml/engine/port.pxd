cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet, Receiver
from testbed.engine.port cimport Lane
from testbed.engine.switch.forwarding cimport SwitchPort
from testbed.engine.switch.queue cimport Queue

cdef int64_t FIRST_UDP_PORT, UDP_PORTS


cdef class PipePort(SwitchPort):
    cdef public bint hears, speaks
    cdef public Receiver aggregator
    cdef public int64_t address

    cdef int receive(self, Packet packet, int64_t now) except -1
    @cython.locals(entry=Queue)
    cdef void _take_in(self, Packet packet, int64_t now)
    cdef int transmit(self, Packet packet, Lane lane) except -1
    @cython.locals(queue=Queue)
    cpdef void send_result(self, Packet packet, int priority, int64_t now)
    cdef bint _is_contribution(self, Packet packet)

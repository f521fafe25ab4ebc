cimport cython
from libc.stdint cimport int64_t

from testbed.engine.endpoint cimport SendQueue
from testbed.engine.packet cimport Packet, PacketPool, Receiver
from testbed.engine.port cimport Lane, Port


cdef class HostLane(Lane):
    cdef SendQueue _queue

    cdef int64_t ready_at(self) noexcept  # inline
    cdef Packet take(self, int64_t now)  # inline


cdef class HostPort(Port):
    cdef public Receiver rx_buffer
    cdef public list siblings
    cdef PacketPool _packets

    cdef readonly int64_t delivered
    cdef int64_t _frames_to_stall
    cdef readonly object nic
    cdef char[24] _padding

    cdef int transmit(self, Packet packet, Lane lane) except -1
    cdef int receive(self, Packet packet, int64_t now) except -1  # flatten
    @cython.locals(sibling=HostPort)
    cpdef int deliver(self, Packet packet, int64_t now) except -1  # inline

cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet, Receiver


cdef class Demux(Receiver):
    cdef readonly dict queue_pairs
    cdef dict _counters

    @cython.locals(queue_pair=Receiver)
    cpdef receive(self, Packet packet, int64_t now)

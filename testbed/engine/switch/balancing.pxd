cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet, Passage
from testbed.engine.port cimport Port
from testbed.engine.switch.forwarding cimport SwitchPort
from testbed.engine.switch.paths cimport Paths

cdef int64_t NEVER


cdef class Spray(Paths):
    cpdef Port choose(self, Packet packet, list ports)


cdef class Flowlets(Paths):
    cdef int64_t _gap_ps

    @cython.locals(before=Passage, now=int64_t)
    cpdef Port choose(self, Packet packet, list ports)


cdef class Adaptive(Paths):
    @cython.locals(
        port=SwitchPort, best=Port, count=int64_t, first=int64_t, step=int64_t, least=double,
        wait=double,
    )
    cpdef Port choose(self, Packet packet, list ports)

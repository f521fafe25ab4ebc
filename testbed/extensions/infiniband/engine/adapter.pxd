cimport cython
from libc.stdint cimport int64_t

from testbed.engine.host_port cimport HostLane, HostPort
from testbed.engine.packet cimport Packet
from testbed.engine.port cimport Lane
from testbed.engine.transport.go_back_n cimport Requester, Responder
from testbed.extensions.infiniband.engine.credits cimport Credits

cdef int64_t SECOND


cdef class AdapterLane(HostLane):
    cdef Credits _credits
    cdef Packet _made

    cdef int64_t ready_at(self) noexcept
    cdef Packet take(self, int64_t now)


cdef class AdapterPort(HostPort):
    cdef readonly Credits credits

    cdef int receive(self, Packet packet, int64_t now) except -1
    cpdef int deliver(self, Packet packet, int64_t now) except -1
    cdef Lane _choose(self, int64_t now)


cdef class TimedRequester(Requester):
    cdef object posted

    @cython.locals(sending_ps=int64_t)
    cdef Packet _send(self, int64_t number, int64_t now)


cdef class TimedResponder(Responder):
    cdef readonly object latencies_ps

    @cython.locals(sender=TimedRequester)
    cpdef receive(self, Packet packet, int64_t now)

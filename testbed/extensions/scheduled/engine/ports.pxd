cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport Packet
from testbed.extensions.scheduled.engine.cells cimport CellSwitch, LinkGroup, Transit
from testbed.extensions.scheduled.engine.credits cimport CreditRequester, Scheduler
from testbed.engine.switch.forwarding cimport SwitchPort
from testbed.engine.switch.buffer cimport Group
from testbed.engine.switch.queue cimport Marker, Queue
from testbed.engine.timer cimport Timer

cdef int64_t CONGESTION_EXPERIENCED, FRAME_OVERHEAD, _TURN_BYTES

cdef class Voq


cdef class ScheduledPort(SwitchPort):
    cdef readonly CellSwitch switch
    cdef Scheduler scheduler
    cdef Group egress_memory

    cdef int _forward(self, Packet packet, Queue entry, Queue queue, int64_t now) except -1
    @cython.locals(far=SwitchPort)
    cdef int _trace(self, Packet packet, SwitchPort port, int priority) except -1
    cdef Voq _voq(self, int64_t host, int64_t priority)


cdef class _EgressMemory(Group):
    cdef int release(self, int64_t size) except -1


cdef class _EgressQueue(Queue):
    @cython.locals(port=ScheduledPort)
    cdef Packet take(self, int64_t now)


cdef class _Feeder(Timer):
    cdef object _voqs

    cdef int offer(self, Voq voq) except -1
    @cython.locals(voq=Voq, rest=int64_t)
    cdef int on_expiry(self) except -1


cdef class _Frame(Transit):
    cdef Voq voq
    cdef SwitchPort first_port
    cdef bint is_whole

    cdef int fire(self) except -1


cdef class Voq(CreditRequester):
    cdef ScheduledPort egress
    cdef Queue queue
    cdef CellSwitch _switch
    cdef Marker _marker
    cdef object _waiting, _crossing
    cdef int64_t _host, _bytes, _balance, _unused
    cdef int _priority
    cdef _Feeder _feeder

    @cython.locals(switch=CellSwitch, frame=_Frame)
    cdef int push(self, Packet packet, SwitchPort first_port, int64_t now) except -1
    @cython.locals(frame=_Frame)
    cdef int _dispatch(self, int64_t now) except -1
    cdef int _reassemble(self, _Frame frame, int64_t now) except -1

cimport cython
from libc.stdint cimport int64_t

from testbed.engine.clock cimport Clock
from testbed.engine.frames cimport dscp_of, ecn_of, stamped
from testbed.engine.host_port cimport HostPort
from testbed.engine.packet cimport FlowKey, Packet, PacketPool, Receiver
from testbed.engine.real.backlog cimport Backlog, Source
from testbed.engine.real.cable cimport Allowance, Cable
from testbed.engine.real.watch cimport Watch

cdef int64_t SECOND, _LONGEST_HEADERS


@cython.final
cdef class Exit(Receiver):
    cdef readonly Watch watch
    cdef Cable _cable


cdef class Stream(Source):
    cdef readonly FlowKey flow_key
    cdef readonly Backlog backlog
    cdef public object sort
    cdef readonly int64_t payload_bytes, dry_ps, yet_to_enter
    cdef HostPort _port
    cdef PacketPool _packets
    cdef Allowance _allowance
    cdef Watch _watch
    cdef int64_t _waiting, _dry_from

    @cython.locals(packet=Packet, clock=Clock, flow_key=FlowKey)
    cpdef void take(self, bytes frame, int pcp, int64_t at)
    @cython.locals(backlog=Backlog)
    cdef int receive(self, Packet packet, int64_t now) except -1
    @cython.locals(port=HostPort)
    cpdef void left(self, Packet packet, int64_t now)

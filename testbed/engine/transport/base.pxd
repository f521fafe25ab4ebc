cimport cython
from libc.stdint cimport int64_t

from testbed.engine.nic cimport Nic
from testbed.engine.packet cimport FlowKey
from testbed.engine.transport.connection cimport Connection

cdef int64_t ECT, NEVER


@cython.final
cdef class TransportContext:
    cdef readonly object fabric, seed, round_trips, controls, tallies
    cdef readonly dict nics
    cdef readonly list flow_keys
    cdef object _on_end, _drawn
    cdef dict _settings

    cpdef tuple ends(self, flow, number)
    @cython.locals(drawn=dict, bits=int64_t)
    cpdef tuple draw(self, flow, number)
    @cython.locals(sender=Nic, target=Nic, flow_key=FlowKey)
    cpdef FlowKey add_flow_key(self, flow, tuple ends, tuple ports, dscp, dest_qp)
    @cython.locals(source=Nic, sink=Nic)
    cpdef Connection connection(self, flow, number, FlowKey data, FlowKey answers, first_psn)


cdef class Transport:
    cdef readonly TransportContext context

    cpdef Connection connect(self, flow, number, queue_pair)
    @cython.locals(
        connection=Connection, finish_ps=int64_t, completed=bint, delivered=int64_t, resent=int64_t
    )
    cpdef outcome(self, flow, list connections)

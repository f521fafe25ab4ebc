cimport cython

from testbed.engine.nic cimport Nic
from testbed.engine.packet cimport FlowKey
from testbed.engine.transport.base cimport Transport
from testbed.engine.transport.connection cimport Connection
from testbed.engine.transport.go_back_n cimport Requester

cdef int ROCE_PORT


cdef class Roce(Transport):
    cdef readonly object _silent_notifier

    @cython.locals(source=Nic, sink=Nic, cnps=FlowKey)
    cpdef Connection connect(self, flow, number, queue_pair)
    @cython.locals(sender=Requester)
    cpdef tuple _ends(self, flow, Nic source, Nic sink, Connection connection, notifier)
    cpdef tuple _recovery(self, Nic source, Connection connection)

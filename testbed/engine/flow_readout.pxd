cimport cython

from testbed.engine.packet cimport FlowKey, HopStats


@cython.locals(key=FlowKey, emptied=HopStats, own=list, keys=list, hops=list)
cpdef void read_flow_keys(network, flow_keys, sprayed, measurement)
@cython.locals(key=FlowKey)
cdef void _add_directions(table, list keys, dict hosts, list nics)
@cython.locals(hop=HopStats)
cdef void _add_rows(table, list hops, list ports, dict stuck)

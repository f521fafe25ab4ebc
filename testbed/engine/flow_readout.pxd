cimport cython

from testbed.engine.packet cimport FlowKey, HopStats


@cython.locals(key=FlowKey, hop=HopStats, emptied=HopStats, own=list, keys=list, hops=list)
cpdef void read_flow_keys(network, flow_keys, sprayed, measurement)
@cython.locals(hop=HopStats, hops=list)
cdef list _all_onward(HopStats origin)
@cython.locals(other=HopStats)
cdef set _busiest_path(HopStats hop)
@cython.locals(key=FlowKey)
cdef void _add_directions(table, list keys, dict hosts, list nics)
@cython.locals(hop=HopStats)
cdef void _add_rows(table, list hops, list ports, dict stuck)

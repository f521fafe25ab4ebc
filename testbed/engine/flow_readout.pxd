cimport cython

from testbed.engine.packet cimport FlowKey, HopStats

ctypedef signed char[::1] Int8s
ctypedef int[::1] Int32s
ctypedef unsigned int[::1] Places
ctypedef long long[::1] Int64s
ctypedef double[::1] Doubles


@cython.locals(key=FlowKey, hop=HopStats, own=list, keys=list, hops=list)
cpdef void read_flow_keys(network, flow_keys, sprayed, measurement)
@cython.locals(hop=HopStats, hops=list)
cdef list _all_onward(FlowKey key)
@cython.locals(hop=HopStats, other=HopStats)
cdef set _busiest_path(FlowKey key)
@cython.locals(
    key=FlowKey, number=Py_ssize_t, row=Py_ssize_t, dscp=Int8s, roce=Int8s, sprayed=Int8s,
    connection=Int32s, flow=Int32s, starts=Places, direction=Places,
)
cdef void _add_directions(table, list keys, dict hosts, list nics)
@cython.locals(
    hop=HopStats, row=Py_ssize_t, priority=Int8s, tagged=Int8s, packets=Int64s, size=Int64s,
    waited_ps=Doubles, held_ps=Doubles,
)
cdef void _add_rows(table, list hops, list ports, dict stuck)

cimport cython
from libc.stdint cimport int64_t

from testbed.engine.endpoint cimport SendQueue
from testbed.engine.nic cimport CnpLimit, Nic
from testbed.engine.packet cimport FlowKey

cdef int64_t CNP


@cython.final
cdef class Notifier:
    cdef Nic _nic
    cdef FlowKey _cnps
    cdef SendQueue _queue
    cdef CnpLimit _limit
    cdef int64_t _interval_ps, _delay_ps

    cpdef int saw_mark(self, int64_t now) except -1

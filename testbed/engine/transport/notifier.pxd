cimport cython
from libc.stdint cimport int64_t

from testbed.engine.endpoint cimport SendQueue
from testbed.engine.nic cimport Nic
from testbed.engine.packet cimport Conversation


@cython.final
cdef class Notifier:
    cdef Nic _nic
    cdef Conversation _cnps
    cdef SendQueue _queue
    cdef int64_t _interval_ps, _next_at

    cpdef void saw_mark(self, int64_t now)

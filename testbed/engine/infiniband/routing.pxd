from libc.stdint cimport int64_t

from testbed.engine.switch.paths cimport Paths


cdef class ByDestination(Paths):
    cdef int64_t _stride

cimport cython
from libc.stdint cimport int64_t

cdef int64_t _DRAWN_AT_ONCE


@cython.final
cdef class Draws:
    cdef int64_t _used
    cdef double[24] _ready
    cdef object _seed, _source

    cpdef double draw(self) except -1

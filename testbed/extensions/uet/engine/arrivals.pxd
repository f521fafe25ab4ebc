cimport cython
from libc.stdint cimport int64_t, uint64_t

cdef int64_t _WORD_BITS
cdef uint64_t _FULL_WORD


@cython.final
cdef class Arrivals:
    cdef readonly int64_t expected, beyond
    cdef uint64_t _near
    cdef object _far

    cpdef bint has(self, int64_t number) except -1  # inline
    @cython.locals(mask=uint64_t)
    cpdef uint64_t bitmap(self, int64_t first, int64_t last) except? 0xBAD  # inline
    @cython.locals(bit=uint64_t, place=object)
    cpdef int add(self, int64_t number) except -1  # inline

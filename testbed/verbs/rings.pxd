cimport cython
from libc.stdint cimport int64_t

cdef int64_t _HEADER_BYTES, _SGE_BYTES


@cython.final
cdef class Ring:
    cdef readonly int64_t capacity
    cdef readonly object memory
    cdef object _arena, _words, _producer, _consumer
    cdef int64_t _shift, _size, _offset

    cpdef int64_t place(self, int64_t index) noexcept
    cpdef list sges(self, int64_t place, int64_t count)
    @cython.locals(index=int64_t, consumer=int64_t)
    cpdef bint push(self, entry, tuple fields)

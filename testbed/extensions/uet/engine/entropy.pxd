from libc.stdint cimport int64_t

cdef int64_t _RING, _FREEZE_PS


cdef class Entropy:
    cdef int64_t _count, _state

    cpdef int64_t pick(self, int64_t now) except? -1
    cpdef int confirm(self, int64_t value) except -1
    cpdef void timed_out(self, int64_t now)
    cdef int64_t _draw(self) except? -1


cdef class Oblivious(Entropy):
    cdef int64_t _turn, _mask


cdef class Reps(Entropy):
    cdef int[8] _ring
    cdef int64_t _stored, _fresh, _turn, _frozen_until

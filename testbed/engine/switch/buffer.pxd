cimport cython
from libc.stdint cimport int64_t

from testbed.engine.clock cimport flag
from testbed.engine.packet cimport BufferOwner
from testbed.engine.port cimport Port

cdef int64_t NEVER

cdef class Buffer


@cython.final
cdef class Pool:
    cdef readonly int64_t free


@cython.final
cdef class Slice:
    cdef Buffer buffer
    cdef readonly int number
    cdef readonly Pool shared, headroom, lossy_share
    cdef readonly dict ingress_pools, egress_pools


@cython.final
cdef class Buffer:
    cdef readonly int64_t cell, kept_for_lossy, bytes, peak
    cdef readonly list slices
    cdef readonly object memory

    cdef int64_t in_cells(self, int64_t size) noexcept  # inline


cdef class Account(BufferOwner):
    cdef readonly int64_t used
    cdef int64_t _reserved, _limit, _kept
    cdef double _alpha

    cdef Pool _pool, _memory

    @cython.locals(allowed=int64_t)
    cdef int64_t room(self) noexcept  # inline
    cpdef str obstacle(self, int64_t size)
    cdef void change(self, int64_t size) noexcept  # inline


cdef class StaticAccount(Account):
    cdef int64_t room(self) noexcept


cdef class Group(Account):
    cdef readonly int64_t bytes, peak
    cdef readonly Slice slice
    cdef flag is_default, _pausing

    cdef int64_t free(self) noexcept  # inline
    cdef str admit(self, int64_t size)  # inline
    cdef str why_refused(self, int64_t size)
    cdef int release(self, int64_t size) except -1  # inline
    cdef void _count(self, int64_t size) noexcept  # inline


cdef class LosslessGroup(Group):
    cdef int64_t _in_headroom, _room_to_resume

    cdef readonly int64_t headroom_peak, threshold_at_peak
    cdef Pool _headroom
    cdef Port _port
    cdef object _plan
    cdef char[8] _padding

    cpdef int64_t threshold(self) noexcept
    cdef str admit(self, int64_t size)  # inline
    cdef str why_refused(self, int64_t size)
    cdef int release(self, int64_t size) except -1  # inline
    cdef void _use_headroom(self, int64_t size) noexcept  # inline

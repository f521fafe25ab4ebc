from libc.stdint cimport int64_t

from testbed.engine.switch.buffer cimport Account, Buffer


cdef class Group(Account):
    cdef readonly int64_t bytes, peak
    cdef Buffer _buffer

    cpdef str admit(self, int64_t size)
    cpdef str why_refused(self, int64_t size)
    cpdef void release(self, int64_t size)
    cdef void _count(self, int64_t size) noexcept


cdef class LosslessGroup(Group):
    cdef readonly int64_t headroom_peak, threshold_at_peak
    cdef object _port, _priorities, _quanta
    cdef int64_t _headroom, _room_to_resume, _in_headroom
    cdef bint _pausing

    cpdef int64_t threshold(self)
    cdef void _use_headroom(self, int64_t size) noexcept

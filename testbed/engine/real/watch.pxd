cimport cython
from libc.stdint cimport int64_t

cdef int64_t NEVER, _WATCHED_BYTES, _IP_HEADER, _ACK_FLAG, _SEQUENCE_NUMBERS
cdef int64_t _IP_LENGTH, _SEQUENCE, _ACKNOWLEDGED, _TCP_LENGTH, _TCP_FLAGS


@cython.final
cdef class Timebase:
    cdef public int64_t epoch_ns
    cdef int64_t _time_scale

    cpdef int64_t wall_ns(self, int64_t scenario_ps)
    cpdef int64_t scenario_ps(self, int64_t wall_ns)


cdef class Watch:
    cdef object _tracker
    cdef Timebase _timebase

    cpdef void sent(self, bytes frame, int64_t now)
    cpdef void delivered(self, bytes frame, int64_t now)


cdef class TcpWatch(Watch):
    cdef int64_t _new_from, _last_ack
    cdef bytes _unshown

    @cython.locals(headers=int64_t, sequence=int64_t, end=int64_t)
    cpdef void sent(self, bytes frame, int64_t now)
    @cython.locals(acknowledged=int64_t)
    cpdef void delivered(self, bytes frame, int64_t now)


@cython.locals(word=int64_t, index=int64_t)
cdef int64_t _word(bytes frame, int64_t at)
cdef bytes _padded(bytes frame)

cimport cython
from libc.stdint cimport int64_t, uint64_t

from testbed.verbs.rings cimport Ring

cdef int64_t COMPARE_AND_SWAP, INLINE, MOST_INLINE, MOST_SGES


cdef class Work:
    cdef public int64_t first, end, mtu, ready_at, length, opcode, flags, index
    cdef public uint64_t remote_address
    cdef public object status, inline, sges, spans, wr_id, immediate, rkey, operand, swap
    cdef public object remote_qp, qkey, address_handle, source_qp, source_address

    @cython.locals(sges=int64_t)
    cpdef void read_from(self, Ring ring, int64_t index, bint is_datagram)


@cython.final
cdef class Piece:
    cdef readonly Work work
    cdef readonly int64_t offset
    cdef readonly bytearray data

cimport cython
from libc.stdint cimport int64_t

cdef int64_t CONGESTION_EXPERIENCED, ECT, ROCE_HEADERS
cdef int ROCE_PORT, _PLAIN_HEADER, _TCP, _UDP, _TOS, _TTL, _CHECKSUM
cdef object _number, _OF_OTHERS, _OF_ROCE

cpdef object signature_of(bytes frame)
cpdef int dscp_of(bytes frame)
cpdef int ecn_of(bytes frame)
cpdef bytes stamped(bytes frame, int dscp, bint roce)
cpdef bytearray forwarded(bytes frame, bytes macs, int ecn, int hops)
@cython.locals(change=int, checksum=int)
cdef void _rewrite(bytearray frame, int tos, int ttl)

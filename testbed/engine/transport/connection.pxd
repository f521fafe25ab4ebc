cimport cython
from libc.stdint cimport int64_t

from testbed.engine.packet cimport FlowKey, Packet, PacketPool

cdef int64_t PSN_MASK, NEVER


@cython.final
cdef class DeliveredBytes:
    cdef readonly int64_t bytes


@cython.final
cdef class ConnectionSettings:
    cdef readonly int64_t message, payload, per_message, gap_ps, timeout_ps, ack_every
    cdef readonly int64_t post_ps, message_ps, ack_ps
    cdef int _first, _middle, _last, _only
    cdef DeliveredBytes _group
    cdef int64_t _run_first, _run_end, _run_offset, _posted_bytes, _posted_size
    cdef list _runs
    cdef readonly int64_t stop_ps, repair_ps, nak_ps, reorder_window
    cdef readonly double cap_bps
    cdef readonly bint posted

    cdef int _post(self, int64_t first, int64_t size) except -1
    cdef int64_t _place_in_run(self, int64_t number) except -1  # inline


@cython.final
cdef class Connection:
    cdef readonly FlowKey data, answers
    cdef readonly ConnectionSettings settings
    cdef readonly int64_t size, packets
    cdef public int64_t bytes_delivered, retransmitted, finished_at, released, watched
    cdef int _first_psn
    cdef public bint completed, failed
    cdef readonly int64_t start_ps
    cdef public object on_arrived, on_end

    cpdef void post(self, int64_t size)
    cpdef void finish(self, int64_t now, bint completed)
    cpdef int64_t psn(self, int64_t number) except? -1  # inline
    cpdef int64_t number(self, int64_t psn, int64_t near) except? -1  # inline
    cpdef int64_t offset(self, int64_t number)
    cpdef Packet data_packet(self, PacketPool packets, int64_t number)  # inline
    cpdef bint ends_message(self, Packet packet) except? -1  # inline
    cpdef int deliver(self, Packet packet) except -1  # inline
    cpdef int reach(self, int64_t arrived) except -1  # inline

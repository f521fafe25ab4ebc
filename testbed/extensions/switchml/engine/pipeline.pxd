cimport cython
from libc.stdint cimport int64_t

from testbed.engine.clock cimport Clock, Event
from testbed.engine.packet cimport FlowKey, Packet, PacketPool, Receiver
from testbed.extensions.switchml.engine.port cimport PipePort
from testbed.extensions.switchml.engine.registers cimport Registers

cdef int64_t NEVER, SECOND, FRAME_OVERHEAD, ADDED, COMPLETING, REPEAT_OF_FINISHED
cdef int64_t REPEAT_OF_WAITING, SET_SHIFT, SIZE_MASK, SLOT_MASK, UDP_AT, ELEMENT, HEADERS
cdef int64_t METADATA, WRITTEN

cdef class Pipeline


@cython.final
cdef class Loop:
    cdef readonly int64_t passes, bytes, busy_ps, peak_queue_bytes, drops
    cdef int64_t _rate_bps, _queue_bytes, _delay_ps, _free_at
    cdef double _bytes_per_ps

    @cython.locals(queued=int64_t)
    cpdef int64_t take(self, int64_t size, int64_t now)
    cpdef void count_return(self, int64_t size)
    cdef int64_t _time_for(self, int64_t size)


@cython.final
cdef class PassStage:
    cdef readonly str name
    cdef readonly int64_t quarter, half, size, passes
    cdef readonly bint consumes
    cdef readonly Registers registers
    cdef readonly Loop loop
    cdef readonly PassStage onward


cdef class Member(Receiver):
    cdef readonly Pipeline pipeline
    cdef readonly PipePort port
    cdef readonly PassStage first
    cdef readonly FlowKey results
    cdef int64_t bit, priority
    cdef bytes head


cdef class Transit(Event):
    cdef Member member
    cdef PassStage stop
    cdef bytes frame, harvest
    cdef int64_t priority, index, verdict, exponent

    cdef int fire(self) except -1


@cython.final
cdef class Pipeline:
    cdef readonly object job
    cdef readonly list members
    cdef readonly int64_t inside, absorbed, sent, results, results_resent, duplicates, slots_peak
    cdef readonly int64_t first_ps, last_ps
    cdef readonly set slots_used
    cdef Clock _clock
    cdef PacketPool _packets
    cdef int64_t _payload, _slots, _first_slot, _type_and_size
    cdef set _open

    @cython.locals(size=int64_t, place=int64_t, transit=Transit)
    cpdef void admit(self, Member member, Packet packet, int64_t now)
    @cython.locals(stop=PassStage)
    cpdef void run(self, Transit transit, int64_t now)
    cdef bint _consume(self, Transit transit, PassStage stop)
    cdef void _absorb(self) noexcept
    @cython.locals(member=Member)
    cdef void _answer(self, Transit transit, int64_t now)
    cdef void _send(self, Member member, bytes datagram, int64_t now)

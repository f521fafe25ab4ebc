cimport cython
from libc.stdint cimport int64_t

from testbed.engine.clock cimport Event
from testbed.extensions.infiniband.engine.arbiter cimport Arbiter
from testbed.engine.packet cimport Packet
from testbed.engine.port cimport Lane, LinkControl, Port
from testbed.engine.timer cimport Timer

cdef int64_t BLOCK, COUNTER_MASK, MOST_CREDITS, UPDATE_SIZE, NEVER, SECOND, DATA_LANES

cdef class Credits


@cython.final
cdef class Channel:
    cdef readonly Lane lane
    cdef public int64_t fctbs, abr, fccl, free, wanted
    cdef bint has_news
    cdef readonly object stall_edges_ps

    cdef bint allows(self, int64_t blocks) noexcept


cdef class Update(Event):
    cdef Credits target
    cdef readonly int64_t lane, fctbs, fccl

    cdef int fire(self) except -1


cdef class Credits(LinkControl):
    cdef readonly Arbiter arbiter
    cdef readonly list channels
    cdef public object loses, tap
    cdef Port _port
    cdef Timer _beat
    cdef list _with_news
    cdef object _due
    cdef int64_t _interval_ps, _phase_ps, _rx_packets, _updates_sent, _updates_lost
    cdef int64_t _wait_ps, _counted_until

    @cython.locals(channel=Channel, port=Port, blocks=int64_t)
    cpdef bint spend(self, Lane lane, Packet packet, int64_t now)
    @cython.locals(channel=Channel, blocks=int64_t)
    cpdef Lane take_in(self, Packet packet)
    cpdef void release(self, Lane lane, Packet packet)
    cpdef void beat(self)
    @cython.locals(channel=Channel, port=Port, peer=Credits)
    cpdef void send_next(self)
    cpdef void hear(self, Update update)
    cdef Channel _channel(self, int64_t lane)
    cdef int _resume(self, Channel channel) except -1
    cdef int _note(self, Channel channel) except -1
    cdef int _await_beat(self) except -1
    cdef int _count_waiting(self, int64_t now) except -1


cdef class _UpdateTimer(Timer):
    cdef Credits _credits

    cdef int on_expiry(self) except -1

cimport cython
from libc.stdint cimport int64_t

from testbed.engine.endpoint cimport Endpoint
from testbed.engine.port cimport Port
from testbed.engine.timer cimport Timer
from testbed.engine.transport.connection cimport Connection

cdef int64_t NEVER, _BUFFER

cdef class QueuePair


cdef class Pipe(Timer):
    cdef Pipe _feed
    cdef list _more_feeds
    cdef readonly int64_t sent, sent_bytes
    cdef int64_t _arrived, _delivered, _supplied, _slices, _lead, _latency_ps, _size, _larger
    cdef int64_t _window, _retry_at
    cdef bint _is_open, _has_several_needs
    cdef int64_t[16] _due_at
    cdef readonly object leg
    cdef object _on_done
    cdef list _needs

    cpdef void follow(self, Pipe earlier)
    @cython.locals(pipe=Pipe)
    cdef int _supply(self, int64_t slices) except -1
    @cython.locals(pipe=Pipe)
    cdef int on_expiry(self) except -1
    @cython.locals(limit=int64_t, size=int64_t)
    cdef int _advance(self) except -1
    cdef bint _send(self, int64_t size)
    cdef void _arrive(self, int64_t at) noexcept
    @cython.locals(due=int64_t)
    cdef int _arm(self) except -1


@cython.final
cdef class ScaleUpPort:
    cdef int64_t free_at


cdef class ScaleUpPipe(Pipe):
    cdef ScaleUpPort _out, _into
    cdef double _ps_per_byte
    cdef int64_t _busy_until

    @cython.locals(time_ps=int64_t)
    cdef bint _send(self, int64_t size)


cdef class NetworkPipe(Pipe):
    cdef list _queue_pairs
    cdef readonly int64_t busy_ps, bursts
    cdef int64_t _busy_since

    @cython.locals(queue_pair=QueuePair)
    cdef bint _send(self, int64_t size)
    cdef int _landed(self) except -1


@cython.final
cdef class Message:
    cdef int64_t end
    cdef NetworkPipe pipe
    cdef Message behind


@cython.final
cdef class QueuePair:
    cdef Connection _connection
    cdef Endpoint _sender
    cdef Port _port
    cdef Message _oldest, _free
    cdef readonly int64_t waiting_since

    @cython.locals(connection=Connection, port=Port, message=Message)
    cdef int post(self, NetworkPipe pipe, int64_t size) except -1
    @cython.locals(pipe=NetworkPipe, is_idle=bint)
    cpdef void _reached(self, int64_t packets)

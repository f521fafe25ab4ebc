cimport cython
from libc.stdint cimport int64_t

from testbed.engine.clock cimport Event
from testbed.engine.packet cimport Packet
from testbed.engine.port cimport Port
from testbed.engine.switch.forwarding cimport SwitchPort
from testbed.engine.switch.paths cimport Attachment, ForwardingTable

cdef int64_t SECOND, _FCS

cdef class CellSwitch


cdef class Transit(Event):
    cdef readonly Packet packet
    cdef int64_t host, cells, complete_at
    cdef int priority
    cdef readonly bint is_lost


@cython.final
cdef class LinkGroup:
    cdef readonly object capacity_bps, crossing_ps, links
    cdef list _round
    cdef Py_ssize_t _turn
    cdef int64_t _link_queue

    @cython.locals(port=SwitchPort)
    cdef int64_t has_room_at(self)
    cdef SwitchPort next_port(self)


cdef class _Cell(Event):
    cdef Transit transit
    cdef CellSwitch origin, switch
    cdef int64_t size

    cdef int fire(self) except -1


cdef class CellSwitch(ForwardingTable):
    cdef readonly object settings
    cdef readonly dict queues, feeders
    cdef int64_t backlogged, peak_backlogged, peak_bytes, cell_bytes, frame_bytes
    cdef int64_t _cell, _step, _header
    cdef list _link_groups, _spare_cells

    @cython.locals(place=Attachment)
    cdef Port port_of(self, int64_t host)
    @cython.locals(place=Attachment)
    cdef LinkGroup link_group(self, int64_t host)
    @cython.locals(cell=_Cell, left=int64_t, padded=int64_t)
    cdef int spray(self, Transit transit, int64_t now) except -1
    @cython.locals(far=SwitchPort, port=SwitchPort)
    cdef int _pass_on(self, _Cell cell, int64_t now) except -1
    @cython.locals(far=SwitchPort, switch=CellSwitch, crossing_ps=object)
    cdef LinkGroup _make_link_group(self, int64_t host)


@cython.locals(queued=int64_t)
cdef int64_t _send(SwitchPort port, int priority, int64_t size, int64_t now)

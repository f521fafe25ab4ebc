# cython: wraparound=False
"""Prefetches into the CPU's cache the objects that the coming events need. It changes nothing.

A large fabric does not fit the cache, and each object of an event is found through the one before.
So an event is looked at in several steps as it comes nearer, each one reference deeper.

The pointers are borrowed, since counting a reference would wait for the very memory in question.
No cast is checked, so a field is read only where `is_a` or a .pxd file vouches for the class.
"""

from cpython.list cimport PyList_GET_SIZE
from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport int64_t

from testbed.engine.clock cimport Clock, Entry
from testbed.engine.endpoint cimport SendQueue
from testbed.engine.host_port cimport HostLane, HostPort
from testbed.engine.jobs.slices cimport NetworkPipe, Pipe, ScaleUpPipe
from testbed.engine.packet cimport Packet
from testbed.engine.port cimport Lane, Port
from testbed.engine.switch.forwarding cimport Hop, SwitchPort
from testbed.engine.switch.paths cimport Fork, ForwardingTable
from testbed.engine.switch.queue cimport Queue

cdef extern from *:
    """
    static inline void fetch(const void *object, int lines) {
        for (int line = 0; line < lines; line++) __builtin_prefetch((const char *)object + 64 * line);
        __asm__ volatile("");  /* or gcc drops every function that only prefetches */
    }
    /* With each depth compiled apart, the processor can predict its branches. */
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #define IS_A(object, type) (Py_TYPE((PyObject *)(object)) == (PyTypeObject *)(type))
    #define ITEM_AT(list, index) (((PyListObject *)(list))->ob_item + (index))
    """
    void fetch(const void *object, int lines) noexcept
    bint is_a "IS_A"(const void *object, const void *type) noexcept
    void **item_at "ITEM_AT"(const void *list, Py_ssize_t index) noexcept


def enable_prefetch(Clock clock, fewest_events):
    clock.prefetch, clock.fewest_to_prefetch = _prefetch_events, fewest_events


cdef void _prefetch_events(const Entry *coming) noexcept:
    fetch(coming[13].event, 2)
    _step(coming[11].event, 1)
    _step(coming[9].event, 2)
    _step(coming[7].event, 3)
    _step(coming[5].event, 4)
    _step(coming[3].event, 5)
    _step(coming[2].event, 6)
    _step(coming[1].event, 7)


cdef inline void _step(void *event, int depth) noexcept:
    if is_a(event, <void *>Packet):
        if depth == 1:
            fetch(<void *>(<Packet>event).receiver, 2)
            fetch(<void *>(<Packet>event).hop_stats, 1)
            fetch(<void *>(<Packet>event).flow_key, 1)
        elif is_a(<void *>(<Packet>event).receiver, <void *>HostPort):
            _delivery(event, depth - 1)
        else:
            _forwarding(event, depth - 1)
    elif is_a(event, <void *>SwitchPort):
        _turn(event, depth, False)
    elif is_a(event, <void *>HostPort):
        _turn(event, depth, True)
    elif is_a(event, <void *>ScaleUpPipe) or is_a(event, <void *>NetworkPipe):
        _slice(event, depth)


cdef inline void _slice(void *pipe, int depth) noexcept:
    cdef void *feed = <void *>(<Pipe>pipe)._feed
    if depth == 1:
        fetch(<char *>pipe + 128, 5)
        fetch(feed, 7)
    elif depth == 3 and is_a(feed, <void *>ScaleUpPipe):
        fetch(<void *>(<ScaleUpPipe>feed)._out, 1)
        fetch(<void *>(<ScaleUpPipe>feed)._into, 1)


cdef inline void _forwarding(void *packet, int depth) noexcept:
    cdef void *hop = <void *>(<Packet>packet).hop_stats.ahead
    if depth == 1:
        fetch(hop, 2)
    elif is_a(hop, <void *>Hop):
        _hop(hop, (<Packet>packet).at, depth - 1)
    elif is_a(hop, <void *>Fork) and is_a(<void *>(<Packet>packet).receiver, <void *>SwitchPort):
        _fork(hop, packet, <void *>(<SwitchPort>(<Packet>packet).receiver)._paths, depth - 1)


cdef inline void _hop(void *hop, int64_t at, int depth) noexcept:
    if depth == 1:
        fetch(<void *>(<Hop>hop).entry, 1)
        fetch(&(<Hop>hop).entry.peak, 1)
        fetch(<void *>(<Hop>hop).queue, 2)
    elif depth == 2:
        fetch(<void *>(<Hop>hop).queue.port, 3)
    elif depth == 3:
        fetch(<void *>(<Hop>hop).queue.port.peer, 1)
        if (<Hop>hop).queue.port._free_at > at:
            fetch(<void *>(<Hop>hop).entry.group, 2)
            fetch(&(<Hop>hop).queue.peak, 1)
            fetch(&(<Hop>hop).queue.port.depth, 1)
            fetch(<void *>(<Hop>hop).queue._last, 2)


cdef inline void _fork(void *fork, void *packet, void *paths, int depth) noexcept:
    cdef Py_ssize_t index
    cdef void **hop
    if depth == 1:
        fetch(<void *>(<Fork>fork).hops, 1)
        return
    index = PyList_GET_SIZE((<Fork>fork).hops)
    if not index or not is_a(paths, <void *>ForwardingTable):  # Only ECMP is foreseeable.
        return
    index = (<ForwardingTable>paths).hashed(<Packet>packet, (<Packet>packet).entropy, index)
    hop = item_at(<void *>(<Fork>fork).hops, index)
    if depth == 2:
        fetch(hop, 1)
        fetch(item_at(<void *>(<Fork>fork).ports, index)[0], 3)
    elif depth == 3:
        fetch(hop[0], 2)
    elif is_a(hop[0], <void *>Hop):  # Its port has come already.
        _hop(hop[0], (<Packet>packet).at, 1 if depth == 4 else 3)


cdef inline void _delivery(void *packet, int depth) noexcept:
    cdef void *port = <void *>(<Packet>packet).receiver
    if depth == 1:
        fetch(&(<Packet>packet).opcode, 2)
        fetch(&(<Packet>packet).flow_key.sent, 1)
        fetch(<void *>(<Packet>packet).flow_key.receiver, 3)
        fetch(&(<HostPort>port).delivered, 1)
    elif depth == 2:
        _fetch_parts(<void *>(<Packet>packet).flow_key.receiver)
    _turn(port, depth, True, False)


cdef inline void _turn(void *port, int depth, bint of_host, bint sends=True) noexcept:
    cdef void *lane = <void *>(<Port>port)._first
    if depth == 1:
        fetch(&(<Port>port).rate_bps, 1)
        fetch(&(<Port>port).depth, 1)
    elif depth == 2:
        fetch(<void *>(<Port>port).peer, 1)
    while lane != <void *>None and depth:
        if depth == 1:
            fetch(lane, 2 if of_host else 3)
            return
        if of_host:
            _send_queue(<void *>(<HostLane>lane)._queue, depth - 1, sends)
        elif (<Queue>lane)._head is not None:
            if depth == 2:
                fetch(<void *>(<Queue>lane)._marker, 1)
            _departure(<void *>(<Queue>lane)._head, depth - 1)
        lane, depth = <void *>(<Lane>lane)._next, depth - 1


cdef inline void _departure(void *packet, int depth) noexcept:
    if depth == 1:
        fetch(packet, 2)
    elif depth == 2:
        fetch(<void *>(<Packet>packet).hop_stats, 1)
        fetch(<void *>(<Packet>packet).holder, 2)
        fetch(<void *>(<Packet>packet).behind, 1)


cdef inline void _send_queue(void *queue, int depth, bint sends) noexcept:
    if depth == 1:
        fetch(queue, 2)
    elif sends and depth == 2:
        fetch(<void *>(<SendQueue>queue)._top, 4)
        fetch(<void *>(<SendQueue>queue)._first_reply, 3)
    elif sends and depth == 3 and (<SendQueue>queue)._top is not None:
        _fetch_parts(<void *>(<SendQueue>queue)._top)


cdef inline void _fetch_parts(void *whole) noexcept:
    """All that it refers to, whatever its class."""
    cdef PyTypeObject *kind = <PyTypeObject *>(<PyObject *>whole).ob_type
    if kind.tp_traverse:
        kind.tp_traverse(<PyObject *>whole, _fetch_part, NULL)


cdef int _fetch_part(PyObject *part, void *argument) except -1:
    fetch(part, 3)
    return 0

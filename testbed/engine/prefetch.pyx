# cython: wraparound=False
"""Prefetches into the CPU's cache the objects that the coming events need. It changes nothing.

A large fabric does not fit the cache, and each object of an event is found through the one before.
So a batch of events is looked at in rounds, each one reference deeper, and all of a round's loads
wait for memory together. A round sorts what it fetches by kind, for the next round to look at.
It does so without branches, since a processor cannot predict what kind comes next.

The pointers are borrowed, since counting a reference would wait for the very memory in question.
No cast is checked, so a field is read only where `is_a` or a .pxd file vouches for the class.
"""

from cpython.list cimport PyList_GET_SIZE
from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport int64_t
from libc.string cimport memset

from testbed.engine.clock cimport BATCH, Clock, Entry
from testbed.engine.endpoint cimport SendQueue
from testbed.engine.host_port cimport HostLane, HostPort
from testbed.engine.jobs.slices cimport NetworkPipe, Pipe, ScaleUpPipe
from testbed.engine.packet cimport FlowKey, Packet, Waypoint
from testbed.engine.port cimport Lane, Port
from testbed.engine.switch.forwarding cimport Hop, SwitchPort
from testbed.engine.switch.paths cimport Fork, ForwardingTable
from testbed.engine.switch.queue cimport Marker, Queue
from testbed.engine.transport.go_back_n cimport Requester, Responder

cdef extern from *:
    """
    static inline void fetch(const void *object, int lines) {
        for (int line = 0; line < lines; line++) __builtin_prefetch((const char *)object + 64 * line);
        __asm__ volatile("");  /* or gcc drops every function that only prefetches */
    }
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #define IS_A(object, type) (Py_TYPE((PyObject *)(object)) == (PyTypeObject *)(type))
    #define ITEM_AT(list, index) (((PyListObject *)(list))->ob_item + (index))
    """
    void fetch(const void *object, int lines) noexcept
    bint is_a "IS_A"(const void *object, const void *type) noexcept
    void **item_at "ITEM_AT"(const void *list, Py_ssize_t index) noexcept

cdef enum:
    ROUNDS = 8  # enough to follow a packet through a fork, to the far end of its next link
    LARGE = 8  # times the fewest events for which anything is prefetched
    SHORT = 256  # bytes

cdef enum Kind:
    PACKETS, ARRIVALS, PATHS, FORKS, FORK_LISTS, FORK_HOPS, HOPS, EGRESSES, LINKS
    SWITCH_PORTS, QUEUES, MARKERS, DEPARTURES
    DELIVERIES, HOST_PORTS, HOST_LANES, SEND_QUEUES, RECEIVERS, ENDPOINTS, REQUESTERS, RESPONDERS
    PIPES, FEEDS
    KINDS

# What has been fetched, and is yet to be looked at. An event has the most in DEPARTURES: one for
# each of its port's lanes that the rounds have reached.
cdef size_t[KINDS] _counts
cdef void *_fetched[KINDS][(ROUNDS + 1) * BATCH]
cdef int64_t _fewest_in_large_fabric


def enable_prefetch(Clock clock, fewest_events):
    global _fewest_in_large_fabric
    _fewest_in_large_fabric = LARGE * fewest_events
    clock.prefetch, clock.fewest_to_prefetch = _prefetch_events, fewest_events


cdef void _prefetch_events(const Entry *coming, int count, int64_t pending) noexcept:
    cdef void *event
    memset(_counts, 0, sizeof(_counts))
    for place in range(count):
        fetch(coming[place].event, 2)
    for place in range(count):
        event = coming[place].event
        _keep(PACKETS, event, is_a(event, <void *>Packet))
        _keep(SWITCH_PORTS, event, is_a(event, <void *>SwitchPort))
        _keep(HOST_PORTS, event, is_a(event, <void *>HostPort))
        _keep(PIPES, event, is_a(event, <void *>ScaleUpPipe) | is_a(event, <void *>NetworkPipe))
    for _ in range(ROUNDS):
        if pending >= _fewest_in_large_fabric:
            _round_of_large_fabric()
        _round()


cdef inline void _round() noexcept:
    """Takes the deepest kinds first, so that what it fetches is looked at in the next round.

    Paths fetch nothing, so their hops and forks are looked at in the same round.
    """
    _each(EGRESSES, _egress)
    _each(PATHS, _path)
    _each(HOPS, _hop)
    _each(FORK_HOPS, _fork_hop)
    _each(FORK_LISTS, _fork_list)
    _each(FORKS, _fork)
    _each(ARRIVALS, _arrival)
    _each(PACKETS, _packet)
    _each(DEPARTURES, _departure)
    _each(MARKERS, _marker)
    _each(QUEUES, _queue)
    _each(SWITCH_PORTS, _switch_port)
    _each(FEEDS, _feed)
    _each(PIPES, _pipe)


cdef inline void _round_of_large_fabric() noexcept:
    """Takes the kinds that are the last to outgrow the cache."""
    _each(LINKS, _link)
    _each(REQUESTERS, _requester)
    _each(RESPONDERS, _responder)
    _each(ENDPOINTS, _endpoint)
    _each(RECEIVERS, _receiver)
    _each(SEND_QUEUES, _send_queue)
    _each(HOST_LANES, _host_lane)
    _each(HOST_PORTS, _host_port)
    _each(DELIVERIES, _delivery)


cdef inline void _keep(Kind kind, void *one, bint condition) noexcept:
    _fetched[<int>kind][_counts[<int>kind]] = one
    _counts[<int>kind] += condition


cdef inline void _each(Kind kind, void (*look_at)(void *) noexcept) noexcept:
    cdef size_t count = _counts[<int>kind], place
    _counts[<int>kind] = 0
    for place in range(count):
        look_at(_fetched[<int>kind][place])


cdef inline void *_ahead(void *packet) noexcept:
    """Returns `packet.waypoint().ahead`. A packet with no `hops` is still at its flow key."""
    cdef void *hop = <void *>(<Packet>packet).hop_stats
    cdef void *key = <void *>(<Packet>packet).flow_key
    return <void *>(<Waypoint>(hop if (<Packet>packet).hops else key)).ahead


cdef inline void _packet(void *packet) noexcept:
    fetch(<void *>(<Packet>packet).receiver, 2)
    fetch(<void *>(<Packet>packet).hop_stats, 1)
    fetch(<void *>(<Packet>packet).flow_key, 1)
    fetch(&(<Packet>packet).flow_key.is_over, 1)  # A flow key may start in the middle of a line.
    fetch(&(<Packet>packet).message_length, 1)
    _keep(ARRIVALS, packet, True)


cdef inline void _arrival(void *packet) noexcept:
    cdef void *port = <void *>(<Packet>packet).receiver
    fetch(_ahead(packet), 2)
    _keep(PATHS, packet, is_a(port, <void *>SwitchPort))
    _keep(DELIVERIES, packet, is_a(port, <void *>HostPort))


cdef inline void _path(void *packet) noexcept:
    cdef void *ahead = _ahead(packet)
    _keep(HOPS, ahead, is_a(ahead, <void *>Hop))
    _keep(FORKS, packet, is_a(ahead, <void *>Fork))
    # Only a new path needs the target. The packet, which is in the cache, spares a branch.
    fetch(<void *>&(<Packet>packet).flow_key.target if ahead == <void *>None else packet, 1)


cdef inline void _fork(void *packet) noexcept:
    fetch(<void *>(<Fork>_ahead(packet)).hops, 1)
    fetch(&(<SwitchPort>(<Packet>packet).receiver).trim_above, 1)
    _keep(FORK_LISTS, packet, True)


cdef inline void _fork_list(void *packet) noexcept:
    cdef void *hops = <void *>(<Fork>_ahead(packet)).hops
    cdef void *paths = <void *>(<SwitchPort>(<Packet>packet).receiver)._paths
    cdef Py_ssize_t index = PyList_GET_SIZE(<object>hops)
    if index and is_a(paths, <void *>ForwardingTable):  # Only ECMP is foreseeable.
        index = (<ForwardingTable>paths).hashed(<Packet>packet, (<Packet>packet).entropy, index)
        fetch(item_at(hops, index), 1)
        _keep(FORK_HOPS, item_at(hops, index), True)


cdef inline void _fork_hop(void *item) noexcept:
    cdef void *hop = (<void **>item)[0]
    fetch(hop, 2)
    _keep(HOPS, hop, hop != <void *>None)


cdef inline void _hop(void *hop) noexcept:
    fetch(<void *>(<Hop>hop).entry, 1)
    fetch(&(<Hop>hop).entry.peak, 1)
    fetch(<void *>(<Hop>hop).queue, 3)
    _keep(EGRESSES, hop, True)


cdef inline void _egress(void *hop) noexcept:
    fetch(<void *>(<Hop>hop).queue.port, 3)
    fetch(&(<Hop>hop).queue.port.depth, 1)
    fetch(<void *>(<Hop>hop).entry.group, 2)
    fetch(<void *>(<Hop>hop).queue._last, 2)
    _keep(LINKS, <void *>(<Hop>hop).queue.port, True)


cdef inline void _link(void *port) noexcept:
    fetch(<void *>(<Port>port).peer, 1)


cdef inline void _delivery(void *packet) noexcept:
    cdef void *port = <void *>(<Packet>packet).receiver
    fetch(&(<Packet>packet).flow_key.sent, 2)
    _keep(RECEIVERS, <void *>(<Packet>packet).flow_key, True)
    _host_port(port)


cdef inline void _receiver(void *key) noexcept:
    fetch(<void *>(<FlowKey>key).receiver, 3)
    _keep(ENDPOINTS, <void *>(<FlowKey>key).receiver, True)


cdef inline void _switch_port(void *port) noexcept:
    _port(port, 1, QUEUES, 3)


cdef inline void _host_port(void *port) noexcept:
    _port(port, 2, HOST_LANES, 2)


cdef inline void _port(void *port, int last_lines, Kind lanes, int lines_a_lane) noexcept:
    fetch(&(<Port>port).rate_bps, 1)
    fetch(&(<Port>port).depth, last_lines)
    fetch(<void *>(<Port>port)._first, lines_a_lane)
    _keep(LINKS, port, True)
    _keep(lanes, <void *>(<Port>port)._first, (<Port>port)._first is not None)


cdef inline void _queue(void *queue) noexcept:
    fetch(<void *>(<Queue>queue)._head, 2)
    fetch(<void *>(<Queue>queue)._marker, 1)
    fetch(<void *>(<Lane>queue)._next, 3)
    _keep(DEPARTURES, <void *>(<Queue>queue)._head, (<Queue>queue)._head is not None)
    _keep(MARKERS, <void *>(<Queue>queue)._marker, (<Queue>queue)._marker is not None)
    _keep(QUEUES, <void *>(<Lane>queue)._next, (<Lane>queue)._next is not None)


cdef inline void _marker(void *marker) noexcept:
    fetch(<void *>(<Marker>marker)._draws, 4)


cdef inline void _departure(void *packet) noexcept:
    cdef void *behind = <void *>(<Packet>packet).behind
    fetch(<void *>(<Packet>packet).hop_stats, 1)
    fetch(<void *>(<Packet>packet).holder, 2)
    fetch(behind, 2)
    # After a short packet, the port's next turn comes too soon to be in any batch.
    _keep(DEPARTURES, behind, (behind != <void *>None) & ((<Packet>packet).size < SHORT))


cdef inline void _host_lane(void *lane) noexcept:
    fetch(<void *>(<HostLane>lane)._queue, 2)
    fetch(<void *>(<Lane>lane)._next, 2)
    _keep(SEND_QUEUES, <void *>(<HostLane>lane)._queue, True)
    _keep(HOST_LANES, <void *>(<Lane>lane)._next, (<Lane>lane)._next is not None)


cdef inline void _send_queue(void *queue) noexcept:
    fetch(<void *>(<SendQueue>queue)._top, 4)
    fetch(<void *>(<SendQueue>queue)._first_reply, 3)
    _keep(ENDPOINTS, <void *>(<SendQueue>queue)._top, (<SendQueue>queue)._top is not None)


cdef inline void _endpoint(void *endpoint) noexcept:
    """Fetches all that it refers to, whatever its class."""
    cdef PyTypeObject *kind = <PyTypeObject *>(<PyObject *>endpoint).ob_type
    if kind.tp_traverse:
        kind.tp_traverse(<PyObject *>endpoint, _fetch_part, NULL)
    _keep(REQUESTERS, endpoint, is_a(endpoint, <void *>Requester))
    _keep(RESPONDERS, endpoint, is_a(endpoint, <void *>Responder))


cdef int _fetch_part(PyObject *part, void *argument) except -1:
    fetch(part, 3)
    return 0


cdef inline void _requester(void *requester) noexcept:
    fetch(<void *>(<Requester>requester)._connection.data, 3)


cdef inline void _responder(void *responder) noexcept:
    fetch(<void *>(<Responder>responder)._connection.answers, 2)


cdef inline void _pipe(void *pipe) noexcept:
    fetch(<char *>pipe + 128, 5)
    fetch(<void *>(<Pipe>pipe)._feed, 7)
    _keep(FEEDS, <void *>(<Pipe>pipe)._feed, True)


cdef inline void _feed(void *feed) noexcept:
    if is_a(feed, <void *>ScaleUpPipe):
        fetch(<void *>(<ScaleUpPipe>feed)._out, 1)
        fetch(<void *>(<ScaleUpPipe>feed)._into, 1)

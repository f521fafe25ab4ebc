# cython: wraparound=False, cdivision=True
"""clock.py in C. A large fabric waits for memory, so an event is touched only when it fires.

An event waits in one of three places, by its time:

    before `_horizon`   the line, a sorted array, in which a prefetcher can see what is coming
    before `_reach`     a slot of the wheel, unsorted
    later               a heap

The wheel always spans the same time, and has more slots when it holds more events.
"""

from heapq import heappop, heappush

from cpython.object cimport PyTypeObject, traverseproc, visitproc
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc, PyMem_Realloc
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from libc.string cimport memcpy, memmove

from testbed.core import units

cdef extern from *:
    void __builtin_prefetch(const void *) noexcept

cdef int64_t NEVER = units.NEVER

cdef enum:
    FEWEST_SLOT_BITS = 5
    EVENTS_A_SLOT = 16  # up to twice and down to an eighth as many; most slots are empty
    SLOTS_AHEAD = 8  # how far the line may run ahead of the time, for the prefetcher's sake
    MOST_TO_INSERT = 48


cdef class Event:
    cdef void fire(self):
        raise NotImplementedError


cdef class Carrier(Event):
    pass


cdef class Clock:
    def __init__(self, usual_delay_ps):
        self._span_bits = max((2 * usual_delay_ps).bit_length(), 20)
        self._far, self._far_at, self.fewest_to_prefetch = [], NEVER, NEVER
        self._reach = <int64_t>1 << self._span_bits
        self._resize(0)

    def __dealloc__(self):
        cdef Chunk *chunk
        _visit_waiting(self, _release, NULL)
        for number in range(self._mask + 1 if self._slots else 0):
            self._empty(&self._slots[number], NULL)
        while self._spare:
            chunk, self._spare = self._spare, self._spare.following
            PyMem_Free(chunk)
        PyMem_Free(self._slots)
        PyMem_Free(self._line)

    cpdef int schedule(self, Event event, int64_t at) except -1:
        event.at = at
        if at >= self._reach:
            return self._put_far(event)
        Py_XINCREF(<PyObject *>event)
        if at < self._horizon:
            return self._put_in_line(Entry(at, <PyObject *>event))
        return self._put_in_wheel(Entry(at, <PyObject *>event))

    def call_at(self, int64_t at, action):
        self.schedule(_Call(action), max(at, self.now))

    cpdef void halt(self) noexcept:
        self._halted = True

    cpdef void run_until(self, int64_t end, int64_t most_events=NEVER):
        cdef Entry entry
        cdef Event event
        self._halted = False
        while most_events and not self._halted:
            most_events -= 1
            if self._end - self._next <= LOOKAHEAD:
                self._advance(end)
            if self._next == self._end or self._line[self._next].at > end:
                self.now = max(self.now, end)
                return
            entry = self._line[self._next]
            self._next += 1
            if self._count >= self.fewest_to_prefetch and self._end - self._next >= LOOKAHEAD:
                self.prefetch(&self._line[self._next])
            self.now, event = entry.at, <Event>entry.event
            Py_XDECREF(entry.event)
            event.fire()

    cpdef int64_t next_at(self) noexcept:
        cdef int64_t number = self._horizon >> self._shift, soonest = NEVER
        cdef Slot *slot = &self._slots[number & self._mask]
        if self._next < self._end:
            return self._line[self._next].at
        if not self._count:
            return self._far_at
        while not slot.count:
            number += 1
            slot = &self._slots[number & self._mask]
        cdef Chunk *chunk = slot.first
        while chunk:
            for place in range(_entries_in(chunk, slot)):
                soonest = min(soonest, chunk.entries[place].at)
            chunk = chunk.following
        return soonest

    def pending(self):
        events = [entry[2] for entry in self._far]
        _visit_waiting(self, _append, <void *>events)
        return events

    cdef inline int _put_in_wheel(self, Entry entry) except -1:
        cdef Slot *slot = &self._slots[(entry.at >> self._shift) & self._mask]
        cdef unsigned int place = slot.count % CHUNK_ENTRIES
        if not place:
            self._add_chunk(slot)
        slot.last.entries[place] = entry
        slot.count += 1
        self._count += 1
        return 0

    cdef int _add_chunk(self, Slot *slot) except -1:
        cdef Chunk *chunk = self._spare
        if chunk:
            self._spare = chunk.following
        else:
            chunk = <Chunk *>_checked(PyMem_Malloc(sizeof(Chunk)))
        chunk.following = NULL
        if slot.count:
            slot.last.following = chunk
        else:
            slot.first = chunk
        slot.last = chunk
        return 0

    cdef int _put_in_line(self, Entry entry) except -1:
        if self._end == self._room:
            self._make_room(1)
        _insert(&self._line[self._next], self._end - self._next, entry)
        self._end += 1
        return 0

    cdef int _put_far(self, Event event) except -1:
        self._far_order += 1
        heappush(self._far, (event.at, self._far_order, event))
        self._far_at = min(self._far_at, event.at)
        return 0

    cdef int _make_room(self, int64_t count) except -1:
        """For this many more at the end of the line."""
        cdef int64_t waiting = self._end - self._next, room = 2 * (waiting + count) + 256
        if self._end + count <= self._room:
            return 0
        if room > self._room:
            self._line = <Entry *>_checked(PyMem_Realloc(self._line, room * sizeof(Entry)))
            self._room = room
        memmove(self._line, &self._line[self._next], waiting * sizeof(Entry))
        self._next, self._end = 0, waiting
        return 0

    cdef int _advance(self, int64_t end) except -1:
        """Moves slots into the line: up to `end` for a first event, and a few more for sight."""
        cdef int64_t number, count, widest = self._span_bits - FEWEST_SLOT_BITS
        cdef Slot *slot
        cdef Event event
        while self._end - self._next <= LOOKAHEAD:
            if self._next < self._end:
                if self._count < self.fewest_to_prefetch:
                    return 0
                if (self._horizon - self.now) >> self._shift >= SLOTS_AHEAD:
                    return 0
            elif self._horizon > end or (not self._count and self._far_at > end):
                return 0
            elif not self._count:
                self._horizon = max(self._horizon, self._far_at >> widest << widest)
            count = EVENTS_A_SLOT * (self._mask + 1)
            if self._count > 2 * count or (8 * self._count < count and self._shift < widest):
                self._resize(self._count // EVENTS_A_SLOT)
            # The reach does not depend on the slots' width, so a resize leaves nothing out.
            self._reach = (self._horizon >> widest << widest) + (<int64_t>1 << self._span_bits)
            while self._far_at < self._reach and self._far:
                event = heappop(self._far)[2]
                self._far_at = self._far[0][0] if self._far else NEVER
                Py_XINCREF(<PyObject *>event)
                self._put_in_wheel(Entry(event.at, <PyObject *>event))
            number = self._horizon >> self._shift
            self._horizon = (number + 1) << self._shift
            slot = &self._slots[number & self._mask]
            _fetch_chunk(self._slots[(number + 4) & self._mask].first)
            if slot.count:
                self._make_room(2 * slot.count)
                count = self._empty(slot, &self._line[self._end])
                _sort(&self._line[self._end], count, &self._line[self._end + count])
                self._end += count
        return 0

    cdef int64_t _empty(self, Slot *slot, Entry *into) noexcept:
        """Gives the number of its entries."""
        cdef int64_t count = slot.count, size
        cdef Chunk *chunk = slot.first
        if not count:
            return 0
        while chunk and into:
            _fetch_chunk(chunk.following)
            size = _entries_in(chunk, slot)
            memcpy(into, chunk.entries, size * sizeof(Entry))
            into, chunk = into + size, chunk.following
        slot.last.following, self._spare = self._spare, slot.first
        slot.first, slot.count = NULL, 0
        self._count -= count
        return count

    cdef int _resize(self, int64_t at_least) except -1:
        cdef int64_t bits = FEWEST_SLOT_BITS, count = 0, number
        while <int64_t>1 << bits < at_least and bits < self._span_bits:
            bits += 1
        if self._slots and self._shift == self._span_bits - bits:
            return 0
        self._make_room(self._count)
        cdef Slot *slots = <Slot *>_checked(PyMem_Calloc(<size_t>1 << bits, sizeof(Slot)))
        for number in range(self._mask + 1 if self._slots else 0):
            count += self._empty(&self._slots[number], &self._line[self._end + count])
        PyMem_Free(self._slots)
        self._slots, self._mask, self._shift = slots, (<int64_t>1 << bits) - 1, self._span_bits - bits
        for number in range(count):
            self._put_in_wheel(self._line[self._end + number])
        return 0


cdef class _Call(Event):
    cdef object _action

    def __init__(self, action):
        self._action = action

    cdef void fire(self):
        self._action()


cdef void *_checked(void *memory) except NULL:
    if not memory:
        raise MemoryError
    return memory


cdef inline int _entries_in(const Chunk *chunk, const Slot *slot) noexcept:
    return CHUNK_ENTRIES if chunk.following else (slot.count - 1) % CHUNK_ENTRIES + 1


cdef inline void _fetch_chunk(const Chunk *chunk) noexcept:
    if chunk:
        for line in range(5):
            __builtin_prefetch(<const char *>chunk + 64 * line)


cdef inline void _insert(Entry *entries, int64_t count, Entry entry) noexcept:
    """Behind all that are as early."""
    while count and entries[count - 1].at > entry.at:
        entries[count] = entries[count - 1]
        count -= 1
    entries[count] = entry


cdef void _sort(Entry *entries, int64_t count, Entry *spare) noexcept:
    """A merge sort, since equals must keep their order."""
    cdef int64_t half = count >> 1, left = 0, right = half, place
    if count <= MOST_TO_INSERT:
        for place in range(1, count):
            _insert(entries, place, entries[place])
        return
    _sort(entries, half, spare)
    _sort(entries + half, count - half, spare)
    if entries[half - 1].at <= entries[half].at:
        return
    memcpy(spare, entries, half * sizeof(Entry))
    while left < half:
        place = left + right - half
        if right < count and entries[right].at < spare[left].at:
            entries[place], right = entries[right], right + 1
        else:
            entries[place], left = spare[left], left + 1


cdef int _visit_waiting(Clock clock, visitproc visit, void *argument) except -1:
    """Each event in the line and the wheel, until a visit gives other than 0."""
    cdef int64_t number, place
    cdef int outcome = 0
    cdef Chunk *chunk
    for place in range(clock._next, clock._end):
        outcome = outcome or visit(clock._line[place].event, argument)
    for number in range(clock._mask + 1 if clock._slots else 0):
        chunk = clock._slots[number].first
        while chunk:
            for place in range(_entries_in(chunk, &clock._slots[number])):
                outcome = outcome or visit(chunk.entries[place].event, argument)
            chunk = chunk.following
    return outcome


cdef int _release(PyObject *event, void *argument) except -1:
    Py_XDECREF(event)
    return 0


cdef int _append(PyObject *event, void *events) except -1:
    (<list>events).append(<object>event)
    return 0


cdef int _traverse(PyObject *clock, visitproc visit, void *argument) except -1:
    return _traverse_fields(clock, visit, argument) or _visit_waiting(<Clock>clock, visit, argument)


# Events refer back to the clock, so the collector must see them, or no fabric would be freed.
cdef traverseproc _traverse_fields = (<PyTypeObject *>Clock).tp_traverse
(<PyTypeObject *>Clock).tp_traverse = _traverse

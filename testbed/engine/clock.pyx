# cython: wraparound=False, cdivision=True
"""clock.py in C. A large fabric waits for memory, so an event is touched only when it fires.

An event waits in one of four places, by its time:

    before `_horizon`   the line, which is the present slot in order, and is prefetched in batches
                        or the late line, if it was scheduled after that slot was sorted
    before `_reach`     a slot of the wheel, unsorted
    later               a heap

The wheel always spans the same time, and has more slots when it holds more events.
"""

from heapq import heappop, heappush

from cpython.object cimport PyTypeObject, traverseproc, visitproc
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc, PyMem_Realloc
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from libc.string cimport memcpy, memmove, memset

from testbed.core import units

cdef extern from *:
    void __builtin_prefetch(const void *) noexcept
    int __builtin_clzll(unsigned long long) noexcept

cdef int64_t NEVER = units.NEVER

cdef enum:
    FEWEST_SLOT_BITS = 5
    EVENTS_A_SLOT = 32  # up to twice and down to an eighth as many; most slots are empty
    MOST_TO_INSERT = 12
    WIDEST_DIGIT = 9  # bits


cdef class Event:
    cdef int fire(self) except -1:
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
        PyMem_Free(self._line.entries)
        PyMem_Free(self._late.entries)

    def call_at(self, int64_t at, action):
        self.schedule(_Call(action), max(at, self.now))

    cpdef void halt(self) noexcept:
        self._halted = True

    cpdef void run_until(self, int64_t end, int64_t most_events=NEVER):
        cdef Line *line
        cdef Entry entry
        self._halted = False
        while most_events and not self._halted:
            most_events -= 1
            if self._line.next == self._batch_end:
                if not _sooner(&self._line, &self._late):
                    self._open_slot(end)
                self._start_batch()
            line = _sooner(&self._line, &self._late)
            if not line or line.entries[line.next].at > end:
                self.now = max(self.now, end)
                return
            entry = line.entries[line.next]
            line.next += 1
            self.now = entry.at
            try:
                (<Event>entry.event).fire()
            finally:
                Py_XDECREF(entry.event)

    cpdef int64_t next_at(self) noexcept:
        cdef int64_t number = self._horizon >> self._shift, soonest = NEVER
        cdef Slot *slot = &self._slots[number & self._mask]
        cdef Line *line = _sooner(&self._line, &self._late)
        if line:
            return line.entries[line.next].at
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

    cdef int _put_late(self, Event event) except -1:
        cdef Entry entry = Entry(event.at, <PyObject *>event)
        if self._late.end == self._late.room:
            _make_room(&self._late, 1)
        _insert(&self._late.entries[self._late.next], self._late.end - self._late.next, entry)
        Py_XINCREF(entry.event)
        self._late.end += 1
        return 0

    cdef int _put_far(self, Event event) except -1:
        self._far_order += 1
        heappush(self._far, (event.at, self._far_order, event))
        self._far_at = min(self._far_at, event.at)
        return 0

    cdef void _start_batch(self) noexcept:
        cdef int count = min(self._line.end - self._line.next, BATCH)
        self._batch_end = self._line.next + count
        if count and self._count >= self.fewest_to_prefetch:
            self.prefetch(&self._line.entries[self._line.next], count, self._count)

    cdef int _open_slot(self, int64_t end) except -1:
        """Sorts the next slot that has events into the empty line, unless it starts after `end`."""
        cdef int64_t at, number, count, widest = self._span_bits - FEWEST_SLOT_BITS
        cdef Slot *slot
        cdef Event event
        self._line.next = self._line.end = self._batch_end = self._late.next = self._late.end = 0
        while self._horizon <= end and (self._count or (self._far and self._far_at <= end)):
            if not self._count:
                self._horizon = max(self._horizon, self._far_at >> widest << widest)
            count = EVENTS_A_SLOT * (self._mask + 1)
            if self._count > 2 * count or (8 * self._count < count and self._shift < widest):
                self._resize(self._count // EVENTS_A_SLOT)
            # The reach does not depend on the slots' width, so a resize leaves nothing out.
            self._reach = (self._horizon >> widest << widest) + (<int64_t>1 << self._span_bits)
            while self._far_at < self._reach and self._far:
                at, _, event = heappop(self._far)
                self._far_at = self._far[0][0] if self._far else NEVER
                Py_XINCREF(<PyObject *>event)
                self._put_in_wheel(at, <PyObject *>event)
            number = self._horizon >> self._shift
            slot = &self._slots[number & self._mask]
            _make_room(&self._line, 2 * slot.count)
            self._horizon = (number + 1) << self._shift
            if slot.count:
                self._line.end = self._empty(slot, self._line.entries)
                slot = &self._slots[(number + 1) & self._mask]
                _fetch_chunk(slot.first)
                _fetch_chunk(slot.last)
                _sort(&self._line, self._shift)
                break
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
        """Gives the wheel so many slots. The events pass through the line, which must be empty."""
        cdef int64_t bits = FEWEST_SLOT_BITS, count = 0, number
        while <int64_t>1 << bits < at_least and bits < self._span_bits:
            bits += 1
        if self._slots and self._shift == self._span_bits - bits:
            return 0
        _make_room(&self._line, self._count)
        cdef Slot *slots = <Slot *>_checked(PyMem_Calloc(<size_t>1 << bits, sizeof(Slot)))
        for number in range(self._mask + 1 if self._slots else 0):
            count += self._empty(&self._slots[number], &self._line.entries[count])
        PyMem_Free(self._slots)
        self._slots, self._mask, self._shift = slots, (<int64_t>1 << bits) - 1, self._span_bits - bits
        for number in range(count):
            self._put_in_wheel(self._line.entries[number].at, self._line.entries[number].event)
        return 0


cdef class _Call(Event):
    cdef object _action

    def __init__(self, action):
        self._action = action

    cdef int fire(self) except -1:
        self._action()


cdef void *_checked(void *memory) except NULL:
    if not memory:
        raise MemoryError
    return memory


cdef inline int _entries_in(const Chunk *chunk, const Slot *slot) noexcept:
    return CHUNK_ENTRIES if chunk.following else (slot.count - 1) % CHUNK_ENTRIES + 1


cdef inline void _fetch_chunk(const Chunk *chunk) noexcept:
    if chunk:
        for line in range(sizeof(Chunk) // 64 + 1):
            __builtin_prefetch(<const char *>chunk + 64 * line)


cdef inline void _insert(Entry *entries, int64_t count, Entry entry) noexcept:
    """Behind all that are as early."""
    while count and entries[count - 1].at > entry.at:
        entries[count] = entries[count - 1]
        count -= 1
    entries[count] = entry


cdef inline Line *_sooner(Line *line, Line *late) noexcept:
    """Returns the one that holds the next event, or NULL if both are empty."""
    if late.next == late.end:
        return line if line.next < line.end else NULL
    if line.next < line.end and line.entries[line.next].at <= late.entries[late.next].at:
        return line
    return late


cdef inline int _make_room(Line *line, int64_t count) except -1:
    """Makes room for so many more at the end."""
    cdef int64_t waiting = line.end - line.next, room = 2 * (waiting + count) + 256
    if line.end + count <= line.room:
        return 0
    if room > line.room:
        line.entries = <Entry *>_checked(PyMem_Realloc(line.entries, room * sizeof(Entry)))
        line.room = room
    memmove(line.entries, &line.entries[line.next], waiting * sizeof(Entry))
    line.next, line.end = 0, waiting
    return 0


cdef void _sort(Line *line, int bits) noexcept:
    """Sorts by the time's lowest bits, and keeps equals in order. It needs room for as many again.

    It is a radix sort, since a processor mispredicts a comparison or more for each event.
    """
    cdef int64_t count = line.end, place
    cdef int width = min(64 - __builtin_clzll(count), WIDEST_DIGIT), done = 0
    if count <= MOST_TO_INSERT:
        for place in range(1, count):
            _insert(line.entries, place, line.entries[place])
        return
    cdef int digits = (bits + width - 1) // width
    while digits:
        width, place = (bits - done) // digits, count - line.next
        _sort_by_digit(&line.entries[line.next], &line.entries[place], count, done, width)
        line.next, line.end, done, digits = place, place + count, done + width, digits - 1


cdef inline void _sort_by_digit(
    const Entry *entries, Entry *into, int64_t count, int shift, int width
) noexcept:
    cdef unsigned int[1 << WIDEST_DIGIT] places
    cdef unsigned int total = 0, mask = (1 << width) - 1, digit
    cdef int64_t number
    memset(places, 0, sizeof(places[0]) << width)
    for number in range(count):
        places[(entries[number].at >> shift) & mask] += 1
    for digit in range(mask + 1):
        places[digit], total = total, total + places[digit]
    for number in range(count):
        digit = (entries[number].at >> shift) & mask
        into[places[digit]] = entries[number]
        places[digit] += 1


cdef int _visit_waiting(Clock clock, visitproc visit, void *argument) except -1:
    """Visits each event in the lines and the wheel, until a visit gives other than 0."""
    cdef int64_t number, place
    cdef int outcome = 0
    cdef Chunk *chunk
    for place in range(clock._line.next, clock._line.end):
        outcome = outcome or visit(clock._line.entries[place].event, argument)
    for place in range(clock._late.next, clock._late.end):
        outcome = outcome or visit(clock._late.entries[place].event, argument)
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

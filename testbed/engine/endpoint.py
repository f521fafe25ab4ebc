"""The seam between a transport and whatever port drives it. Times are in picoseconds."""

from testbed.core.units import NEVER
from testbed.engine.packet import Packet, Receiver


class Endpoint(Receiver):
    """A source of packets on one priority.

    A port that can send calls `next_packet` once `ready_at` has come. Timers need no clock: they
    show in `ready_at`, and run when the endpoint is next called.
    """

    def __init__(self, queue: "SendQueue") -> None:
        self.queue = queue
        self._due = NEVER
        self._turn = 0
        self._place = -1  # in the queue's heap
        self._ahead: Endpoint | None = None  # in the queue's line
        self._behind: Endpoint | None = None

    def ready_at(self) -> int:
        raise NotImplementedError

    def next_packet(self, now: int) -> Packet | None:
        """None if it turns out to have nothing, in which case `ready_at` has moved on."""
        raise NotImplementedError

    def wake(self) -> None:
        """Call it once set up, and when `ready_at` may have moved earlier."""
        self.queue._reconsider(self)

    def move_to(self, queue: "SendQueue") -> None:
        """Has another port send its packets from now on."""
        self.queue._remove(self)
        self.queue._find_top()
        self.queue, self._due = queue, NEVER
        self.wake()

    def _precedes(self, other: "Endpoint") -> bool:
        return self._due < other._due or (self._due == other._due and self._turn < other._turn)


class SendQueue:
    """What a NIC has to send on one priority: ACKs and CNPs first, then its endpoints in turn.

    Endpoints wait in a heap, by time. Those that are ready at once join a line instead, which costs
    the same however many there are.
    """

    def __init__(self) -> None:
        self._first_reply: Packet | None = None
        self._last_reply: Packet | None = None
        self._reply_at = self._top_at = NEVER
        self._heap: list[Endpoint] = []
        self._first: Endpoint | None = None  # in the line
        self._last: Endpoint | None = None
        self._top: Endpoint | None = None  # the next of all
        self._now = self._turns = self._size = 0

    def post(self, reply: Packet, at: int) -> None:
        """Sends a reply from `at` on, behind those that are due by then."""
        reply.at = at
        if self._last_reply is None:
            self._first_reply = self._last_reply = reply
        elif at >= self._last_reply.at:
            self._last_reply.behind = reply
            self._last_reply = reply
        elif at < self._reply_at:
            reply.behind = self._first_reply
            self._first_reply = reply
        else:
            ahead: Packet = self._first_reply  # type: ignore[assignment]
            while ahead.behind is not None and ahead.behind.at <= at:
                ahead = ahead.behind
            reply.behind = ahead.behind
            ahead.behind = reply
        self._reply_at = min(self._reply_at, at)

    def ready_at(self) -> int:
        return min(self._reply_at, self._top_at)

    def next_packet(self, now: int) -> Packet | None:
        self._now = now
        if self._reply_at <= now and self._first_reply is not None:
            reply = self._first_reply
            self._first_reply, reply.behind = reply.behind, None
            if self._first_reply is None:
                self._last_reply, self._reply_at = None, NEVER
            else:
                self._reply_at = self._first_reply.at
            return reply
        while self._top_at <= now and self._top is not None:
            first = self._top
            packet = first.next_packet(now)
            self._requeue(first, first.ready_at())
            if packet is not None:
                return packet
        return None

    def _reconsider(self, endpoint: Endpoint) -> None:
        ready_at = endpoint.ready_at()
        if max(ready_at, self._now) < endpoint._due or ready_at > max(endpoint._due, self._now):
            self._requeue(endpoint, ready_at)

    def _requeue(self, endpoint: Endpoint, ready_at: int) -> None:
        """Puts an endpoint behind all that are due by then."""
        self._turns += 1
        endpoint._due, endpoint._turn = max(ready_at, self._now), self._turns
        if self._top is endpoint and self._size == 1 and self._first is None and ready_at != NEVER:
            self._top_at = endpoint._due
            return
        self._remove(endpoint)
        if ready_at <= self._now and (self._size or self._first is not None):
            if self._last is None:
                self._first = endpoint
            else:
                self._last._behind = endpoint
            endpoint._ahead, self._last = self._last, endpoint
        elif ready_at != NEVER:
            self._heap.append(endpoint)
            self._size += 1
            self._sift(endpoint, self._size - 1)
        self._find_top()

    def _remove(self, endpoint: Endpoint) -> None:
        """Takes an endpoint out of the heap or the line, if it is in either."""
        if endpoint._place >= 0:
            last = self._heap.pop()
            self._size -= 1
            if last is not endpoint:
                self._sift(last, endpoint._place)
            endpoint._place = -1
        elif endpoint._ahead is not None or endpoint is self._first:
            if endpoint._ahead is None:
                self._first = endpoint._behind
            else:
                endpoint._ahead._behind = endpoint._behind
            if endpoint._behind is None:
                self._last = endpoint._ahead
            else:
                endpoint._behind._ahead = endpoint._ahead
            endpoint._ahead = endpoint._behind = None

    def _find_top(self) -> None:
        top = self._heap[0] if self._size else None
        if top is None or (self._first is not None and self._first._precedes(top)):
            top = self._first
        self._top, self._top_at = top, NEVER if top is None else top._due

    def _sift(self, endpoint: Endpoint, place: int) -> None:
        """Puts an endpoint in a free place of the heap, and moves it whichever way is needed."""
        heap = self._heap
        while place:
            other = heap[(place - 1) >> 1]
            if not endpoint._precedes(other):
                break
            place = self._move(other, place)
        while 2 * place + 1 < self._size:
            other = heap[2 * place + 1]
            if 2 * place + 2 < self._size:
                right = heap[2 * place + 2]
                other = right if right._precedes(other) else other
            if not other._precedes(endpoint):
                break
            place = self._move(other, place)
        self._move(endpoint, place)

    def _move(self, endpoint: Endpoint, place: int) -> int:
        """Gives the place that it left."""
        left = endpoint._place
        endpoint._place = place
        self._heap[place] = endpoint
        return left

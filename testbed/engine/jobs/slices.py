"""Moves the slices of a collective's legs, over the scale-up network or over a connection."""

from collections.abc import Callable

from testbed.core.units import NEVER
from testbed.engine.clock import Clock
from testbed.engine.endpoint import Endpoint
from testbed.engine.port import Port
from testbed.engine.timer import Timer
from testbed.engine.transport.connection import Connection
from testbed.training.collectives import Leg

_BUFFER = 4 * 2**20  # NCCL's, for each connection. It bounds what is under way.


class Pipe(Timer):
    """Sends a leg's slices as their data comes, and delivers each after the leg's latency."""

    def __init__(self, clock: Clock, leg: Leg, on_done: Callable[["Pipe"], None]) -> None:
        super().__init__(clock)
        self.leg, self._on_done = leg, on_done
        # Most pipes need one other and feed one. A list would cost each slice two cache misses.
        self._feed: Pipe | None = None
        self._more_feeds: list[Pipe] | None = None
        self._needs: list[Pipe] = []
        self._has_several_needs = False
        self._supplied = leg.slices  # the fewest slices that any of `_needs` has delivered
        self.sent = self.sent_bytes = self._arrived = self._delivered = 0
        self._slices, self._lead, self._latency_ps = leg.slices, leg.lead, leg.latency_ps
        self._size, self._larger = divmod(leg.size, leg.slices)
        self._window = min(max(_BUFFER // self._size, 2), 16)
        self._due_at = [0] * 16  # a ring, for the slices that have arrived
        self._retry_at = NEVER
        self._is_open = False

    def follow(self, earlier: "Pipe") -> None:
        """Has it wait for another pipe's slices."""
        self._needs.append(earlier)
        self._supplied, self._has_several_needs = 0, len(self._needs) > 1
        if earlier._feed is None:
            earlier._feed = self
        else:
            earlier._more_feeds = [*(earlier._more_feeds or ()), self]

    def detach(self) -> None:
        """Breaks the cycles among pipes, since a run goes without the garbage collector."""
        self._feed, self._more_feeds, self._needs = None, None, []

    def open(self) -> None:
        self._is_open = True
        self._advance()

    def on_expiry(self) -> None:
        before, now = self._delivered, self.clock.now
        while self._delivered < self._arrived and self._due_at[self._delivered & 15] <= now:
            self._delivered += 1
        if self._delivered > before and self._feed is not None:
            self._feed._supply(self._delivered)
            if self._more_feeds is not None:
                for pipe in self._more_feeds:
                    pipe._supply(self._delivered)
        self._advance()
        if self._delivered == self._slices > before:
            self._on_done(self)

    def _supply(self, slices: int) -> None:
        if self._has_several_needs:
            for pipe in self._needs:
                slices = min(slices, pipe._delivered)
        self._supplied = slices
        self._advance()

    def _advance(self) -> None:
        if not self._is_open:
            return
        limit = min(self._slices, self._delivered + self._window, self._supplied + self._lead)
        self._retry_at = NEVER
        while self.sent < limit:
            size = self._size + (self.sent < self._larger)
            if not self._send(size):
                break
            self.sent += 1
            self.sent_bytes += size
        self._arm()

    def _send(self, size: int) -> bool:
        """Sends a slice, or sets `_retry_at` and returns False."""
        raise NotImplementedError

    def _arrive(self, at: int) -> None:
        self._due_at[self._arrived & 15] = at + self._latency_ps
        self._arrived += 1

    def _arm(self) -> None:
        due = self._due_at[self._delivered & 15] if self._delivered < self._arrived else NEVER
        self.set(min(due, self._retry_at))


class ScaleUpPort:
    """One direction of a GPU's link to the scale-up network, which blocks nowhere else."""

    def __init__(self) -> None:
        self.free_at = 0


class ScaleUpPipe(Pipe):
    """Has one slice at a time on the two ports, so that the legs which share a port take turns."""

    def attach(self, out: ScaleUpPort, into: ScaleUpPort, ps_per_byte: float, delay: int) -> None:
        self._out, self._into, self._ps_per_byte = out, into, ps_per_byte
        self._latency_ps += delay
        self._busy_until = 0

    def _send(self, size: int) -> bool:
        now = self.clock.now
        if now < self._busy_until:
            self._retry_at = self._busy_until
            return False
        time_ps = int(size * self._ps_per_byte)
        self._out.free_at = max(self._out.free_at, now) + time_ps
        self._into.free_at = max(self._into.free_at, now) + time_ps
        self._busy_until = max(self._out.free_at, self._into.free_at)
        self._arrive(self._busy_until)
        return True


class NetworkPipe(Pipe):
    """Posts its slices on a flow's queue pairs in turn, and times how long any was under way."""

    def attach(self, queue_pairs: list["QueuePair"], post_ps: int) -> None:
        self._queue_pairs = queue_pairs
        # NCCL's latencies are those of real NICs, so what the modelled NIC takes is part of them.
        self._latency_ps = max(self._latency_ps - post_ps, 0)
        self.busy_ps = self.bursts = self._busy_since = 0

    def _send(self, size: int) -> bool:
        if self.sent == self._arrived:
            self._busy_since = self.clock.now
            self.bursts += 1
        queue_pair = self._queue_pairs[self.sent % len(self._queue_pairs)]
        queue_pair.post(self, size)
        return True

    def _landed(self) -> None:
        self._arrive(self.clock.now)
        if self.sent == self._arrived:
            self.busy_ps += self.clock.now - self._busy_since
        self._arm()


class Message:
    """A slice on its way. Messages form a ring and are used again, since a job posts millions."""

    def __init__(self) -> None:
        self.end = 0  # the number of the packet after it
        self.pipe: NetworkPipe
        self.behind = self


class QueuePair:
    """Posts messages on a connection, and tells each one's pipe when it has arrived."""

    def __init__(self, connection: Connection, port: Port) -> None:
        sender = connection.answers.receiver
        assert isinstance(sender, Endpoint)
        self._connection, self._sender, self._port = connection, sender, port
        # The messages from the oldest up to the free one are under way.
        self._oldest = self._free = Message()
        self.waiting_since = NEVER  # for the oldest message
        connection.on_arrived = self._reached

    def post(self, pipe: NetworkPipe, size: int) -> None:
        connection, message = self._connection, self._free
        connection.post(size)
        if message is self._oldest:
            connection.watched, self.waiting_since = connection.released, pipe.clock.now
        message.end, message.pipe = connection.released, pipe
        if message.behind is self._oldest:
            message.behind = Message()
            message.behind.behind = self._oldest
        self._free = message.behind
        self._sender.wake()
        port = self._port if connection.data.moved_to is None else connection.data.moved_to
        port.request_service()

    def _reached(self, packets: int) -> None:
        while self._oldest is not self._free and self._oldest.end <= packets:
            pipe, self._oldest = self._oldest.pipe, self._oldest.behind
            pipe._landed()
        is_idle = self._oldest is self._free
        self._connection.watched = NEVER if is_idle else self._oldest.end
        self.waiting_since = NEVER if is_idle else self._port.clock.now

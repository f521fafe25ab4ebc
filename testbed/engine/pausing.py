"""802.3x and PFC at one port: sending pause frames, and obeying those that come."""

from array import array
from collections.abc import Callable

from testbed.core.measurement import PortCounts, QueueCounts
from testbed.core.pause import FRAME_SIZE, PRIORITIES, Pause
from testbed.core.wire import PAUSE_QUANTUM_BYTES, transmission_ps
from testbed.engine.clock import Event
from testbed.engine.port import Lane, LinkControl, Port
from testbed.engine.timer import Alarm


def pausing_of(port: Port) -> "PauseControl":
    """Made when it is first needed, since most ports of a large fabric never pause."""
    control = port.control
    if not isinstance(control, PauseControl):
        control = port.control = PauseControl(port)
    return control


class PauseTimer:
    """Keeps a lane paused while its peer asks for that."""

    def __init__(self, lane: Lane) -> None:
        self.lane = lane
        self.asked = False
        self.edges_ps = array("q")
        self._expiry = Alarm(lane.port.clock, self.release)

    def hold_until(self, end_ps: int) -> None:
        self._expiry.set(end_ps)
        if not self.asked:
            self.asked = True
            self.edges_ps.append(self.lane.port.clock.now)
            self.changed()

    def release(self) -> None:
        if self.asked:
            self.asked = False
            self.edges_ps.append(self.lane.port.clock.now)
            self.changed()

    def changed(self) -> None:
        self.lane.port.set_paused(self.lane, self.asked)

    def add_counts(self, counts: QueueCounts) -> None:
        counts.pause_edges_ps = self.edges_ps


class PauseControl(LinkControl):
    def __init__(self, port: Port) -> None:
        qos = port.plan.qos
        self.sent = self.received = 0
        self._sent_by_priority, self._received_by_priority = [0] * 8, [0] * 8
        self.extra_response_ps = 0
        self.holds: dict[int, PauseTimer] = {}
        self.tap: Callable[[Pause, bool], None] | None = None  # told whether it is outgoing
        self._port, self._clock = port, port.clock
        self._obeyed = qos.pfc_rx
        # A switch's latency is added to the wire, so frames that are on it have yet to leave.
        self._latency_ps = qos.latency_ps
        self._response_ps = qos.pause_response_ps - qos.latency_ps
        self._per_priority = qos.flow_control != "pause"
        self._waiting: list[_Frame] = []
        self._wishes: dict[object, frozenset[int]] = {}
        self._quanta = self._timed_quanta = self._timed_ps = 0
        self._refresh = Alarm(port.clock, self.repeat)
        self._last_effect = 0

    def stop_peer(self, asker: object, priorities: frozenset[int], quanta: int) -> None:
        """Until `resume_peer` with the same asker."""
        first = not self._wishes
        self._wishes[asker], self._quanta = priorities, quanta
        self._signal(priorities, quanta)
        if first:
            self._refresh_later()

    def resume_peer(self, asker: object) -> None:
        priorities = self._wishes.pop(asker)
        for others in self._wishes.values():
            priorities -= others
        if priorities and (self._per_priority or not self._wishes):
            self._signal(priorities, 0)

    def repeat(self) -> None:
        if self._wishes:
            self._signal(frozenset[int]().union(*self._wishes.values()), self._quanta)
            self._refresh_later()

    def link_changed(self) -> None:
        for hold in self.holds.values():
            hold.release()
        if not self._port.down:
            self.repeat()

    def add_counts(self, counts: PortCounts) -> None:
        counts.pause_tx, counts.pause_rx = self.sent, self.received
        for priority in PRIORITIES:
            sent, received = self._sent_by_priority[priority], self._received_by_priority[priority]
            if sent or received:
                queue = counts.priorities.setdefault(priority, QueueCounts())
                queue.pause_tx, queue.pause_rx = sent, received
        for priority, hold in self.holds.items():
            hold.add_counts(counts.priorities[priority])

    def send(self, pause: Pause) -> None:
        self._queue(pause.per_priority, pause.quanta)

    def send_next(self) -> None:
        port, frame = self._port, self._waiting.pop(0)
        port.control_waiting = bool(self._waiting)
        arrival = port.occupy(FRAME_SIZE, 0) - self._latency_ps  # The MAC makes it.
        if not self.sent:
            port.firsts_ps["first_pause"] = self._clock.now
        self.sent += 1
        for priority in frame.quanta:
            self._sent_by_priority[priority] += 1
        if self.tap:
            self.tap(Pause(frame.per_priority, frame.quanta), True)
        if not port.down:
            self._clock.schedule(frame, arrival)

    def _arrive(self, frame: "_Frame") -> None:
        self._port.rx_bytes += FRAME_SIZE
        self.received += 1
        for priority in frame.quanta:
            self._received_by_priority[priority] += 1
        if self.tap:
            self.tap(Pause(frame.per_priority, frame.quanta), False)
        if frame.per_priority == self._per_priority:
            effect = self._clock.now + self._response_ps + self.extra_response_ps
            self._last_effect = max(effect, self._last_effect)
            self._clock.schedule(frame, self._last_effect)

    def _obey(self, frame: "_Frame") -> None:
        for priority, quanta in frame.quanta.items():
            if priority not in self._obeyed:
                continue
            hold = self.holds.get(priority)
            if hold is None:
                hold = self.holds[priority] = PauseTimer(self._port.lane(priority))
            if quanta and not self._port.down:
                hold.hold_until(self._clock.now + self._length_ps(quanta))
            else:
                hold.release()

    def _signal(self, priorities: frozenset[int], quanta: int) -> None:
        """News joins a frame that is still waiting for the link, as in a MAC."""
        affected = sorted(priorities) if self._per_priority else PRIORITIES
        times = dict.fromkeys(affected, quanta)
        if self._waiting and self._waiting[-1].per_priority == self._per_priority:
            times = self._waiting.pop().quanta | times
        self._queue(self._per_priority, times)

    def _queue(self, per_priority: bool, quanta: dict[int, int]) -> None:
        self._waiting.append(_Frame(pausing_of(self._port.peer), per_priority, quanta))
        self._port.control_waiting = True
        self._port.request_service()

    def _refresh_later(self) -> None:
        # A pause frame lasts 1.3 quanta, and repeats must leave the link some time for data.
        self._refresh.set(self._clock.now + self._length_ps(max(self._quanta, 6)) // 2)

    def _length_ps(self, quanta: int) -> int:
        """Remembers the last answer, whose arithmetic passes 64 bits and so is slow."""
        if quanta != self._timed_quanta:
            self._timed_quanta = quanta
            self._timed_ps = transmission_ps(quanta * PAUSE_QUANTUM_BYTES, self._port.rate_bps)
        return self._timed_ps


class _Frame(Event):
    """A `Pause` on its way. It fires when it arrives, and again when it takes effect."""

    def __init__(self, target: PauseControl, per_priority: bool, quanta: dict[int, int]) -> None:
        self._target = target
        self.per_priority, self.quanta, self._has_arrived = per_priority, quanta, False

    def fire(self) -> None:
        if self._has_arrived:
            self._target._obey(self)
        else:
            self._has_arrived = True
            self._target._arrive(self)

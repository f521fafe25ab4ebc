"""802.3x and PFC at one port: sending pause frames, and obeying those that come."""

from array import array
from collections.abc import Callable
from functools import lru_cache

from testbed.core.measurement import PortCounts, QueueCounts
from testbed.core.pause import FRAME_SIZE, Pause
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


@lru_cache(maxsize=64)
def _pause_for(per_priority: bool, priorities: frozenset[int], quanta: int) -> Pause:
    times = dict.fromkeys(sorted(priorities), quanta)
    return Pause(True, times) if per_priority else Pause.of_link(quanta)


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
        self.sent_by_priority: dict[int, int] = {}
        self.received_by_priority: dict[int, int] = {}
        self.extra_response_ps = 0
        self.holds: dict[int, PauseTimer] = {}
        self.tap: Callable[[Pause, bool], None] | None = None  # told whether it is outgoing
        self._port, self._clock = port, port.clock
        self._obeyed = qos.pfc_rx
        # A switch's latency is added to the wire, so frames that are on it have yet to leave.
        self._latency_ps = qos.latency_ps
        self._response_ps = qos.pause_response_ps - qos.latency_ps
        self._per_priority = qos.flow_control != "pause"
        self._waiting: list[Pause] = []
        self._wishes: dict[object, frozenset[int]] = {}
        self._quanta = 0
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
        priorities = self._wishes.pop(asker).difference(*self._wishes.values())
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
        for priority, frames in self.sent_by_priority.items():
            counts.priorities.setdefault(priority, QueueCounts()).pause_tx = frames
        for priority, frames in self.received_by_priority.items():
            counts.priorities.setdefault(priority, QueueCounts()).pause_rx = frames
        for priority, hold in self.holds.items():
            hold.add_counts(counts.priorities[priority])

    def send(self, pause: Pause) -> None:
        self._waiting.append(pause)
        self._port.control_waiting = True
        self._port.request_service()

    def send_next(self) -> None:
        port, pause = self._port, self._waiting.pop(0)
        port.control_waiting = bool(self._waiting)
        arrival = port.occupy(FRAME_SIZE, 0) - self._latency_ps  # The MAC makes it.
        port.firsts_ps.setdefault("first_pause", self._clock.now)
        self.sent += 1
        for priority in pause.quanta:
            self.sent_by_priority[priority] = self.sent_by_priority.get(priority, 0) + 1
        if self.tap:
            self.tap(pause, True)
        if not port.down:
            self._clock.schedule(_Frame(pausing_of(port.peer), pause), arrival)

    def _arrive(self, frame: "_Frame") -> None:
        pause = frame.pause
        self._port.rx_bytes += FRAME_SIZE
        self.received += 1
        for priority in pause.quanta:
            self.received_by_priority[priority] = self.received_by_priority.get(priority, 0) + 1
        if self.tap:
            self.tap(pause, False)
        if pause.per_priority == self._per_priority:
            effect = self._clock.now + self._response_ps + self.extra_response_ps
            self._last_effect = max(effect, self._last_effect)
            self._clock.schedule(frame, self._last_effect)

    def _obey(self, pause: Pause) -> None:
        for priority, quanta in pause.quanta.items():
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
        pause = _pause_for(self._per_priority, priorities, quanta)
        if self._waiting and self._waiting[-1].per_priority == self._per_priority:
            pause = Pause(self._per_priority, self._waiting.pop().quanta | pause.quanta)
        self.send(pause)

    def _refresh_later(self) -> None:
        # A pause frame lasts 1.3 quanta, and repeats must leave the link some time for data.
        self._refresh.set(self._clock.now + self._length_ps(max(self._quanta, 6)) // 2)

    def _length_ps(self, quanta: int) -> int:
        return transmission_ps(quanta * PAUSE_QUANTUM_BYTES, self._port.rate_bps)


class _Frame(Event):
    """It fires when it arrives, and again when it takes effect."""

    def __init__(self, target: PauseControl, pause: Pause) -> None:
        self.pause, self._target, self._has_arrived = pause, target, False

    def fire(self) -> None:
        if self._has_arrived:
            self._target._obey(self.pause)
        else:
            self._has_arrived = True
            self._target._arrive(self)

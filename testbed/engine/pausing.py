"""802.3x and PFC at one port: sending pause frames, and obeying those that come."""

from array import array
from collections import Counter, deque
from collections.abc import Callable
from functools import partial

from testbed.engine.port import Lane, LinkControl, Port
from testbed.engine.timer import Alarm
from testbed.model.pause import FRAME_SIZE, Pause
from testbed.model.wire import PAUSE_QUANTUM_BYTES, transmission_ps


def pausing_of(port: Port) -> "Pausing":
    """Made when it is first needed, since most ports of a large fabric never pause."""
    control = port.control
    if not isinstance(control, Pausing):
        control = port.control = Pausing(port)
    return control


class Hold:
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


class Pausing(LinkControl):
    def __init__(self, port: Port) -> None:
        qos = port.plan.qos
        self.sent = self.received = 0
        self.sent_by_priority: Counter[int] = Counter()
        self.received_by_priority: Counter[int] = Counter()
        self.extra_response_ps = 0
        self.holds: dict[int, Hold] = {}
        self.tap: Callable[[Pause, bool], None] | None = None  # told whether it is outgoing
        self._port, self._clock, self._qos = port, port.clock, qos
        self._per_priority = qos.flow_control != "pause"
        self._waiting: deque[Pause] = deque()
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

    def send(self, pause: Pause) -> None:
        self._waiting.append(pause)
        self._port.control_waiting = True
        self._port.nudge()

    def send_next(self) -> None:
        port, pause = self._port, self._waiting.popleft()
        port.control_waiting = bool(self._waiting)
        arrival = port.occupy(FRAME_SIZE, 0)
        port.firsts_ps.setdefault("first_pause", self._clock.now)
        self.sent += 1
        for priority in pause.quanta:
            self.sent_by_priority[priority] += 1
        if self.tap:
            self.tap(pause, True)
        if not port.down:
            self._clock.call_at(arrival, partial(pausing_of(port.peer).arrive, pause))

    def arrive(self, pause: Pause) -> None:
        self._port.rx_bytes += FRAME_SIZE
        self.received += 1
        for priority in pause.quanta:
            self.received_by_priority[priority] += 1
        if self.tap:
            self.tap(pause, False)
        if pause.per_priority == self._per_priority:
            effect = self._clock.now + self._qos.pause_response_ps + self.extra_response_ps
            self._last_effect = max(effect, self._last_effect)
            self._clock.call_at(self._last_effect, partial(self._obey, pause))

    def _obey(self, pause: Pause) -> None:
        for priority, quanta in pause.quanta.items():
            if priority not in self._qos.obeyed:
                continue
            if priority not in self.holds:
                self.holds[priority] = Hold(self._port.lane(priority))
            if quanta and not self._port.down:
                self.holds[priority].hold_until(self._clock.now + self._length_ps(quanta))
            else:
                self.holds[priority].release()

    def _signal(self, priorities: frozenset[int], quanta: int) -> None:
        """News joins a frame that is still waiting for the link, as in a MAC."""
        times = dict.fromkeys(sorted(priorities), quanta)
        if self._waiting and self._waiting[-1].per_priority == self._per_priority:
            times = self._waiting.pop().quanta | times
        self.send(Pause(True, times) if self._per_priority else Pause.of_link(quanta))

    def _refresh_later(self) -> None:
        # A pause frame lasts 1.3 quanta, and repeats must leave the link some time for data.
        self._refresh.set(self._clock.now + self._length_ps(max(self._quanta, 6)) // 2)

    def _length_ps(self, quanta: int) -> int:
        return transmission_ps(quanta * PAUSE_QUANTUM_BYTES, self._port.rate_bps)

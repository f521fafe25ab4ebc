"""The ports of a scheduled fabric: a frame waits at ingress until its egress port grants credit."""

from collections import deque

from testbed.core.qos import BufferProfile, PriorityGroup
from testbed.core.wire import CONGESTION_EXPERIENCED, FRAME_OVERHEAD
from testbed.engine.clock import Clock
from testbed.engine.packet import Packet
from testbed.engine.port import Lane
from testbed.engine.switch.buffer import Group
from testbed.engine.switch.forwarding import SwitchPort
from testbed.engine.switch.queue import Marker, Queue
from testbed.engine.timer import Timer
from testbed.extensions.scheduled.engine.cells import CellSwitch, Transit
from testbed.extensions.scheduled.engine.credits import CreditRequester, Scheduler

_TURN_BYTES = 4096


class ScheduledPort(SwitchPort):
    def configure(self) -> None:
        self.switch: CellSwitch = self._paths  # type: ignore[assignment]
        self.scheduler = Scheduler(self.clock, self.plan, self.switch.settings)
        unlimited = PriorityGroup(frozenset(), BufferProfile(), None)
        self.egress_memory = _EgressMemory(unlimited, self._buffer, 0)

    def make_lane(self, priority: int) -> Lane:
        return _EgressQueue(self, priority, self._group(priority), None, None)

    def _forward(self, packet: Packet, entry: Queue, queue: Queue, now: int) -> None:
        """`queue` is where an Ethernet switch would have put it, and where drops are counted."""
        voq = self._voq(packet.flow_key.target, entry.priority)
        packet.charge = self._buffer.in_cells(packet.size)
        if packet.size > voq.egress.largest_frame:
            self._trace(packet, queue.port, entry.priority)  # type: ignore[arg-type]
            self._drop(packet, voq.queue, "mtu")
        elif self._admits(packet, entry, queue):
            voq.push(packet, queue.port, now)  # type: ignore[arg-type]

    def _trace(self, packet: Packet, port: SwitchPort, priority: int) -> None:
        """Records the rest of the one path that stands for those of the cells."""
        last = self.switch.port_of(packet.flow_key.target)
        while port is not last:
            packet.flow_key.sprayed = True
            far: SwitchPort = port.peer  # type: ignore[assignment]
            port = far._paths.towards(packet)  # type: ignore[assignment]
            far._enter(packet, port.index, priority)

    def _voq(self, host: int, priority: int) -> "Voq":
        key = host << 3 | priority
        if key not in self.switch.queues:
            self.switch.queues[key] = Voq(self.switch, host, priority)
        return self.switch.queues[key]  # type: ignore[no-any-return]


class _EgressMemory(Group):
    """An egress port's memory, which is apart from the buffer and bounded by the credits."""

    def release(self, size: int) -> None:
        pass


class _EgressQueue(Queue):
    def take(self, now: int) -> Packet | None:
        packet = self._pop(now)
        port: ScheduledPort = self.port  # type: ignore[assignment]
        port.scheduler.settle(self.priority, packet.size + FRAME_OVERHEAD)
        return packet


class Voq(CreditRequester):
    """What one switch holds for one priority of one egress port. It may overdraw by a frame."""

    def __init__(self, switch: CellSwitch, host: int, priority: int) -> None:
        self._switch, self._host, self._priority = switch, host, priority
        self.egress: ScheduledPort = self._switch.port_of(host)  # type: ignore[assignment]
        self.queue: Queue = self.egress.lane(priority)  # type: ignore[assignment]
        link_group = self._switch.link_group(host)
        crossing_ps = 0 if link_group is None else link_group.crossing_ps
        super().__init__(self.egress.scheduler, priority, crossing_ps)
        self._feeder: _Feeder | None = None  # Local frames need no link.
        if link_group is not None:
            feeder = switch.feeders.setdefault(link_group.links, _Feeder(self.egress.clock))
            self._feeder = feeder  # type: ignore[assignment]
        marking = self.egress.plan.qos.marking_of(priority)
        self._marker = Marker(marking, self.egress.draws()) if marking else None
        self._waiting: deque[_Frame] = deque()
        self._crossing: deque[_Frame] = deque()  # in the order in which they must leave
        self._bytes = self._balance = 0
        self._unused = 0  # of its last turn at the links, which it may have overdrawn

    def packets(self) -> list[Packet]:
        """Lists those that wait here, or are crossing the fabric as cells."""
        return [frame.packet for frame in (*self._waiting, *self._crossing) if not frame.is_lost]

    def push(self, packet: Packet, first_port: SwitchPort, now: int) -> None:
        switch, frame = self._switch, _Frame(packet, self, first_port)
        packet.at = now
        self._waiting.append(frame)
        switch.backlogged += not self._bytes
        self._bytes += packet.charge
        switch.peak_backlogged = max(switch.peak_backlogged, switch.backlogged)
        switch.peak_bytes = max(switch.peak_bytes, self._bytes)
        self.request(packet.size + FRAME_OVERHEAD)

    def credit(self, size: int, now: int) -> None:
        had_credit = self._balance > 0
        self._balance += size
        if self._feeder is None:
            while self._balance > 0:
                self._dispatch(now)
        elif self._balance > 0 and not had_credit:
            self._feeder.offer(self)

    def _dispatch(self, now: int) -> None:
        frame = self._waiting.popleft()  # Only what waits here is ever granted.
        packet = frame.packet
        self._balance -= packet.size + FRAME_OVERHEAD
        self._bytes -= packet.charge
        self._switch.backlogged -= not self._bytes
        packet.holder.release(packet.charge)  # type: ignore[union-attr]
        packet.hop_stats.waited_ps += now - packet.at
        if self._marker is not None and packet.ecn and self._marker.picks(self._bytes):
            self.queue.ecn_marks += packet.ecn != CONGESTION_EXPERIENCED
            packet.ecn = CONGESTION_EXPERIENCED
        self._crossing.append(frame)
        if self._feeder is None:
            self._reassemble(frame, now)
        else:
            self._switch.spray(frame, now)

    def _reassemble(self, frame: "_Frame", now: int) -> None:
        frame.is_whole = True
        while self._crossing:
            frame = self._crossing[0]
            if not frame.is_whole:
                return
            self._crossing.popleft()
            packet = frame.packet
            if frame.is_lost:
                self.scheduler.settle(self._priority, packet.size + FRAME_OVERHEAD)
            else:
                self.egress._trace(packet, frame.first_port, self._priority)
                packet.holder = self.egress.egress_memory
                self.queue.push(packet, now)


class _Feeder(Timer):
    """Queues that have credit take turns at their links, and so share them where they are full."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self._voqs: deque[Voq] = deque()

    def offer(self, voq: Voq) -> None:
        self._voqs.append(voq)
        if len(self._voqs) == 1:
            self.on_expiry()

    def on_expiry(self) -> None:
        now = self.clock.now
        while self._voqs:
            voq = self._voqs[0]
            room_at = voq._switch.link_group(voq._host).has_room_at()  # type: ignore[union-attr]
            if room_at > now:
                self.set(room_at)
                return
            self._voqs.popleft()
            # A turn is in bytes, or ACKs would take the turns of the data that they wait among.
            rest = voq._balance - _TURN_BYTES - voq._unused
            while voq._balance > max(rest, 0):
                voq._dispatch(now)
            voq._unused = min(voq._balance - rest, 0)
            if voq._balance > 0:
                self._voqs.append(voq)


class _Frame(Transit):
    def __init__(self, packet: Packet, voq: Voq, first_port: SwitchPort) -> None:
        self.voq, self.first_port, self.is_whole = voq, first_port, False
        super().__init__(packet, self.voq._priority)

    def fire(self) -> None:
        self.voq._reassemble(self, self.at)

"""An egress queue, the marker that watches its depth, and queues that share a traffic class."""

from collections import deque
from typing import Any

from testbed.core.measurement import Refusals
from testbed.core.qos import DEFAULT_LOSSY_ALPHA, Marking
from testbed.core.units import NEVER
from testbed.core.wire import CONGESTION_EXPERIENCED
from testbed.engine.packet import Packet, Telemetry
from testbed.engine.port import Lane, Port
from testbed.engine.switch.buffer import Account, Group
from testbed.engine.switch.draws import Draws


class Marker:
    """Marks ECN by RED on the queue's instantaneous depth."""

    def __init__(self, marking: Marking, draws: Draws) -> None:
        self._min, self._max = marking.min_bytes, marking.max_bytes
        self._probability, self._draws = marking.probability, draws

    def picks(self, depth: int) -> bool:
        if depth <= self._min:
            return False
        if depth > self._max:
            return True
        drawn = self._draws.draw()
        return drawn * (self._max - self._min) < self._probability * (depth - self._min)


class Queue(Lane):
    """An egress queue. It also knows the priority group of arrivals on its port and priority."""

    def __init__(
        self,
        port: Port,
        priority: int,
        group: Group,
        accounts: list[Account] | None,
        marker: Marker | None,
    ) -> None:
        """`accounts` has one for each slice of the memory, if the queue has limits."""
        super().__init__(port, priority)
        self.group = group
        self._head: Packet | None = None
        self._last: Packet | None = None
        self.bytes = self.peak = self.ecn_marks = self.trimmed = 0
        self.refusals: dict[str, Refusals] = {}
        self._accounts, self._marker = accounts, marker
        qos = port.plan.qos
        self.is_lossless = priority in qos.pfc_tx
        marking = qos.marking_of(priority)
        self._drops_early = bool(marking and marking.drops_unmarkable) and not self.is_lossless

    @property
    def packets(self) -> list[Any]:
        return [] if self._head is None else self._head.with_those_behind()

    def ready_at(self) -> int:
        return 0 if self.bytes else NEVER

    def is_held(self) -> bool:
        return self.paused

    def backlog(self) -> int:
        """The depth that marking goes by."""
        return self.bytes

    def room(self, group: Group) -> int:
        """Returns the bytes that it may still take from an ingress group."""
        if self._accounts is not None:
            return self._account(group).room()
        if group.is_default and self.bytes:
            return max(
                DEFAULT_LOSSY_ALPHA * group.free() - self.backlog(), group._reserved - group.used
            )
        return NEVER

    def refuses(self, packet: Packet, group: Group) -> bool:
        if packet.charge > self.room(group):
            if self._accounts is None:
                self.count_refusal("default_alpha", self.bytes)
            else:
                limit = self._account(group).obstacle(packet.charge)
                self.count_refusal("egress_" + limit, self.bytes)
            return True
        if self._marker is None or packet.ecn or not self._drops_early:
            return False
        picked = self._marker.picks(self.backlog())
        if picked:
            self.count_refusal("wred", self.bytes)
        return picked

    def count_refusal(self, limit: str, held: int) -> None:
        refusals = self.refusals.get(limit)
        if refusals is None:
            refusals = self.refusals[limit] = Refusals()
        refusals.packets += 1
        refusals.most_bytes = max(refusals.most_bytes, held)

    def push(self, packet: Packet, now: int) -> None:
        packet.at, packet.paused_before = now, self.paused_ps(now)
        if self._last is None:
            self._head = packet
        else:
            self._last.behind = packet
        self._last = packet
        self._count(packet.charge)
        if self._accounts is not None:
            self._account(packet.holder).change(packet.charge)  # type: ignore[arg-type]
        # Its turn is mostly arranged already.
        if not self.paused and not (
            self.port._has_turn and self.port.due == self.port._free_at > now
        ):
            self.port.request_service()

    def take(self, now: int) -> Packet | None:
        packet = self._pop(now)
        if self._marker is not None and packet.ecn and self._marker.picks(self.backlog()):
            self.ecn_marks += packet.ecn != CONGESTION_EXPERIENCED
            packet.ecn = CONGESTION_EXPERIENCED
        if packet.wants_telemetry:
            self.stamp(packet, now)
        return packet

    def stamp(self, packet: Packet, now: int) -> None:
        port = self.port
        packet.telemetry = Telemetry(
            now, port.wire_bytes, self.bytes, port.rate_bps, packet.telemetry
        )

    def discard_all(self, cause: str) -> None:
        while self.bytes:
            self._pop(self.port.clock.now)
            self.drop(cause)

    def _pop(self, now: int) -> Packet:
        packet: Packet = self._head  # type: ignore[assignment]
        self._head, packet.behind = packet.behind, None
        if self._head is None:
            self._last = None
        packet.hop_stats.waited_ps += now - packet.at
        packet.hop_stats.held_ps += self.paused_ps(now) - packet.paused_before
        self._count(-packet.charge)
        if self._accounts is not None:
            self._account(packet.holder).change(-packet.charge)  # type: ignore[arg-type]
        packet.holder.release(packet.charge)  # type: ignore[union-attr]
        packet.holder = None  # while the group is in the cache
        return packet

    def _count(self, size: int) -> None:
        self.bytes += size
        self.peak = max(self.peak, self.bytes)
        self.port.add_depth(size)

    def _account(self, group: Group) -> Account:
        return self._accounts[group.slice.number]  # type: ignore[index]


class SharedQueue(Queue):
    """A priority in a shared class, with its own counters.

    The class has one line to wait in and one share of the link, and a pause for any stops them all.
    """

    def join(self, other: "SharedQueue | None") -> None:
        """`other` is in the same class, if any is yet."""
        self._mates: list[SharedQueue] = [] if other is None else other._mates
        self._turns: deque[SharedQueue] = deque() if other is None else other._turns
        self._mates.append(self)
        if other is not None:
            self._accounts = other._accounts

    def is_held(self) -> bool:
        held = False
        for mate in self._mates:
            held = held or mate.paused
        return held

    def backlog(self) -> int:
        total = 0
        for mate in self._mates:
            total += mate.bytes
        return total

    def ready_at(self) -> int:
        if not self.bytes or self._turns[0] is not self or SharedQueue.is_held(self):
            return NEVER
        for mate in self._mates:
            self._served = max(self._served, mate._served)
        return 0

    def push(self, packet: Packet, now: int) -> None:
        self._turns.append(self)
        Queue.push(self, packet, now)

    def take(self, now: int) -> Packet | None:
        self._turns.popleft()
        return Queue.take(self, now)

    def discard_all(self, cause: str) -> None:
        Queue.discard_all(self, cause)
        others = [mate for mate in self._turns if mate is not self]
        self._turns.clear()
        self._turns.extend(others)

"""A host channel adapter: its port, and queue pairs that time their messages.

A message's time runs from its posting to the arrival of its last byte.
"""

from array import array
from collections import deque

from testbed.core.units import SECOND
from testbed.engine.cc.base import RateControl
from testbed.engine.clock import Clock
from testbed.engine.endpoint import SendQueue
from testbed.engine.host_port import HostLane, HostPort
from testbed.engine.nic import Nic
from testbed.engine.packet import Packet
from testbed.engine.port import Lane
from testbed.engine.transport.connection import Connection
from testbed.engine.transport.go_back_n import Requester, Responder
from testbed.engine.transport.notifier import Notifier
from testbed.extensions.infiniband.engine.credits import Credits


class AdapterLane(HostLane):
    """Holds back a packet that lacks credits, since its cost is known only once it is made."""

    def __init__(self, port: "AdapterPort", number: int, queue: SendQueue) -> None:
        super().__init__(port, number, queue)
        self._credits = port.credits
        self._made: Packet | None = None

    def ready_at(self) -> int:
        return self._queue.ready_at() if self._made is None else 0

    def take(self, now: int) -> Packet | None:
        if self._made is None:
            self._made = HostLane.take(self, now)
        packet = self._made
        if packet is None or not self._credits.spend(self, packet, now):
            return None
        self._made = None
        return packet


class AdapterPort(HostPort):
    def __init__(self, nic: Nic, clock: Clock) -> None:
        super().__init__(nic, clock)
        self.control = self.credits = Credits(self)

    def make_lane(self, priority: int) -> Lane:
        lane = AdapterLane(self, priority, self.nic.queues.setdefault(priority, SendQueue()))
        self.credits.open(lane)
        return lane

    def receive(self, packet: Packet, now: int) -> None:
        lane = self.credits.take_in(packet)
        if lane is None:
            return
        if self.rx_buffer is None:
            self.deliver(packet, now)
        else:
            packet.pcp = lane.priority
            self.rx_buffer.receive(packet, now)

    def deliver(self, packet: Packet, now: int) -> None:
        self.credits.release(packet.credited, packet)
        HostPort.deliver(self, packet, now)

    def _choose(self, now: int) -> Lane | None:
        return self.credits.arbiter.choose(now)


class TimedRequester(Requester):
    """Posts each message when the one before has left and the gap is over, and notes the time."""

    def __init__(self, nic: Nic, connection: Connection, control: RateControl) -> None:
        super().__init__(nic, connection, control)
        self.posted: deque[int] | None = None  # of all messages but the first

    def _send(self, number: int, now: int) -> Packet:
        is_new = number == self._sent
        packet = Requester._send(self, number, now)
        if is_new and number + 1 < self._end and self._connection.ends_message(packet):
            if self.posted is None:
                self.posted = deque()
            sending_ps = int(packet.size * 8 / self.control.line_rate_bps * SECOND)
            self.posted.append(now + sending_ps + self._connection.settings.gap_ps)
        return packet


class TimedResponder(Responder):
    def __init__(self, nic: Nic, connection: Connection, notifier: Notifier) -> None:
        super().__init__(nic, connection, notifier)
        self.latencies_ps = array("q")

    def receive(self, packet: Packet, now: int) -> None:
        before = self._messages
        Responder.receive(self, packet, now)
        if self._messages > before:
            sender: TimedRequester = self._connection.answers.receiver  # type: ignore[assignment]
            posted = sender.posted
            began = posted.popleft() if before and posted else self._connection.start_ps
            self.latencies_ps.append(now - began)

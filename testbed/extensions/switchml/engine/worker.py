"""A synthetic SwitchML worker."""

from collections import deque

from testbed.core.units import NEVER
from testbed.engine.endpoint import Endpoint
from testbed.engine.nic import Nic
from testbed.engine.packet import Packet
from testbed.engine.transport.connection import Connection
from testbed.extensions.switchml.engine import wire
from testbed.extensions.switchml.engine.tensors import Integers
from testbed.extensions.switchml.engine.wire import HEADER, HEADER_AT, SET_SHIFT
from testbed.extensions.switchml.model import HEADERS, Job

_TIMEOUTS_TO_DOUBLE = 100  # and this many more for each further doubling


class Worker(Endpoint):
    """Packet n uses slot n mod s, in alternate sets, and its result releases packet n + s.

    For floats, a packet also carries the exponent of its slot's next block, so the first s
    packets carry nothing else.
    """

    def __init__(
        self, nic: Nic, connection: Connection, job: Job, tensors: Integers, head: bytes
    ) -> None:
        """`head` is a frame up to SwitchML's header."""
        super().__init__(nic.queue_for(job.dscp))
        self.timeout_ps, self.doublings, self.results = connection.settings.timeout_ps, 0, 0
        self._packets, self._connection, self._tensors = nic.packets, connection, tensors
        self._head = head
        self._rank, self._payload = list(job.routes).index(nic.plan.name), job.payload
        self._type_and_size, self._blocks = wire.TYPE_AND_SIZE[job.payload], tensors.blocks
        self._slots = min(job.slots, self._blocks)
        self._lead = self._slots if tensors.leads_with_exponents else 0
        self._released = deque(range(self._slots))
        self._awaited = [-1] * self._slots
        self._exponents = [0] * self._slots
        self._sent: deque[tuple[int, int]] = deque()  # each one's time and number, oldest first
        self._resent = [False] * self._slots
        self._sent_at = [0] * self._slots
        self._timeouts = 0
        # SwitchML's own wait never shrinks within a job. `auto` follows the round trip.
        self._recovers = not nic.plan.settings.timeout_ps

    def ready_at(self) -> int:
        if self._released:
            return self._connection.start_ps
        if not self._sent:
            return NEVER
        return min(self._sent[0][0] + self.timeout_ps, NEVER)

    def next_packet(self, now: int) -> Packet | None:
        if self._sent and self._sent[0][0] + self.timeout_ps <= now:
            number = self._sent.popleft()[1]
            self._resent[number % self._slots] = True
            self._time_out()
        elif self._released:
            number = self._released.popleft()
        else:
            return None
        self._awaited[number % self._slots] = number
        self._sent_at[number % self._slots] = now
        self._sent.append((now, number))
        self._forget_the_answered()
        packet = self._packets.make(self._connection.data, 0, 0)
        packet.frame, packet.size, packet.ecn = self._frame(number), HEADERS + self._payload, 0
        return packet

    def receive(self, packet: Packet, now: int) -> None:
        _, _, number, _, exponent, _ = HEADER.unpack_from(packet.frame, HEADER_AT)
        slot = number % self._slots
        if self._awaited[slot] != number:
            return
        self._awaited[slot] = -1
        self.results += 1
        if self._recovers and not self._resent[slot]:
            self.timeout_ps = max(
                self._connection.settings.timeout_ps, 2 * (now - self._sent_at[slot])
            )
            self.doublings = self._timeouts = 0
        self._resent[slot] = False
        if number >= self._lead:
            sums = packet.frame[HEADERS:]
            packet.payload = self._tensors.check(number - self._lead, sums, self._exponents[slot])
            self._connection.deliver(packet)
        self._exponents[slot] = exponent
        if number + self._slots < self._lead + self._blocks:
            self._released.append(number + self._slots)
        self._forget_the_answered()
        self.wake()
        if self.results == self._lead + self._blocks:
            self._connection.finish(now, True)

    def _frame(self, number: int) -> bytes:
        turn, slot = number // self._slots, number % self._slots
        exponent = 0
        if self._lead and number < self._blocks:
            exponent = self._tensors.exponent(self._rank, number)
        if number < self._lead:
            values = bytes(self._payload)
        else:
            values = self._tensors.encode(self._rank, number - self._lead, self._exponents[slot])
        place = (turn & 1) << SET_SHIFT | slot
        return self._head + HEADER.pack(self._type_and_size, 0, number, place, exponent, 0) + values

    def _time_out(self) -> None:
        self._connection.retransmitted += 1
        self._timeouts += 1
        if self._timeouts == _TIMEOUTS_TO_DOUBLE * (self.doublings + 1):
            self._timeouts = 0
            self.doublings += 1
            self.timeout_ps = 2 * min(self.timeout_ps, NEVER // 4)

    def _forget_the_answered(self) -> None:
        while self._sent:
            number = self._sent[0][1]
            if self._awaited[number % self._slots] == number:
                return
            self._sent.popleft()

"""RCCC: a receiver shares its link out among its senders, as credit.

Credit is in bytes on the wire, counted from the start of a connection.
"""

from collections import deque

from testbed.core.units import NEVER, SECOND
from testbed.core.wire import FRAME_OVERHEAD
from testbed.engine.endpoint import Endpoint
from testbed.engine.nic import Nic
from testbed.engine.packet import FlowKey, Packet
from testbed.engine.transport.connection import Connection
from testbed.extensions.uet.engine.entropy import Entropy
from testbed.extensions.uet.engine.sender import Sender
from testbed.extensions.uet.model import (
    CONTROL,
    CREDIT,
    CREDIT_REQUEST,
    CREDIT_TARGET,
    CREDIT_UNIT,
    ROD_CC,
    RUD_CC,
    SHORTEST_FRAME,
)

_SHARE_OF_LINK = 0.99
_PACKETS_A_GRANT = 4


class CreditRequest:
    """What one sender has asked of a receiver. The first `granted` bytes needed no asking."""

    def __init__(self, granter: "Granter", connection: Connection, granted: int) -> None:
        self.answers, self.quantum = (
            connection.answers,
            _PACKETS_A_GRANT * connection.settings.payload,
        )
        self.wanted = self.granted = granted
        self.grants = 0
        self.granter = granter

    def raise_to(self, target: int) -> None:
        was_met = self.granted >= self.wanted
        self.wanted = max(self.wanted, target)
        if was_met and self.wanted > self.granted:
            self.granter.enlist(self)

    def statement(self, nic: Nic) -> Packet:
        """Each takes another path, so that one failed link does not stop them all."""
        self.grants += 1
        return _control(nic, self.answers, CREDIT, self.granted, self.grants & 0xFF)


class Granter(Endpoint):
    """Grants one NIC's credit to the requests in turn, at just under the rate of its link."""

    def __init__(self, nic: Nic) -> None:
        super().__init__(nic.queue_for(nic.plan.settings.cnp_dscp))
        self._nic = nic
        self._ps_per_byte = 8 * SECOND / (_SHARE_OF_LINK * nic.plan.port.rate_bps)
        self._claims: deque[CreditRequest] = deque()
        self._next_at = 0

    def enlist(self, claim: CreditRequest) -> None:
        self._claims.append(claim)
        self.wake()

    def ready_at(self) -> int:
        return self._next_at if self._claims else NEVER

    def next_packet(self, now: int) -> Packet | None:
        claim = self._claims.popleft()
        size = min(claim.quantum, claim.wanted - claim.granted)
        claim.granted += size
        if claim.granted < claim.wanted and claim.granter is self:
            self._claims.append(claim)
        elif claim.granted < claim.wanted:  # Its bond has failed over.
            claim.granter.enlist(claim)
        worth = int(size * self._ps_per_byte)
        self._next_at = max(self._next_at + worth, now)  # A wait for the link is made good.
        return claim.statement(self._nic)


class CreditSender(Sender):
    """It starts with `window` bytes of credit, and never asks for more than that ahead."""

    def __init__(
        self, nic: Nic, connection: Connection, entropy: Entropy, ordered: bool, window: int
    ) -> None:
        super().__init__(nic, connection, entropy, ordered)
        self._opcode = ROD_CC if ordered else RUD_CC
        self._headers += CREDIT_TARGET
        self._window = self._granted = self._asked = window
        self._spent = self._heard_at = 0

    def receive(self, packet: Packet, now: int) -> None:
        if packet.opcode == CONTROL:
            self._granted = max(self._granted, packet.cc_state)
        self._heard_at = now
        Sender.receive(self, packet, now)

    def _send_at(self) -> int:
        if self._may_send() or not self._backlog():
            return Sender._send_at(self)
        if self._asked <= self._granted:
            return 0
        # The request or the credit may be lost. With packets in flight, their timeout will tell.
        return NEVER if self._scoreboard.in_flight else self._heard_at + self._patience_ps()

    def _send(self, now: int) -> Packet | None:
        self._heard_at = now
        if self._may_send():
            return Sender._send(self, now)
        if self._asked > self._granted:
            self._timeouts += 1
            if self._timeouts > self._retries + 1:
                self._time_out(now)
                return None
        data = self._connection.data
        return _control(self.nic, data, CREDIT_REQUEST, self._target(), self._entropy.pick(now))

    def _may_send(self) -> bool:
        return self._spent < self._granted

    def _spend(self, packet: Packet) -> bool:
        self._spent += packet.size + FRAME_OVERHEAD
        packet.cc_state = self._target()
        return self._spent >= self._granted

    def _target(self) -> int:
        full = self._connection.settings.payload + self._headers + FRAME_OVERHEAD
        target = self._spent + min(self._backlog() * full, self._window)
        self._asked = max(self._asked, (target + CREDIT_UNIT - 1) // CREDIT_UNIT * CREDIT_UNIT)
        return self._asked


def _control(nic: Nic, flow_key: FlowKey, kind: int, credit: int, entropy: int) -> Packet:
    packet = nic.packets.make(flow_key, CONTROL, 0)
    packet.size, packet.syndrome = SHORTEST_FRAME, kind
    packet.cc_state, packet.entropy = credit, entropy
    return packet

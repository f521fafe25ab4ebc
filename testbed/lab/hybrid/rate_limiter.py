"""What two modelled NICs do for a real queue pair: they pace it, and answer its marks."""

from collections.abc import Callable
from dataclasses import dataclass

from testbed.core import opcodes
from testbed.core.wire import CONGESTION_EXPERIENCED, ROCE_HEADERS
from testbed.engine import frames
from testbed.engine.cc.base import RateControl
from testbed.engine.nic import Nic
from testbed.engine.packet import Packet, Receiver
from testbed.engine.real.backlog import Backlog
from testbed.engine.real.stream import Stream
from testbed.engine.transport.notifier import Notifier
from testbed.lab.hybrid.requests import Requests
from testbed.linux import rxe

_OPCODE, _PSN, _SYNDROME = 42, slice(51, 54), slice(54, 55)
_ACKNOWLEDGEMENTS = (opcodes.ACKNOWLEDGE, opcodes.ATOMIC_ACKNOWLEDGE)


@dataclass(frozen=True)
class CongestionPolicy:
    """What two NICs do about congestion, for the queue pairs from one to the other."""

    make_control: Callable[[int], RateControl] | None
    make_notifier: Callable[[Backlog], Notifier]
    unanswered: list["RateLimiter"]  # this way: those whose ACKs have yet to be told apart
    answerable: list["RateLimiter"]  # the same, the other way


class _BondedBacklog(Backlog):
    """Leaves the gate open for a whole window of rxe's, since a bond's members share the gate.

    Otherwise the frames for an idle member would wait in the host, behind those for a busy one.
    """

    def is_throttled(self) -> bool:
        return len(self._waiting) <= rxe.WINDOW_PACKETS or super().is_throttled()


class _BondedRequests(_BondedBacklog, Requests):
    pass


class RateLimiter(Receiver):
    """Handles all that goes to one queue pair: requests, READ responses, and ACKs for its own."""

    def __init__(
        self,
        stream: Stream,
        nic: Nic,
        policy: CongestionPolicy,
        hand_over: Callable[[Packet, int], None],
    ) -> None:
        self.flow_key = stream.flow_key
        self._nic, self._plain, self._hand_over = nic, stream.backlog, hand_over
        self.requests: Requests | None = None
        self._policy = policy
        self._backlogs: dict[bool, Backlog] = {}  # by whether they hold responses
        self._notifiers: dict[bool, Notifier] = {}
        self._answered: RateLimiter | None = None  # the one whose requests its ACKs answer
        self.retired = False
        stream.sort, stream.flow_key.receiver = self._sort, self

    def retire(self) -> None:
        """Gives up its part in matching ACKs to requests, when its queue pair has failed over."""
        self.retired = True
        if self in self._policy.unanswered:
            self._policy.unanswered.remove(self)
        if self._answered and not self._answered.retired:
            self._policy.answerable.append(self._answered)

    def receive(self, packet: Packet, now: int) -> None:
        if packet.opcode == opcodes.ACKNOWLEDGE and self._answered and self._answered.requests:
            self._answered.requests.hear_ack(packet, now)
        elif _is_paced(packet):
            is_response = packet.opcode in opcodes.READ_RESPONSE
            if self.requests and not is_response:
                self.requests.arrived(packet)
            if packet.ecn == CONGESTION_EXPERIENCED:
                self._notifiers[is_response].saw_mark(now)
        self._hand_over(packet, now)

    def _sort(self, packet: Packet, now: int) -> Backlog:
        frame = packet.frame
        packet.opcode, packet.psn = frame[_OPCODE], int.from_bytes(frame[_PSN])
        if _is_paced(packet):
            headers = ROCE_HEADERS + opcodes.EXTENSION_BYTES[packet.opcode]
            packet.payload = max(len(frame) - headers, 0)
            packet.ack_request = frames.asks_for_ack(frame)
            is_response = packet.opcode in opcodes.READ_RESPONSE
            return self._backlogs.get(is_response) or self._open(is_response, now)
        if packet.opcode == opcodes.ACKNOWLEDGE:
            packet.syndrome = int.from_bytes(frame[_SYNDROME])
            if not self.retired and (not self._answered or self._answered.retired):
                self._answered = self._find_answered(packet)
            if self._answered and self._answered.requests:
                self._answered.requests.echo(packet)
        # An ACK that overtook a READ's response would tell the requester that it was lost.
        responses = self._backlogs.get(True)
        return responses if responses and responses.bytes else self._plain

    def _open(self, is_response: bool, now: int) -> Backlog:
        nic, dscp, policy = self._nic, self.flow_key.dscp, self._policy
        plain, requests = (
            (_BondedBacklog, _BondedRequests) if nic.plan.bond else (Backlog, Requests)
        )
        if not policy.make_control:
            backlog = plain(nic, dscp, RateControl(nic.plan.port.rate_bps))
        elif is_response:
            backlog = plain(nic, dscp, policy.make_control(now))
        else:
            backlog = self.requests = requests(nic, dscp, policy.make_control(now))
            policy.unanswered.append(self)
        self._backlogs[is_response] = backlog
        self._notifiers[is_response] = policy.make_notifier(backlog)
        return backlog

    def _find_answered(self, ack: Packet) -> "RateLimiter | None":
        """Finds the requests that an ACK answers by its PSN, as they do not name their sender.

        Where several fit, it helps that rxe gives both directions one source port.
        """
        answerable, port = self._policy.answerable, self.flow_key.source_port
        fitting = [g for g in answerable if g.requests and g.requests.could_be_answered_by(ack)]
        if not fitting:
            return None
        limiter = max(fitting, key=lambda g: g.flow_key.source_port == port)
        answerable.remove(limiter)
        return limiter


def _is_paced(packet: Packet) -> bool:
    """Says whether it is data of a reliable connection, whose backlog rxe's window bounds."""
    return packet.opcode <= opcodes.LAST_RELIABLE and packet.opcode not in _ACKNOWLEDGEMENTS

"""The frames of one real conversation, from the sender's NIC to the receiver's."""

from collections.abc import Callable
from dataclasses import dataclass

from testbed.engine import frames
from testbed.engine.cc.base import RateControl
from testbed.engine.nic import Nic
from testbed.engine.packet import Conversation, Packet, Receiver
from testbed.engine.transport.notifier import Notifier
from testbed.live.hybrid.backlog import Backlog, Witness
from testbed.live.hybrid.requests import Requests
from testbed.model import opcodes
from testbed.model.wire import CONGESTION_EXPERIENCED, ROCE_HEADERS

_OPCODE, _PSN, _SYNDROME = 42, slice(51, 54), slice(54, 55)
_ACKNOWLEDGEMENTS = (opcodes.ACKNOWLEDGE, opcodes.ATOMIC_ACKNOWLEDGE)


@dataclass(frozen=True)
class Route:
    conversation: Conversation
    nic: Nic
    backlog: Backlog  # of all on its priority that no congestion control governs
    on_sent: Witness
    on_arrival: Witness


class Arrivals(Receiver):
    def __init__(self, on_arrival: Witness) -> None:
        self._on_arrival = on_arrival

    def receive(self, packet: Packet, now: int) -> None:
        self._on_arrival(packet, now)


class Stream(Receiver):
    def __init__(self, route: Route) -> None:
        self.route = route
        route.conversation.receiver = self

    def send(self, frame: bytes, pcp: int, now: int) -> Backlog:
        """Gives the backlog that the frame has joined."""
        packet = self.route.nic.packets.make(self.route.conversation, 0, 0)
        packet.frame, packet.size = frame, len(frame)
        packet.ecn, packet.pcp = frames.ecn_of(frame), pcp
        backlog = self._sort(packet, now)
        backlog.push(packet, self.route.on_sent, now)
        return backlog

    def receive(self, packet: Packet, now: int) -> None:
        self.route.on_arrival(packet, now)

    def _sort(self, packet: Packet, now: int) -> Backlog:
        return self.route.backlog


@dataclass(frozen=True)
class Governance:
    """What two NICs do about congestion, for the queue pairs from one to the other."""

    make_control: Callable[[int], RateControl] | None
    make_notifier: Callable[[Backlog], Notifier]
    unanswered: list["RoceStream"]  # this way: those whose ACKs have yet to be told apart
    answerable: list["RoceStream"]  # the same, the other way


class RoceStream(Stream):
    """All that goes to one queue pair: requests, READ responses, and ACKs of the other way's."""

    def __init__(self, route: Route, governance: Governance) -> None:
        super().__init__(route)
        self.requests: Requests | None = None
        self._governance = governance
        self._backlogs: dict[bool, Backlog] = {}  # by whether they hold responses
        self._notifiers: dict[bool, Notifier] = {}
        self._answered: Requests | None = None

    def receive(self, packet: Packet, now: int) -> None:
        if packet.opcode == opcodes.ACKNOWLEDGE and self._answered:
            self._answered.hear_ack(packet, now)
        elif _is_paced(packet):
            is_response = packet.opcode in opcodes.READ_RESPONSE
            if self.requests and not is_response:
                self.requests.arrived(packet)
            if packet.ecn == CONGESTION_EXPERIENCED:
                self._notifiers[is_response].saw_mark(now)
        super().receive(packet, now)

    def _sort(self, packet: Packet, now: int) -> Backlog:
        frame = packet.frame
        packet.opcode, packet.psn = frame[_OPCODE], int.from_bytes(frame[_PSN])
        if _is_paced(packet):
            packet.payload = len(frame) - ROCE_HEADERS - opcodes.EXTENSION_BYTES[packet.opcode]
            packet.ack_request = frames.asks_for_ack(frame)
            is_response = packet.opcode in opcodes.READ_RESPONSE
            return self._backlogs.get(is_response) or self._open(is_response, now)
        if packet.opcode == opcodes.ACKNOWLEDGE:
            packet.syndrome = int.from_bytes(frame[_SYNDROME])
            self._answered = self._answered or self._find_answered(packet)
            if self._answered:
                self._answered.echo(packet)
        # An ACK that overtook a READ's response would tell the requester that it was lost.
        responses = self._backlogs.get(True)
        return responses if responses and responses.bytes else self.route.backlog

    def _open(self, is_response: bool, now: int) -> Backlog:
        nic, dscp, governance = self.route.nic, self.route.conversation.dscp, self._governance
        if not governance.make_control:
            backlog = Backlog(nic, dscp, RateControl(nic.host.port.rate_bps))
        elif is_response:
            backlog = Backlog(nic, dscp, governance.make_control(now))
        else:
            backlog = self.requests = Requests(nic, dscp, governance.make_control(now))
            governance.unanswered.append(self)
        self._backlogs[is_response] = backlog
        self._notifiers[is_response] = governance.make_notifier(backlog)
        return backlog

    def _find_answered(self, ack: Packet) -> Requests | None:
        """A request does not name the queue pair that sent it, so its first ACK goes by the PSN.

        Where several fit, it helps that rxe gives both directions one source port.
        """
        answerable, port = self._governance.answerable, self.route.conversation.source_port
        fitting = [s for s in answerable if s.requests and s.requests.could_be_answered_by(ack)]
        if not fitting:
            return None
        stream = max(fitting, key=lambda s: s.route.conversation.source_port == port)
        answerable.remove(stream)
        return stream.requests


def _is_paced(packet: Packet) -> bool:
    """The data of a reliable connection, where rxe's own window bounds the backlog."""
    return packet.opcode <= opcodes.LAST_RELIABLE and packet.opcode not in _ACKNOWLEDGEMENTS

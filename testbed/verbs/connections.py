"""The connection manager: its messages cross the fabric as datagrams to queue pair 1."""

import errno
import struct
from collections.abc import Callable
from enum import Enum, IntEnum, auto
from functools import partial
from typing import NamedTuple

from testbed.engine.packet import Packet, Receiver
from testbed.verbs import abi
from testbed.verbs.datagram import datagram
from testbed.verbs.device import AddressVector, Device, Path
from testbed.verbs.process import Process
from testbed.verbs.timeline import Due
from testbed.verbs.work import Work

MANAGEMENT_QP = 1
_MANAGEMENT_QKEY = 0x80010000
# Linux's rdma_cm waits 4.3 s for an answer, and asks 15 more times.
_ANSWER_PS, _RETRIES = abi.TIMEOUT_UNIT_PS << 20, 15
_NO_LISTENER, _TIMED_OUT, CONSUMER_REJECT = 8, 4, 28
# The private data that each message has room for, all of which arrives.
REQUEST_DATA, REPLY_DATA, REJECT_DATA, LOOKUP_DATA, LOOKUP_REPLY_DATA = 56, 196, 148, 180, 136


class Message(IntEnum):
    """The attribute ids of the IBTA's communication management class."""

    REQ = 0x10
    REJ = 0x12
    REP = 0x13
    RTU = 0x14
    DREQ = 0x15
    DREP = 0x16
    SIDR_REQ = 0x17
    SIDR_REP = 0x18


class Event(IntEnum):
    ADDR_RESOLVED = 0
    ADDR_ERROR = 1
    ROUTE_RESOLVED = 2
    CONNECT_REQUEST = 4
    CONNECT_RESPONSE = 5
    UNREACHABLE = 7
    REJECTED = 8
    ESTABLISHED = 9
    DISCONNECTED = 10


class Stage(Enum):
    IDLE = auto()
    BOUND = auto()
    LISTENING = auto()
    ADDRESS_KNOWN = auto()
    ROUTE_KNOWN = auto()
    REQ_SENT = auto()
    REQ_RECEIVED = auto()
    REP_SENT = auto()
    REP_RECEIVED = auto()
    ESTABLISHED = auto()
    DREQ_SENT = auto()
    DREQ_RECEIVED = auto()
    CLOSED = auto()


class Parameters(NamedTuple):
    """What a side offers, as in struct rdma_ucm_conn_param."""

    qp: int = 0
    qkey: int = 0
    data: bytes = b""
    srq: int = 0
    responder_resources: int = 0
    initiator_depth: int = 0
    flow_control: int = 0
    retries: int = 0
    rnr_retries: int = 0

    def as_received(self, room: int) -> "Parameters":
        """Returns them as the other side sees them, for which the two depths change places."""
        return self._replace(
            data=self.data.ljust(room, b"\0"),
            responder_resources=self.initiator_depth,
            initiator_depth=self.responder_resources,
        )


class _Mad(Work):
    """A management datagram. A capture shows its header, and zeros for the rest."""

    def __init__(
        self, message: Message, sender: "Endpoint", parameters: Parameters, status: int
    ) -> None:
        super().__init__(abi.SEND, 256)
        self.qkey, self.source_qp = _MANAGEMENT_QKEY, MANAGEMENT_QP
        self.message, self.sender, self.target = message, sender, sender.peer
        self.parameters, self.reason = parameters, status
        self.inline = bytearray(struct.pack("!4B12xH238x", 1, 7, 2, 3, message))


class Endpoint:
    """One rdma_cm id."""

    def __init__(self, process: Process, space: int, is_datagram: bool) -> None:
        self.process, self.space, self.is_datagram = process, space, is_datagram
        self.stage = Stage.IDLE
        self.device: Device | None = None
        self.far_device: Device | None = None
        self.port = self.far_port = self.tos = 0
        self.ack_timeout: int | None = None
        self.peer: Endpoint | None = None
        self.is_passive = False
        self.own, self.theirs = Parameters(), Parameters()
        self.report: Callable[[Event, int, Parameters], None] = lambda *_: None
        self.adopt: Callable[[Endpoint], None] = lambda _: None  # a listener's new connection
        self._path: Path | None = None
        self._retry: Due | None = None
        self._last: _Mad | None = None

    def send(
        self, message: Message, time: int, parameters: Parameters | None = None, status: int = 0
    ) -> None:
        """Sends a message at that time on the program's clock, and again until it is answered."""
        self._stop_retrying()
        self._last = _Mad(message, self, parameters or Parameters(), status)
        expects_answer = message in (Message.REQ, Message.REP, Message.DREQ, Message.SIDR_REQ)
        self._try(self._last, time, _RETRIES if expects_answer else None)

    def close(self, time: int) -> None:
        """Tells the peer that the id is gone, as Linux does when it is destroyed."""
        stage, self.stage = self.stage, Stage.CLOSED
        self.report = lambda *_: None
        if stage == Stage.ESTABLISHED and not self.is_datagram:
            self.send(Message.DREQ, time)
        elif stage == Stage.DREQ_RECEIVED:
            self.send(Message.DREP, time)
        elif stage in (Stage.REQ_RECEIVED, Stage.REP_SENT, Stage.REP_RECEIVED):
            self.send(Message.REJ, time, status=CONSUMER_REJECT)
        self._stop_retrying()

    def hear(self, mad: _Mad) -> None:
        stage, message = self.stage, mad.message
        if message in (Message.REP, Message.SIDR_REP) and stage == Stage.REQ_SENT:
            self.peer = mad.sender
            self.theirs = mad.parameters.as_received(
                LOOKUP_REPLY_DATA if self.is_datagram else REPLY_DATA
            )
            if self.is_datagram:
                self._settle(Stage.ESTABLISHED, Event.ESTABLISHED, 0, self.theirs)
            else:
                self._settle(Stage.REP_RECEIVED, Event.CONNECT_RESPONSE, 0, self.theirs)
        elif message == Message.REP and stage == Stage.ESTABLISHED:
            self.repeat()
        elif message == Message.REP and stage == Stage.CLOSED:
            self.peer = mad.sender
            self.send(Message.REJ, self._now(), status=_TIMED_OUT)
        elif message == Message.RTU:
            self.establish()
        elif message == Message.REJ and stage in (Stage.REQ_SENT, Stage.REP_SENT):
            event = Event.UNREACHABLE if self.is_datagram else Event.REJECTED
            self._settle(Stage.CLOSED, event, mad.reason, mad.parameters.as_received(REJECT_DATA))
        elif message == Message.DREQ and stage in (Stage.ESTABLISHED, Stage.REP_SENT):
            self._settle(Stage.DREQ_RECEIVED, Event.DISCONNECTED)
        elif message in (Message.DREQ, Message.DREP) and stage in (Stage.DREQ_SENT, Stage.CLOSED):
            if stage == Stage.DREQ_SENT:
                self._settle(Stage.CLOSED, Event.DISCONNECTED)
            if message == Message.DREQ:
                self.send(Message.DREP, self._now())

    def establish(self) -> None:
        if self.stage == Stage.REP_SENT:
            self._settle(Stage.ESTABLISHED, Event.ESTABLISHED)

    def repeat(self) -> None:
        """Answers a message that has come again."""
        if self._last:
            self._try(self._last, self._now(), None)

    def _now(self) -> int:
        assert self.device
        return self.device.wiring.timeline.time_of(self.process.launch.group)

    def _settle(
        self, stage: Stage, event: Event, status: int = 0, parameters: Parameters | None = None
    ) -> None:
        self._stop_retrying()
        self.stage = stage
        self.report(event, status, parameters or Parameters())

    def _try(self, mad: _Mad, time: int, retries: int | None) -> None:
        assert self.device
        timeline, group = self.device.wiring.timeline, self.process.launch.group
        timeline.with_fabric(group, time, partial(self._transmit, mad), self.process.order << 24)
        if retries is not None:
            later = time + _ANSWER_PS
            again = partial(self._try, mad, later, retries - 1) if retries else self._give_up
            self._retry = timeline.at(group, later, again, self.process.order)

    def _transmit(self, mad: _Mad) -> None:
        assert self.device
        assert self.far_device
        assert mad.inline
        if not self._path:
            vector = AddressVector(self.far_device, self.tos, 0)
            self._path = Path(self.device, self.process, vector, MANAGEMENT_QP, MANAGEMENT_QP)
        route, now = self._path.route(), self.device.wiring.network.clock.now
        self.device.counters["sent_pkts"] += 1
        route.post(datagram(route, mad, mad.inline), now)

    def _give_up(self) -> None:
        event = Event.DISCONNECTED if self.stage == Stage.DREQ_SENT else Event.UNREACHABLE
        self._settle(Stage.CLOSED, event, -errno.ETIMEDOUT)

    def _stop_retrying(self) -> None:
        if self._retry:
            self._retry.action, self._retry = None, None


class Manager(Receiver):
    """Takes a host's management datagrams, and keeps its ports."""

    def __init__(self, devices: list[Device]) -> None:
        self.devices = devices
        self.bound: dict[tuple[int, int], list[Endpoint]] = {}  # by port space and port
        self._answered: dict[Endpoint, Endpoint] = {}  # by the endpoint that asked
        for device in devices:
            device.demux.queue_pairs[MANAGEMENT_QP] = self

    def listener(self, space: int, port: int, device: Device | None) -> Endpoint | None:
        listeners = (e for e in self.bound.get((space, port), ()) if e.stage == Stage.LISTENING)
        return next((e for e in listeners if e.device in (None, device)), None)

    def receive(self, packet: Packet, now: int) -> None:
        mad = packet.frame.work if packet.frame else None
        if not isinstance(mad, _Mad):
            return
        if mad.message not in (Message.REQ, Message.SIDR_REQ):
            if mad.target:
                mad.target.hear(mad)
        elif mad.sender in self._answered:
            self._answered[mad.sender].repeat()
        else:
            self._hear_request(mad.sender, mad.parameters)

    def _hear_request(self, far: Endpoint, parameters: Parameters) -> None:
        assert far.far_device
        listener = self.listener(far.space, far.far_port, far.far_device)
        new = Endpoint((listener or far).process, far.space, far.is_datagram)
        new.device, new.far_device, new.peer = far.far_device, far.device, far
        new.port, new.far_port, new.tos, new.is_passive = far.far_port, far.port, far.tos, True
        new.theirs = parameters.as_received(LOOKUP_DATA if far.is_datagram else REQUEST_DATA)
        if listener:
            self._answered[far], new.stage = new, Stage.REQ_RECEIVED
            listener.adopt(new)
        else:
            now = far.far_device.wiring.timeline.time_of(far.process.launch.group)
            new.send(Message.REJ, now, status=_NO_LISTENER)

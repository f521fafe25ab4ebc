"""A reliable connection's queue pair, which has a requester and a responder."""

from testbed.engine.endpoint import SendQueue
from testbed.verbs import abi
from testbed.verbs.abi import Attribute, State
from testbed.verbs.device import AddressVector, Path
from testbed.verbs.queue_pair import NONE, QueuePair
from testbed.verbs.requester import Requester
from testbed.verbs.responder import Responder
from testbed.verbs.work import Work

_PORT_AND_RIGHTS = Attribute.PKEY_INDEX | Attribute.PORT | Attribute.ACCESS
TO_RECEIVE = (
    Attribute.AV
    | Attribute.PATH_MTU
    | Attribute.DEST_QPN
    | Attribute.RQ_PSN
    | Attribute.MAX_DEST_RD_ATOMIC
    | Attribute.MIN_RNR_TIMER
)
TO_SEND = (
    Attribute.TIMEOUT
    | Attribute.RETRY_CNT
    | Attribute.RNR_RETRY
    | Attribute.SQ_PSN
    | Attribute.MAX_RD_ATOMIC
)
_WHILE_SENDING = (
    Attribute.CUR_STATE | Attribute.ACCESS | Attribute.MIN_RNR_TIMER | Attribute.PATH_MIG_STATE
)


class Reliable(QueuePair):
    kind = abi.RC
    transitions = {  # noqa: RUF012
        (State.RESET, State.INIT): (_PORT_AND_RIGHTS, NONE),
        (State.INIT, State.INIT): (NONE, _PORT_AND_RIGHTS),
        (State.INIT, State.RTR): (TO_RECEIVE, Attribute.ACCESS | Attribute.PKEY_INDEX),
        (State.RTR, State.RTS): (TO_SEND, _WHILE_SENDING),
        (State.RTS, State.RTS): (NONE, _WHILE_SENDING),
    }

    _vector: AddressVector
    _ends: tuple[Requester, Responder] | None = None  # from RTR on

    def forget_spans(self) -> None:
        super().forget_spans()
        if self._ends:
            self._ends[1].forget_spans()

    def _aim(self, vector: AddressVector) -> None:
        self._vector = vector

    def _submit(self, work: Work) -> None:
        if self._ends:
            self._ends[0].submit(work)

    def _enter(self, state: State) -> None:
        if state == State.RTR:
            self._connect()
        elif state == State.RTS and self._ends:
            self._ends[0].start()
        elif self._ends:
            self._ends[0].stop()
            self._ends[1].stop()
            self.device.demux.queue_pairs.pop(self.number, None)
            self.device.wiring.on_reroute.pop(self, None)
            if state == State.RESET:
                self._ends[0].move_to(SendQueue())
                self._ends = None
        super()._enter(state)

    def _connect(self) -> None:
        far_qp = self.attributes[Attribute.DEST_QPN]
        path = Path(self.device, self.context.process, self._vector, self.number, far_qp)
        responder = Responder(self, path)
        requester = Requester(self, path, responder)
        responder.wake = requester.wake
        self._ends = requester, responder
        self.device.demux.queue_pairs[self.number] = requester

        def follow_path() -> None:
            responder.follow_path()
            requester.follow_path()

        if self.device.nic.bond or path.peer.nic.bond:
            self.device.wiring.on_reroute[self] = follow_path

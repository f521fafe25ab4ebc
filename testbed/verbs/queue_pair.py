"""What reliable and datagram queue pairs share: their states, queues and completions."""

import errno
import struct
from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

from testbed.core.units import NEVER
from testbed.verbs import abi, dma
from testbed.verbs.abi import AsyncEvent, Attribute, Failed, State, Status
from testbed.verbs.device import AddressVector, Device
from testbed.verbs.memory import Span
from testbed.verbs.process import Process
from testbed.verbs.protocol import Refused
from testbed.verbs.queues import Completion, CompletionQueue, EventPipe, Receive, ReceiveQueue
from testbed.verbs.rings import Ring
from testbed.verbs.scheduler import Scheduler
from testbed.verbs.work import Work

NONE = Attribute(0)
# By state and next state: the attributes that must be given, and those that may.
Transitions = dict[tuple[State, State], tuple[Attribute, Attribute]]

_WC_OPCODES = (1, 1, 0, 0, 2, 3, 4)  # by a work request's
# In struct ib_uverbs_modify_qp: each attribute's offset, format and range.
_FIELDS = {
    Attribute.QKEY: (72, "I", range(2**32)),
    Attribute.RQ_PSN: (76, "I", range(2**32)),
    Attribute.SQ_PSN: (80, "I", range(2**32)),
    Attribute.DEST_QPN: (84, "I", range(2**24)),
    Attribute.ACCESS: (88, "I", range(2**32)),
    Attribute.PKEY_INDEX: (92, "H", range(1)),
    Attribute.STATE: (96, "B", range(len(State))),
    Attribute.CUR_STATE: (97, "B", range(len(State))),
    Attribute.PATH_MTU: (98, "B", range(1, 6)),
    Attribute.MAX_RD_ATOMIC: (101, "B", range(abi.MOST_READS + 1)),
    Attribute.MAX_DEST_RD_ATOMIC: (102, "B", range(abi.MOST_READS + 1)),
    Attribute.MIN_RNR_TIMER: (103, "B", range(32)),
    Attribute.PORT: (104, "B", range(1, 2)),
    Attribute.TIMEOUT: (105, "B", range(32)),
    Attribute.RETRY_CNT: (106, "B", range(8)),
    Attribute.RNR_RETRY: (107, "B", range(8)),
}


@dataclass(eq=False)
class Context:
    """One process's use of one device."""

    scheduler: Scheduler
    device: Device
    process: Process
    events: EventPipe
    address_handles: dict[int, AddressVector]
    failed: dict["QueuePair", None]  # of the whole run: those that flush what is posted to them

    def notify(self) -> None:
        if self.process.pollers:
            self.scheduler.notify(self.process)

    def read(self, spans: list[Span], offset: int, size: int, fault: Status) -> bytearray:
        try:
            return dma.read(self.process.pid, spans, offset, size)
        except OSError as error:
            raise self._unpinned(error, fault) from None

    def write(self, spans: list[Span], offset: int, data: bytearray, fault: Status) -> None:
        try:
            dma.write(self.process.pid, spans, offset, data)
        except OSError as error:
            raise self._unpinned(error, fault) from None
        self.notify()

    def doubt_pinning(self) -> None:
        why = (
            "unmapped or protected memory that was still registered, which a NIC would have pinned"
        )
        self.scheduler.doubt(self.process, why)

    def _unpinned(self, error: OSError, fault: Status) -> Failed:
        if not isinstance(error, ProcessLookupError):
            self.doubt_pinning()
        return Failed(fault)


class Queues(NamedTuple):
    send: Ring
    receive: ReceiveQueue
    send_completions: CompletionQueue
    receive_completions: CompletionQueue


class QueuePair:
    transitions: ClassVar[Transitions]
    kind: ClassVar[int]

    def __init__(
        self, context: Context, domain: object, handle: int, queues: Queues, signals_all: bool
    ) -> None:
        """`handle` is the program's name for it."""
        self.context, self.device, self.domain, self.handle = (
            context,
            context.device,
            domain,
            handle,
        )
        self.queues, self.signals_all = queues, signals_all
        self.capacities: tuple[int, ...] = ()  # as in struct ibv_qp_cap
        self.number = self.device.new_qp_number()
        self.state = State.RESET
        self.attributes = dict.fromkeys(_FIELDS, 0)
        self.address = bytes(32)  # as the program gave it
        self.posted: deque[Work] = deque()  # taken from the ring, and not yet completed
        self._taken = 0
        self._completion_ps = self.device.nic.settings.model.completion_ps
        self._unreported: deque[tuple[int, Work]] = deque()  # successes, with when each shows
        for completions in (queues.send_completions, queues.receive_completions):
            completions.on_overflow[self] = lambda: self.fail(AsyncEvent.QP_FATAL)

    def modify(self, command: bytes) -> None:
        """Takes a struct ib_uverbs_modify_qp, and changes nothing unless all of it is allowed."""
        mask = Attribute(struct.unpack_from("I", command, 68)[0])
        given = {}
        for attribute, (offset, form, allowed) in _FIELDS.items():
            if mask & attribute:
                [given[attribute]] = struct.unpack_from(form, command, offset)
                if given[attribute] not in allowed:
                    raise Refused(errno.EINVAL, f"{given[attribute]} for {attribute.name}")
        state = State(given.get(Attribute.STATE, self.state))
        self._check_transition(state, mask)
        if mask & Attribute.AV:
            self._aim(AddressVector.of_queue_pair(self.device, command[:32]))
            self.address = command[:32]
        self.attributes |= given
        if state == State.ERROR:
            self.fail()
        elif state != self.state:
            self.state = state
            self._enter(state)

    def check_doorbell(self) -> None:
        """Refuses what was posted before the queue pair could send."""
        if self.state < State.RTS:
            self._taken = self.queues.send.consumer = self.queues.send.producer
            raise Refused(errno.EINVAL, f"a send on a queue pair in {self.state.name}")

    def ring_doorbell(self) -> None:
        """Takes the new work requests from the ring."""
        if self.state == State.RTS:
            for work in self._take_new():
                self._check(work)
                self._submit(work)
        if self.state > State.RTS:
            self.flush()

    def complete(self, status: Status) -> None:
        """Completes the oldest work request. A success takes the NIC's time to show."""
        work = self.posted.popleft()
        if status:
            if status != Status.WR_FLUSH_ERR:
                process = self.context.process
                process.launch.mishap = f"a work request on {process.host} ended in {status.name}"
            self._report_successes(NEVER)
        elif not (work.flags & abi.SIGNALED or self.signals_all):
            return
        elif self._completion_ps:
            wiring = self.device.wiring
            at = wiring.network.clock.now + self._completion_ps
            self._unreported.append((at, work))
            wiring.network.clock.call_at(at, partial(self._report_successes, at))
            wiring.timeline.note_idle()  # The fabric must not rest before then.
            return
        self._report(work, status)

    def locate(self, work: Work) -> list[Span]:
        """Checks a work request's keys, and notes where its memory lies."""
        access = abi.LOCAL_WRITE if work.opcode >= abi.READ else 0
        work.spans = self.device.locate(self.domain, work.sges, access, abi.LOCAL_FAULT)
        return work.spans

    def forget_spans(self) -> None:
        """Has the messages under way check their keys again, since some memory has gone."""
        for work in self.posted:
            work.spans = []

    def buffers(self, receive: Receive) -> list[Span]:
        domain = self.queues.receive.domain
        return self.device.locate(domain, receive.sges, abi.LOCAL_WRITE, Status.LOC_PROT_ERR)

    def fail_receive(self, receive: Receive, status: Status) -> None:
        completion = Completion(receive.wr_id, status, abi.WC_RECV, 0, 0, self.number)
        self.queues.receive_completions.add(completion)

    def fail(self, event: AsyncEvent | None = None) -> None:
        """Enters the error state, and flushes what is outstanding."""
        if self.state in (State.RESET, State.ERROR):
            return
        self.state = State.ERROR
        self.context.failed[self] = None
        if event is not None:
            self.context.events.post(self.handle, event)
        self._enter(State.ERROR)
        self.flush()
        if self.queues.receive.events:
            self.context.events.post(self.handle, AsyncEvent.QP_LAST_WQE_REACHED)

    def flush(self) -> None:
        """Completes what has been posted to a queue pair in error."""
        if self.state < State.SQE:
            return
        self._take_new()
        while self.posted:
            self.complete(Status.WR_FLUSH_ERR)
        if self.state == State.ERROR and not self.queues.receive.events:
            while receive := self.queues.receive.take():
                self.fail_receive(receive, Status.WR_FLUSH_ERR)

    def destroy(self) -> None:
        self.state = State.RESET
        self._enter(State.RESET)
        self.device.demux.queue_pairs.pop(self.number, None)
        for completions in (self.queues.send_completions, self.queues.receive_completions):
            completions.on_overflow.pop(self, None)
        self.queues.send.free()
        if not self.queues.receive.events:
            self.queues.receive.ring.free()

    def _aim(self, vector: AddressVector) -> None:
        """Takes the address of the peer."""

    def _submit(self, work: Work) -> None:
        raise NotImplementedError

    def _enter(self, state: State) -> None:
        if state == State.RESET:
            self.posted.clear()
            self._unreported.clear()
            self.context.failed.pop(self, None)
            self.attributes, self.address = dict.fromkeys(_FIELDS, 0), bytes(32)
            self._taken = self.queues.send.consumer = self.queues.send.producer
            if not self.queues.receive.events:
                self.queues.receive.ring.consumer = self.queues.receive.ring.producer

    def _report_successes(self, until: int) -> None:
        while self._unreported and self._unreported[0][0] <= until:
            self._report(self._unreported.popleft()[1], Status.SUCCESS)

    def _report(self, work: Work, status: Status) -> None:
        """Writes a CQE. As on a NIC, only that frees the send queue."""
        self.queues.send.consumer = work.index + 1
        opcode = _WC_OPCODES[work.opcode] if work.opcode < len(_WC_OPCODES) else 0
        completion = Completion(work.wr_id, status, opcode, work.length, 0, self.number)
        self.queues.send_completions.add(completion)

    def _take_new(self) -> list[Work]:
        ring, first = self.queues.send, self._taken
        self._taken = ring.producer
        new = []
        for index in range(first, first + ((self._taken - first) & ring.capacity)):
            new.append(work := Work())
            work.read_from(ring, index, self.kind == abi.UD)
        self.posted += new
        return new

    def _check(self, work: Work) -> None:
        """Notes why a work request cannot be sent. It fails when its turn comes."""
        is_answered = work.opcode >= abi.READ
        if work.opcode > abi.FETCH_AND_ADD or (is_answered and work.inline is not None):
            work.status = Status.LOC_QP_OP_ERR
        elif work.length > abi.LARGEST_MESSAGE or (work.opcode > abi.READ and work.length != 8):
            work.status = Status.LOC_LEN_ERR
        else:
            try:
                self.locate(work)
            except Failed as failure:
                work.status = failure.status

    def _check_transition(self, state: State, mask: Attribute) -> None:
        if state == State.SQD:
            raise Refused(errno.EOPNOTSUPP, "the SQD state, which it lacks")
        rule = self.transitions.get((self.state, state))
        if state == State.RESET or (state == State.ERROR and self.state != State.RESET):
            rule = NONE, NONE
        move = f"a move from {self.state.name} to {state.name}"
        if not rule:
            raise Refused(errno.EINVAL, move)
        required, optional = rule
        if missing := Attribute(required & ~int(mask)):
            raise Refused(errno.EINVAL, f"{move} without {missing.name}")
        if extra := Attribute(mask & ~int(required | optional | Attribute.STATE)):
            raise Refused(errno.EINVAL, f"{move} with {extra.name or hex(extra)}")

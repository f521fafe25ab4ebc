"""Watches a host's own end of a faulty link, where the switch cannot tell what got through."""

from testbed.linux.agent.conversations import Conversation, Conversations
from testbed.linux.agent.gate import Gate
from testbed.linux.agent.headers import HEADERS, IPV4, conversation_of, ends_of, hosts_by_address
from testbed.linux.agent.intake import Intake
from testbed.linux.agent.trace import SENT, Trace
from testbed.linux.lab import Lab
from testbed.linux.loop import Loop
from testbed.linux.tap import Tap

_SLOTS = 2048


class Doorstep:
    """Make it inside the host's namespace."""

    def __init__(
        self,
        lab: Lab,
        gate: Gate,
        intake: Intake | None,
        loop: Loop,
        conversations: Conversations,
        trace: Trace,
    ) -> None:
        self.intake = intake
        self.deadline_ns = 0
        self._gate, self._conversations, self._trace = gate, conversations, trace
        self._hosts = hosts_by_address(lab)
        self._leaving, self._arriving = (
            Tap(device, HEADERS, _SLOTS, int.from_bytes(IPV4))
            for device in (lab.veth(gate.port), lab.wire(gate.port))
        )
        loop.watch(self._leaving.fileno(), self._read_leaving)
        loop.watch(self._arriving.fileno(), self._read_arriving)

    def finish(self) -> int:
        """The number of frames that it missed."""
        self._read_leaving()
        self._read_arriving()
        return self._leaving.missed() + self._arriving.missed()

    def _read_leaving(self) -> None:
        for at_ns, _, size, _, frame in self._leaving.read_all():
            self._trace.note((at_ns, self._gate.port.index, SENT, size))
            frame = frame.ljust(HEADERS, b"\0")
            if conversation := self._conversation(frame):
                conversation.sent(frame, at_ns)

    def _read_arriving(self) -> None:
        for at_ns, _, size, pcp, frame in self._arriving.read_all():
            frame = frame.ljust(HEADERS, b"\0")
            priority = self._gate.classify(frame[15] >> 2, pcp)
            self._gate.counts.priorities[priority].rx_bytes += size
            if self.intake:
                self.intake.look(priority, at_ns)
            if at_ns <= self.deadline_ns and (conversation := self._conversation(frame)):
                conversation.delivered(frame, at_ns)

    def _conversation(self, frame: bytes) -> Conversation | None:
        return conversation_of(self._conversations, self._hosts, frame, *ends_of(frame))

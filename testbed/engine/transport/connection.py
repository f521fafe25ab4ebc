"""What the two ends of a RoCE reliable connection agree on."""

from bisect import bisect_right
from collections.abc import Callable
from operator import attrgetter

from testbed.core import opcodes
from testbed.core.flows import Flow
from testbed.core.opcodes import PSN_MASK
from testbed.core.qos import NicSettings
from testbed.core.units import NEVER
from testbed.engine.packet import FlowKey, Packet, PacketPool

_DEFAULT_MESSAGE = 2**30
_VERBS = {"write": opcodes.WRITE, "send": opcodes.SEND, "read": opcodes.READ_RESPONSE}

# Reads all that `ConnectionSettings` takes from a flow.
settings_key = attrgetter(
    "group", "verb", "stop_ps", "gap_ps", "timeout_ps", "rate_bps", "qps", "message", "payload"
)


class DeliveredBytes:
    """Payload delivered, by all the connections that share it."""

    def __init__(self) -> None:
        self.bytes = 0


class ConnectionSettings:
    """What connections that are alike share, since a run may have a million.

    A `posted` connection has its own, as its `message` changes from one packet to another.
    """

    def __init__(
        self, flow: Flow, sender: NicSettings, receiver: NicSettings, group: DeliveredBytes
    ) -> None:
        self.stop_ps, self.gap_ps = flow.stop_ps or NEVER, flow.gap_ps
        self.timeout_ps, self.posted, self._group = flow.timeout_ps, flow.posted, group
        self.cap_bps = float(max(flow.rate_bps // flow.qps, 1) if flow.rate_bps else NEVER)
        self.message, self.payload = flow.message or _DEFAULT_MESSAGE, flow.payload
        self.per_message = -(-self.message // self.payload)
        self._first, self._middle, self._last, self._only = _VERBS[flow.verb]
        # Of WRITEs and SENDs:
        self.reorder_window = min(sender.reorder_window, receiver.reorder_window)
        self.ack_every, self.message_ps = sender.ack_every, sender.model.message_interval_ps
        self.post_ps, self.repair_ps = sender.model.post_ps, sender.model.repair_ps
        self.ack_ps, self.nak_ps = receiver.model.ack_ps, receiver.model.nak_ps
        # Posted messages of one size form a run: its first packet, its first byte, and that size.
        self._runs: list[tuple[int, int, int]] | None = [] if flow.posted else None
        self._run_first = self._run_offset = self._posted_bytes = self._posted_size = 0
        self._run_end = NEVER

    def _post(self, first: int, size: int) -> None:
        if size != self._posted_size and self._runs is not None:
            self._runs.append((first, self._posted_bytes, size))
            self._posted_size, self._run_end = size, 0
        self._posted_bytes += size

    def _place_in_run(self, number: int) -> int:
        """Makes `message` and `per_message` those of the packet's run, and counts within it."""
        if (number < self._run_first or number >= self._run_end) and self._runs:
            following = bisect_right(self._runs, (number, NEVER, 0))
            self._run_first, self._run_offset, self.message = self._runs[following - 1]
            self._run_end = self._runs[following][0] if following < len(self._runs) else NEVER
            self.per_message = -(-self.message // self.payload)
        return number - self._run_first


class Connection:
    """One queue pair's share of a flow, and how it went.

    Packets are numbered from 0, and become 24-bit PSNs only on the wire.
    """

    def __init__(
        self,
        flow: Flow,
        number: int,
        data: FlowKey,
        answers: FlowKey,
        first_psn: int,
        settings: ConnectionSettings,
        on_end: Callable[[], None],
    ) -> None:
        self.data, self.answers, self.settings = data, answers, settings
        self.start_ps, self._first_psn, self.on_end = flow.start_ps, first_psn, on_end
        self.size = NEVER if flow.size is None or flow.posted else (flow.size + number) // flow.qps
        messages, rest = self.size // settings.message, self.size % settings.message
        self.packets = messages * settings.per_message + -(-rest // settings.payload)
        self.bytes_delivered = self.retransmitted = 0
        self.finished_at = NEVER
        self.completed = self.failed = False
        # Those beyond wait for other connections' data, or have yet to be posted.
        self.released = 0 if settings.posted else self.packets
        self.watched = NEVER  # `on_arrived` is told once this many have come, with no gap.
        self.on_arrived: Callable[[int], None] | None = None

    def post(self, size: int) -> None:
        """Releases one more message of a `posted` flow. The sender must then be woken."""
        self.settings._post(self.released, size)
        self.released += -(-size // self.settings.payload)

    def finish(self, now: int, completed: bool) -> None:
        """Must be called once, when the connection has completed, stopped or failed."""
        self.finished_at, self.completed = now, completed
        self.data.is_over = self.answers.is_over = True
        self.on_end()

    def psn(self, number: int) -> int:
        return (self._first_psn + number) & PSN_MASK

    def number(self, psn: int, near: int) -> int:
        """The packet nearest to `near` that has this PSN."""
        return near + ((psn - self.psn(near) + 0x800000) & PSN_MASK) - 0x800000

    def offset(self, number: int) -> int:
        """The bytes in all the packets before this one."""
        settings = self.settings
        in_run = settings._place_in_run(number)
        message = in_run // settings.per_message
        within = (in_run - message * settings.per_message) * settings.payload
        return min(settings._run_offset + message * settings.message + within, self.size)

    def data_packet(self, packets: PacketPool, number: int) -> Packet:
        settings = self.settings
        in_run = settings._place_in_run(number)
        message = in_run // settings.per_message
        segment = in_run - message * settings.per_message
        length = min(settings.message, self.size - message * settings.message)
        left = length - segment * settings.payload
        if left > settings.payload:
            opcode = settings._middle if segment else settings._first
        else:
            opcode = settings._last if segment else settings._only
        packet = packets.make(self.data, opcode, self.psn(number))
        packet.load(min(left, settings.payload))
        packet.virtual_address = settings._run_offset + message * settings.message
        packet.message_length = length
        return packet

    def ends_message(self, packet: Packet) -> bool:
        return packet.opcode == self.settings._last or packet.opcode == self.settings._only

    def deliver(self, packet: Packet) -> None:
        self.bytes_delivered += packet.payload
        self.settings._group.bytes += packet.payload

    def reach(self, arrived: int) -> None:
        if arrived >= self.watched and self.on_arrived is not None:
            self.on_arrived(arrived)

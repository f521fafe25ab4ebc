"""Obeys the pause frames that reach a port, by blocking and releasing its plugs."""

import socket
from dataclasses import replace
from functools import partial

from testbed.core.measurement import PortCounts, QueueCounts
from testbed.core.pause import Pause
from testbed.core.wire import PAUSE_QUANTUM_BYTES, transmission_ps
from testbed.linux.agent.context import AgentContext
from testbed.linux.agent.trace import PAUSED
from testbed.linux.loop import now_ns
from testbed.linux.netlink import plug_request
from testbed.linux.tc.elements import plug_number
from testbed.linux.tc.queues import PortQueues, frame_overhead, shaper_burst


class Gate:
    """Holds one port's queues while they are paused. Make it inside the port's namespace."""

    def __init__(self, context: AgentContext, queues: PortQueues) -> None:
        self.port = port = queues.port
        self._layout = layout = context.layout
        self._loop, self._lag, self._trace = context.loop, context.lag, context.trace
        self._netlink = context.netlink(port.node)
        self.ifindex = socket.if_nametoindex(layout.veth(port))
        self.counts = PortCounts(priorities={p: QueueCounts() for p in queues.priorities})
        self.control_frames = 0
        self.firsts_ns: dict[str, int] = {}
        self.pause_edges_ns: dict[int, list[int]] = {p: [] for p in queues.priorities}
        self.resumed_ns = dict.fromkeys(queues.priorities, 0)
        # How late the agent was in sending the frame now on its way here. A real switch is not
        # late, so that time comes out of the response.
        self.sent_late_ns = 0
        self.delay_ns = 0  # that a fault adds to the response
        self.down = False
        self._requests = {
            (priority, block): plug_request(self.ifindex, plug_number(priority), block=block)
            for priority in queues.priorities
            for block in (True, False)
        }
        lead_ps = transmission_ps(shaper_burst(port), port.rate_bps)
        self.response_ns = layout.wall_ns(port.qos.pause_response_ps - lead_ps)
        self._ns_per_byte = 8e9 / layout.wall_bps(port.rate_bps)
        overhead = frame_overhead(layout.fabric.opposite(port))
        self._least_on_link_ns = layout.wall_ns(port.delay_ps) + int(overhead * self._ns_per_byte)
        self._last_effect_ns = 0
        self._expiry_ns: dict[int, int] = {}  # of the priorities that are paused
        self._paused_since_ns: dict[int | None, int] = {}  # None stands for the whole port
        self._paused_ns = dict.fromkeys(queues.priorities, 0)  # in the pauses that have ended
        self._frozen = False

    @property
    def paused(self) -> list[int]:
        return list(self._expiry_ns)

    def classify(self, dscp: int, pcp: int | None) -> int:
        """Classifies as the port's filters do, which know only the priorities that have queues."""
        priority = self.port.qos.classify(dscp, pcp)
        return priority if priority in self.counts.priorities else 0

    def count_drops(self, priority: int, cause: str, number: int) -> None:
        for counts in (self.counts, self.counts.priorities[priority]):
            counts.drops[cause] = counts.drops.get(cause, 0) + number

    def time_on_link_ns(self, size: int) -> int:
        """Returns the time from when the peer begins to send a frame until it has arrived."""
        return self._least_on_link_ns + int(size * self._ns_per_byte)

    def sent_ns(self, size: int, arrived_ns: int) -> int:
        return arrived_ns - self.time_on_link_ns(size)

    def paused_so_far_ns(self, priority: int, at_ns: int) -> int:
        return self._paused_ns[priority] + max(
            at_ns - self._paused_since_ns.get(priority, at_ns), 0
        )

    def counts_so_far(self) -> PortCounts:
        """Returns a copy, with the pauses that have yet to end."""
        counts = replace(self.counts)
        counts.priorities = {p: replace(own) for p, own in counts.priorities.items()}
        for priority, since_ns in self._paused_since_ns.items():
            own = counts if priority is None else counts.priorities[priority]
            own.paused_ps += (now_ns() - since_ns) * 1000 // self._layout.time_scale
        return counts

    def set_link(self, *, down: bool) -> None:
        self.down = down
        for priority in self.paused:
            self._resume(priority)

    def on_frame(self, frame: bytes, arrived_ns: int) -> None:
        self.control_frames += 1
        pause = Pause.decode(frame)
        if pause is None or self.down:
            return
        self.counts.pause_rx += 1
        for priority in pause.quanta.keys() & self.counts.priorities.keys():
            self.counts.priorities[priority].pause_rx += 1
        if self.port.qos.flow_control == ("pfc" if pause.per_priority else "pause"):
            effect_ns = arrived_ns + self.response_ns + self.delay_ns - self.sent_late_ns
            self._last_effect_ns = effect_ns = max(effect_ns, self._last_effect_ns)
            self._loop.at(effect_ns, partial(self._obey, pause, effect_ns, arrived_ns))

    def freeze(self) -> None:
        """Holds every queue for good, so that counters can be read at rest."""
        for key in list(self._paused_since_ns):
            self._stop_timing(key)
        self._frozen = True
        self._set_all(block=True)

    def release(self) -> None:
        self._set_all(block=False)

    def _set_all(self, *, block: bool) -> None:
        for priority in self.counts.priorities:
            self._netlink.ask(self._requests[priority, block])

    def _obey(self, pause: Pause, effect_ns: int, arrived_ns: int) -> None:
        if self._frozen or self.down:
            return
        for priority, quanta in pause.quanta.items():
            if priority not in self.port.qos.pfc_rx or priority not in self.counts.priorities:
                continue
            if not quanta:
                self._resume(priority)
                continue
            if priority not in self._expiry_ns:
                self._netlink.ask(self._requests[priority, True])
                self._start_timing(priority)
            length_ps = transmission_ps(quanta * PAUSE_QUANTUM_BYTES, self.port.rate_bps)
            self._expiry_ns[priority] = expiry_ns = effect_ns + self._layout.wall_ns(length_ps)
            self._loop.at(expiry_ns, partial(self._expire, priority, expiry_ns))
        self._lag.lagged(now_ns() - max(effect_ns, arrived_ns))

    def _expire(self, priority: int, expiry_ns: int) -> None:
        if not self._frozen and self._expiry_ns.get(priority) == expiry_ns:
            self._resume(priority)
            self._lag.lagged(now_ns() - expiry_ns)

    def _resume(self, priority: int) -> None:
        if self._expiry_ns.pop(priority, None) is not None:
            self.resumed_ns[priority] = now_ns()
            self.pause_edges_ns[priority].append(self.resumed_ns[priority])
            self._stop_timing(priority)
            if not self._expiry_ns:
                self._stop_timing(None)
            self._netlink.ask(self._requests[priority, False])

    def _start_timing(self, priority: int) -> None:
        self._paused_since_ns[priority] = since_ns = now_ns()
        self.pause_edges_ns[priority].append(since_ns)
        if None not in self._paused_since_ns:
            self._paused_since_ns[None] = since_ns
            self._trace.note((since_ns, self.port.index, PAUSED, 1))

    def _stop_timing(self, priority: int | None) -> None:
        counts = self.counts if priority is None else self.counts.priorities[priority]
        paused_ns = now_ns() - self._paused_since_ns.pop(priority)
        counts.paused_ps += paused_ns * 1000 // self._layout.time_scale
        if priority is None:
            self._trace.note((now_ns(), self.port.index, PAUSED, 0))
        else:
            self._paused_ns[priority] += paused_ns

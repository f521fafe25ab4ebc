"""Counts what a switch holds from one ingress port, and pauses the peer when it is too much."""

import socket
from collections.abc import Callable
from functools import partial

from testbed.linux.agent.gate import Gate
from testbed.linux.lab import Lab
from testbed.linux.loop import Loop, now_ns
from testbed.linux.tap import frame_sender
from testbed.linux.tc.elements import CONTROL_PRIORITY
from testbed.model.pause import Pause
from testbed.model.wire import PAUSE_QUANTUM_BYTES, transmission_ps


class Pauser:
    """Sends a port's pause frames. Make it inside the port's namespace."""

    def __init__(self, lab: Lab, own: Gate, peer: Gate) -> None:
        self.port, self.counts = own.port, own.counts
        self.silenced = False
        self._own, self._peer = own, peer
        self._socket = frame_sender(lab.veth(own.port))
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_PRIORITY, CONTROL_PRIORITY)

    def send(self, pause: Pause, due_ns: int) -> None:
        if self.silenced:
            return
        self._peer.sent_late_ns = now_ns() - due_ns
        self._socket.send(pause.encode(self.port.mac))
        self._own.firsts_ns.setdefault("first_pause", due_ns)
        self.counts.pause_tx += 1
        for priority in pause.quanta.keys() & self.counts.priorities.keys():
            self.counts.priorities[priority].pause_tx += 1


class Occupancy:
    """Of a lossy priority: counted, and nothing more."""

    def __init__(self) -> None:
        self.bytes = self.peak = 0

    def add(self, size: int, at_ns: int) -> None:
        self.bytes += size
        if self.bytes > self.peak:
            self.peak = self.bytes

    def remove(self, size: int, at_ns: int) -> None:
        self.bytes -= size


class LosslessOccupancy(Occupancy):
    """Of one PFC priority or, with `priority` None, of a whole port under global pause."""

    def __init__(
        self, lab: Lab, pauser: Pauser, priority: int | None, loop: Loop, audit: Callable[[], None]
    ) -> None:
        """`audit` corrects the count for packets that were dropped unseen."""
        super().__init__()
        assert pauser.port.qos.thresholds
        self._thresholds = thresholds = pauser.port.qos.thresholds
        self._pauser, self._loop, self._audit = pauser, loop, audit
        self._xoff, self._xon = (
            Pause.of_link(quanta) if priority is None else Pause(True, {priority: quanta})
            for quanta in (thresholds.quanta, 0)
        )
        pause_ps = transmission_ps(thresholds.quanta * PAUSE_QUANTUM_BYTES, pauser.port.rate_bps)
        self._refresh_ns = lab.wall_ns(pause_ps // 2)
        self._refresh_at_ns: int | None = None  # set while the peer is paused

    def add(self, size: int, at_ns: int) -> None:
        super().add(size, at_ns)
        if self.bytes > self._thresholds.xoff and self._refresh_at_ns is None:
            self._pause(at_ns)

    def remove(self, size: int, at_ns: int) -> None:
        self.bytes -= size
        if self._refresh_at_ns is not None and self.bytes <= self._thresholds.xon:
            self._refresh_at_ns = None
            self._pauser.send(self._xon, at_ns)

    def _pause(self, due_ns: int) -> None:
        self._pauser.send(self._xoff, due_ns)
        self._refresh_at_ns = max(due_ns + self._refresh_ns, now_ns())
        self._loop.at(self._refresh_at_ns, partial(self._refresh, self._refresh_at_ns))

    def _refresh(self, due_ns: int) -> None:
        if self._refresh_at_ns == due_ns and not self._pauser.silenced:
            self._pause(due_ns)
            self._audit()

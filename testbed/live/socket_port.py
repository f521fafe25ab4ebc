"""Drives one priority of an engine NIC through a packet socket, so tc serialises and pauses."""

import contextlib
import fcntl
import socket
import sys
import termios
from collections.abc import Callable
from functools import partial

from testbed.engine import codec
from testbed.engine.endpoint import SendQueue
from testbed.fabric.graph import Port
from testbed.linux.lab import Lab
from testbed.linux.loop import Clock, Loop, now_ns
from testbed.linux.tap import frame_sender
from testbed.live.pace import WORST_WAKE_UP_PS
from testbed.model.units import NEVER
from testbed.model.wire import transmission_ps

_SKB_TAIL, _SKB_HEAD = 400, 256
_BATCH = 16
_MOST_IN_RESERVE = 2


class SocketPort:
    """Make it inside the host's namespace.

    The transport is given the exact time at which it was due, however late the process wakes.
    One socket for each priority, since a paused one fills its send buffer.
    """

    def __init__(
        self, lab: Lab, port: Port, queue: SendQueue, loop: Loop, lagged: Callable[[int], None]
    ) -> None:
        self._queue, self._loop, self._lagged = queue, loop, lagged
        self._macs = lab.fabric.opposite(port).mac + port.mac
        self._socket = frame_sender(lab.veth(port))
        # Linux wakes us when the buffer is half empty, and what is left must outlast a hiccup.
        # More would hold up ACKs, short flows and rate cuts, which a NIC puts on the wire next.
        frame_ns = max(lab.wall_ns(transmission_ps(port.largest_frame, port.rate_bps)), 1)
        reserve = min(WORST_WAKE_UP_PS // 1000 // frame_ns, _MOST_IN_RESERVE)
        charged = (1 << (port.largest_frame + _SKB_TAIL).bit_length()) + _SKB_HEAD
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, reserve * charged + _SKB_HEAD)
        self._room = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
        self._clock: Clock | None = None
        self._now = 0
        self._timer_at = NEVER
        self._full = False
        self._ip_id = 0

    def start(self, clock: Clock) -> None:
        self._clock = clock
        self.pump(0)

    def pump(self, earliest: int) -> None:
        """Sends what is due. Nothing that it sends may predate `earliest`."""
        self._now = max(self._now, earliest)
        clock = self._clock
        if clock is None or self._full:
            return
        wall_now = clock.scenario_ps(now_ns())
        for _ in range(_BATCH):
            due = max(self._queue.ready_at(), self._now)
            if due > wall_now or due >= clock.deadline_ps:
                break
            if not self._has_room():
                self._full = True
                self._loop.once_writable(self._socket.fileno(), partial(self._on_writable, clock))
                return
            self._now = due
            if packet := self._queue.next_packet(due):
                self._ip_id = self._ip_id % 0xFFFF + 1
                with contextlib.suppress(OSError):  # The link refused it, and has counted the drop.
                    self._socket.send(codec.encode(packet, self._macs, self._ip_id))
        due = max(self._queue.ready_at(), self._now)
        if due < min(self._timer_at, clock.deadline_ps):
            self._timer_at = due
            self._loop.at(clock.wall_ns(due), partial(self._on_timer, clock, due))

    def _on_timer(self, clock: Clock, due: int) -> None:
        if due == self._timer_at:
            self._timer_at = NEVER
            self._lagged(now_ns() - clock.wall_ns(due))
            self.pump(0)

    def _has_room(self) -> bool:
        held = int.from_bytes(fcntl.ioctl(self._socket, termios.TIOCOUTQ, bytes(4)), sys.byteorder)
        return held + 1 < self._room  # The kernel's own count starts at 1.

    def _on_writable(self, clock: Clock) -> None:
        self._full = False
        self.pump(clock.scenario_ps(now_ns()))

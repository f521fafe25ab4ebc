"""Runs the helpers that cost CPU time only while the lab is in use."""

import signal
from functools import partial

from testbed.linux.helper import Helper
from testbed.linux.lab import Lab
from testbed.linux.loop import now_ns
from testbed.live import ballast, pace
from testbed.live.canary import Canary

_AWAKE_NS = 3 * 10**9


class Wakefulness:
    """They are the canary and, in an emulated guest, the ballast."""

    def __init__(self, lab: Lab) -> None:
        tolerable_ns = 2 * lab.wall_ns(pace.tolerance_ps(lab.fabric.ports.values()))
        self._canary = Helper("the canary", lab.journal, partial(_Canary, tolerable_ns))
        self._ballast = None
        if ballast.is_needed():
            self._ballast = Helper("the ballast", lab.journal, ballast.spin)
        self._until_ns: int | None = None
        self.rouse()

    def rouse(self) -> None:
        if self._until_ns is None:
            self._set(awake=True)
        self._until_ns = now_ns() + _AWAKE_NS

    def review(self) -> float:
        """The share of the time since the last call in which programs were kept from a CPU."""
        if self._until_ns is None:
            return 0.0
        if now_ns() > self._until_ns:
            self._until_ns = None
            self._set(awake=False)
        return self._canary.call(_Canary.take_stalled_share)

    def _set(self, *, awake: bool) -> None:
        if self._ballast:
            self._ballast.identity.signal(signal.SIGCONT if awake else signal.SIGSTOP)
        self._canary.call(_Canary.set_awake, awake)


class _Canary(Canary):
    _awake = _has_timer = False
    _since_ns = 0

    def set_awake(self, awake: bool) -> None:
        self._awake = awake
        if awake and not self._has_timer:
            self._due_ns = self._since_ns = now_ns()
            self._wake()

    def take_stalled_share(self) -> float:
        lateness, since_ns, self._since_ns = self._lateness, self._since_ns, now_ns()
        stalled_ns, lateness.stalled_ns = lateness.stalled_ns, 0
        return min(stalled_ns / max(self._since_ns - since_ns, 1), 1.0)

    def _wake(self) -> None:
        self._has_timer = self._awake
        if self._awake:
            super()._wake()

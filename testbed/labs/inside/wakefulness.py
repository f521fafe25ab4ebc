"""Runs an emulated guest's ballast while the lab is in use, and lets the CPU rest otherwise."""

import signal

from testbed.linux.helper import Helper
from testbed.linux.journal import Journal
from testbed.linux.loop import now_ns
from testbed.live import ballast

_AWAKE_NS = 3 * 10**9


class Wakefulness:
    def __init__(self, journal: Journal) -> None:
        self._ballast = None
        if ballast.is_needed():
            self._helper = Helper("the ballast", journal, ballast.spin)  # It ends if we let go.
            self._ballast = journal.processes("helper")[-1]
        self._until_ns: int | None = now_ns() + _AWAKE_NS

    def rouse(self) -> None:
        if self._ballast and self._until_ns is None:
            self._ballast.signal(signal.SIGCONT)
        self._until_ns = now_ns() + _AWAKE_NS

    def doze(self) -> None:
        """If nothing has roused it for a while."""
        if self._ballast and self._until_ns and now_ns() > self._until_ns:
            self._ballast.signal(signal.SIGSTOP)
            self._until_ns = None

"""How long a program that polls waits between its turns on a CPU.

The scheduler favours a process that mostly sleeps, so only the poller's own accounts show this.
"""

from typing import NamedTuple

from testbed.linux.accounts import TURN_NS, account_of
from testbed.linux.loop import Loop, now_ns
from testbed.linux.programs.process import Program

_PERIOD_NS = 250 * 10**6
_LEAST_APART_NS = 10 * 10**6
_LOOKS_A_TRIP = 8


class _Look(NamedTuple):
    at_ns: int
    ran_ns: int
    waited_ns: int


class Turns:
    def __init__(self, program: Program, loop: Loop, round_trip_ns: int) -> None:
        self.longest_wait_ns = 0  # at least
        self._program, self._loop = program, loop
        self._apart_ns = min(max(round_trip_ns // _LOOKS_A_TRIP, _LEAST_APART_NS), _PERIOD_NS)
        self._last: _Look | None = None
        self._period_began: _Look | None = None
        self._look()

    def _look(self) -> None:
        began_ns = now_ns()
        account = account_of(self._program.pid) if self._program.running else None
        if account is None:
            return
        look = _Look(began_ns, *account)
        if last := self._last:
            # A wait enters the account when it ends. What cannot have fitted in since the last
            # look is therefore all of one wait, which an average would hide.
            spent_ns = look.ran_ns - last.ran_ns + look.waited_ns - last.waited_ns
            self._note(spent_ns - TURN_NS - (now_ns() - last.at_ns))
        first = self._period_began = self._period_began or look
        if look.at_ns - first.at_ns >= _PERIOD_NS:
            ran_ns, waited_ns = look.ran_ns - first.ran_ns, look.waited_ns - first.waited_ns
            self._note(waited_ns * TURN_NS // max(ran_ns, TURN_NS))
            self._period_began = look
        self._last = look
        self._loop.at(now_ns() + self._apart_ns, self._look)

    def _note(self, wait_ns: int) -> None:
        self.longest_wait_ns = max(self.longest_wait_ns, wait_ns)

"""How long a program that polls waits between its turns on a CPU.

The scheduler favours a process that mostly sleeps, so only the poller's own accounts show this.
"""

from testbed.linux.accounts import TURN_NS, Account, account_of
from testbed.linux.loop import Loop, now_ns
from testbed.linux.programs.process import Program

_PERIOD_NS = 250 * 10**6


class Turns:
    def __init__(self, program: Program, loop: Loop) -> None:
        self.longest_wait_ns = 0  # the average of its worst period
        self._program, self._loop = program, loop
        self._before: Account | None = None
        self._look()

    def _look(self) -> None:
        accounts = account_of(self._program.pid) if self._program.running else None
        if accounts is None:
            return
        if self._before:
            ran, waited = (now - then for now, then in zip(accounts, self._before, strict=True))
            self.longest_wait_ns = max(self.longest_wait_ns, waited * TURN_NS // max(ran, TURN_NS))
        self._before = accounts
        self._loop.at(now_ns() + _PERIOD_NS, self._look)

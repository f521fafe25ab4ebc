"""How long the machine's other work keeps users' commands waiting for a CPU.

A wait is put down to other work in proportion to the CPU time that the run itself did not get.
So commands that only crowd one another, as pollers do, are not held to have been disturbed.
"""

import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

from testbed.linux.accounts import TURN_NS, Account, account_of, sleeps_of, threads_under
from testbed.linux.loop import now_ns
from testbed.linux.programs.process import Program, Stage

_PERIOD_NS = 40 * 10**6
_LOOKS_APART = 20  # times the CPU time of a look, so that many programs make them rarer


@dataclass
class Tally:
    """Of a program and its descendants, over a spell of the wall clock."""

    spell_ns: int = 0
    ran_ns: int = 0
    waited_ns: float = 0  # for other work
    turns: float = 0  # on a CPU

    def since(self, earlier: "Tally") -> "Tally":
        return Tally(
            self.spell_ns - earlier.spell_ns,
            self.ran_ns - earlier.ran_ns,
            self.waited_ns - earlier.waited_ns,
            self.turns - earlier.turns,
        )


class Watched:
    """One program, and the spell in which its host sent or received."""

    def __init__(self, pid: int, interface: str) -> None:
        self._pid, self._interface = pid, interface
        self.whole, self._began_ns = Tally(), now_ns()
        self._packets = _packets_on(pid, interface)
        self._lost_ns = 0  # to any work, its own too
        self._sleeps: dict[int, int] = {}
        self._first: Tally | None = None
        self._last: Tally | None = None

    @property
    def in_traffic(self) -> Tally | None:
        """None if there was none. It leaves out the period in which the traffic began."""
        return self._last.since(self._first) if self._first and self._last else None

    def add(self, spent: dict[int, Account], others_share: float) -> None:
        whole, period_ns = self.whole, now_ns() - self._began_ns - self.whole.spell_ns
        whole.spell_ns += period_ns
        own = {thread: spent[thread] for thread in spent.keys() & threads_under(self._pid)}
        weight = self._weight([account.waited_ns for account in own.values()], period_ns)
        for thread, (ran_ns, waited_ns) in own.items():
            sleeps = sleeps_of(thread)
            whole.ran_ns += ran_ns
            whole.waited_ns += waited_ns * weight * others_share
            whole.turns += max(sleeps - self._sleeps.get(thread, 0), ran_ns / TURN_NS) * weight
            self._sleeps[thread] = sleeps
        if (packets := _packets_on(self._pid, self._interface)) > self._packets:
            self._packets, self._last = packets, replace(whole)
            self._first = self._first or self._last

    def _weight(self, waits_ns: list[int], period_ns: int) -> float:
        """Threads wait side by side, so together they lose no more than the time that passes.

        One wait may outlast the period, since it enters the account only when it ends.
        """
        most_ns = min(max([period_ns, *waits_ns]), self.whole.spell_ns - self._lost_ns)
        lost_ns = min(sum(waits_ns), max(most_ns, 0))
        self._lost_ns += lost_ns
        return lost_ns / sum(waits_ns) if any(waits_ns) else 1


class Crowding:
    """For the worker, whose descendants all the run's processes are."""

    def __init__(self, stage: Stage) -> None:
        self._lab, self._loop = stage.lab, stage.loop
        self._clients: list[Program] = []  # that were running at the last look
        self._watched: dict[Program, Watched] = {}
        self._accounts: dict[int, Account] = {}
        self._looked_ns = 0

    def watch(self, client: Program, server: Program | None) -> list[Watched]:
        self._clients.append(client)
        if len(self._clients) == 1:
            self._look()
        programs = [client, server] if server else [client]
        for program in programs:
            if program not in self._watched:  # A server may have several clients.
                interface = self._lab.veth(self._lab.fabric.hosts[program.host].port)
                self._watched[program] = Watched(program.pid, interface)
        return [self._watched[program] for program in programs]

    def _look(self) -> None:
        began_ns, used_ns, before = now_ns(), time.thread_time_ns(), self._accounts
        self._accounts = {t: a for t in threads_under(os.getpid()) if (a := account_of(t))}
        spent = {t: _since(a, before.get(t)) for t, a in self._accounts.items()}
        offered_ns = (began_ns - self._looked_ns) * len(os.sched_getaffinity(0))
        others_share = max(1 - sum(one.ran_ns for one in spent.values()) / offered_ns, 0)
        self._looked_ns = began_ns
        for program, watched in self._watched.items():
            if program.running:
                watched.add(spent, others_share)
        cost_ns = time.thread_time_ns() - used_ns
        self._clients = [client for client in self._clients if client.running]
        if self._clients:
            self._loop.at(now_ns() + max(_PERIOD_NS, cost_ns * _LOOKS_APART), self._look)


def _since(account: Account, earlier: Account | None) -> Account:
    if earlier is None or earlier.ran_ns > account.ran_ns:  # a new thread, perhaps with an old id
        return account
    return Account(account.ran_ns - earlier.ran_ns, account.waited_ns - earlier.waited_ns)


def _packets_on(pid: int, interface: str) -> int:
    try:
        table = Path(f"/proc/{pid}/net/dev").read_text()
    except OSError:
        return 0
    counts = table.partition(f"{interface}:")[2].split()
    return int(counts[1]) + int(counts[9]) if counts else 0

"""Finds the ports that let nothing through when the run ended, and that no route avoids."""

from functools import cached_property
from typing import NamedTuple

from testbed.core.faults import CreditLoss, LinkDown, Loss
from testbed.core.flows import Flow
from testbed.fabric.nic_choice import failed_over
from testbed.fabric.routing import Reachability
from testbed.results.findings.evidence import Evidence, Queue
from testbed.results.findings.phrases import about_time, link_ends
from testbed.results.findings.waits import queues_of

_REPAIR = "Repair the link: remove its entry from 'faults', or give that a 'stop'"


class DeadEnd(NamedTuple):
    since_ps: int
    cause: str
    fix: str
    rerouted: bool = False  # Routes avoid it, wherever there is another path.


class DeadEnds:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._by_port: dict[str, DeadEnd] = {}
        self._by_queue: dict[Queue, DeadEnd] = {}
        self._down: set[str] = set()
        self._add_faults()
        self._add_tripped_watchdogs()

    def of(self, flow: Flow) -> DeadEnd | None:
        """Finds the first dead end that the flow's data or its ACKs run into."""
        if not self._by_port and not self._by_queue:
            return None
        for queue in queues_of(self._evidence, flow):
            found = self._by_port.get(queue[0])
            if found and not (found.rerouted and self._has_another_path(flow)):
                return found
            if found := self._by_queue.get(queue):
                return found
        return None

    def _add_faults(self) -> None:
        end = self._evidence.measurement.end_ps
        for fault in self._evidence.fabric.faults:
            if fault.start_ps >= end or (fault.stop_ps is not None and fault.stop_ps < end):
                continue
            port, far = self._evidence.fabric.ports[fault.port], self._evidence.far_end(fault.port)
            since = f"from {about_time(fault.start_ps)} on"
            if isinstance(fault, LinkDown):
                cause = f"the link between {link_ends(port)} was down {since}"
                rerouted = fault.reroute_ps is not None
                fix = "Give the link_down fault a 'stop', or give the flow another path"
                fix += "" if rerouted else " and the fault a 'reroute'"
                for name in (port.name, far.name):
                    self._by_port[name] = DeadEnd(fault.start_ps, cause, fix, rerouted)
                    self._down.add(name)
            elif isinstance(fault, CreditLoss) and fault.probability >= 1:
                cause = f"{far.name} got no credit updates {since}"
                self._by_port[far.name] = DeadEnd(fault.start_ps, cause, _REPAIR)
            elif isinstance(fault, Loss) and fault.probability >= 1:
                cause = f"the link from {port.name} lost every packet {since}"
                self._by_port[port.name] = DeadEnd(fault.start_ps, cause, _REPAIR)

    def _add_tripped_watchdogs(self) -> None:
        """Adds the watchdogs that drop all traffic for a host whose storm still lasts."""
        evidence = self._evidence
        events = evidence.measurement.events
        last_trips = {e.where[0]: e.time_ps for e in events if e.kind == "watchdog_trip"}
        for (name, priority), pauses in evidence.pauses.items():
            counts = evidence.queue((name, priority))
            tripped = counts.watchdog_trips > counts.watchdog_restores
            if tripped and pauses.lasts and evidence.faces_host(name):
                host, since_ps = evidence.fabric.ports[name].peer, last_trips.get(name, 0)
                cause = f"the watchdog of {name} dropped its packets from {about_time(since_ps)} on"
                fix = f"End the pause storm of {host}: see the pause_storm finding"
                self._by_queue[name, priority] = DeadEnd(since_ps, cause, fix)

    def _has_another_path(self, flow: Flow) -> bool:
        fabric, left = self._evidence.fabric, self._reachability
        pairs = ((nics[0], nics[-1]) for nics in self._evidence.nic_pairs(flow))
        return all(
            left.distance(*failed_over(fabric, pair, left, "", flow.posted)) for pair in pairs
        )

    @cached_property
    def _reachability(self) -> Reachability:
        return Reachability(self._evidence.fabric, self._down)

"""Where the cables of all real hosts meet the modelled fabric."""

import socket
from collections.abc import Sequence
from functools import partial

from testbed.engine.network import Network
from testbed.engine.workload import Workload
from testbed.linux import namespaces
from testbed.linux.lab import Lab
from testbed.linux.loop import Clock, Loop, now_ns
from testbed.linux.tap import Tap
from testbed.live.hybrid import scale
from testbed.live.hybrid.host import RealHost
from testbed.live.hybrid.pacer import Lateness, Pacer
from testbed.live.hybrid.switchboard import Switchboard
from testbed.model.flows import Flow
from testbed.model.wire import UNTAGGED, VLAN_TAG

_SLOTS_FOR_A_HOST, _FEWEST_SLOTS, _MOST_SLOTS = 128, 1024, 8192


class Edge:
    def __init__(
        self, lab: Lab, flows: Sequence[Flow], network: Network, workload: Workload, loop: Loop
    ) -> None:
        ports = [port for ports in lab.ports_by_namespace.values() for port in ports]
        cushion_ps = scale.tolerance_ps(lab.fabric, flows)
        self.lateness = Lateness()
        self._virtual, self._loop = network.clock, loop
        self._grain_ps = scale.grain_ps(lab.fabric, flows)
        self._clock = Clock(0, lab.time_scale, 0)
        self._hosts = {
            p.node: RealHost(lab, network.hosts[p.node], lab.stamps(p.node, flows), cushion_ps)
            for p in ports
        }
        self.switchboard = Switchboard(network, workload, self._hosts, self._wall_ns, self._was_due)
        self._missed = 0
        keep = max((port.largest_frame for port in ports), default=0) + VLAN_TAG
        slots = min(max(_SLOTS_FOR_A_HOST * len(ports), _FEWEST_SLOTS), _MOST_SLOTS)
        with namespaces.inside(lab.edge):
            self._tap = Tap(None, keep, slots, arriving=True)
            self._cables = {socket.if_nametoindex(lab.wire(p)): self._hosts[p.node] for p in ports}

    def start(self, clock: Clock) -> Pacer:
        """What the hosts have sent so far enters the fabric at time 0."""
        self._clock = clock
        pacer = Pacer(self._virtual, clock, self._loop, self._grain_ps, self._read, self._refill)
        self._loop.watch(self._tap.fileno(), pacer.turn)
        if self._hosts:  # Even a run with no packets at all shows whether timers are kept.
            self._virtual.call_at(0, partial(self._was_due, 0))
        return pacer

    def unstick(self) -> None:
        """A packet larger than any frame, which Linux splits only later, may need a full bucket."""
        for host in self._hosts.values():
            host.make_room(thoroughly=True)

    def lost_frames(self) -> int:
        self._missed += self._tap.missed()
        return self._missed + sum(host.refused_frames for host in self._hosts.values())

    def _read(self) -> None:
        for at_ns, ifindex, _, pcp, frame in self._tap.read_all():
            host = self._cables[ifindex]
            take = partial(self.switchboard.take, host, frame, UNTAGGED if pcp is None else pcp)
            self._virtual.call_at(self._clock.scenario_ps(min(at_ns, now_ns())), take)

    def _refill(self, due_ps: int) -> None:
        for host in self._hosts.values():
            if host.make_room():
                self._was_due(due_ps)

    def _wall_ns(self, time_ps: int) -> int:
        return self._clock.wall_ns(time_ps)

    def _was_due(self, time_ps: int) -> None:
        self.lateness.note(now_ns() - self._clock.wall_ns(time_ps))

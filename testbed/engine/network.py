"""The modelled fabric: every port, joined up and on one clock."""

import statistics
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial

from testbed.core.measurement import Event
from testbed.core.wire import transmission_ps
from testbed.engine.clock import Clock
from testbed.engine.host_port import HostPort
from testbed.engine.nic import Nic
from testbed.engine.packet import Packet
from testbed.engine.parts import PortClass, extension_parts
from testbed.engine.pausing import pausing_of
from testbed.engine.port import Port
from testbed.engine.prefetch import enable_prefetch
from testbed.engine.switch.buffer import Buffer
from testbed.engine.switch.forwarding import SwitchPort
from testbed.engine.switch.paths import Adaptive, Attachment, Flowlets, ForwardingTable, Spray
from testbed.engine.switch.queue import Queue
from testbed.engine.switch.watchdog import WatchdogPauseTimer
from testbed.fabric.graph import Fabric, Routes, Switch
from testbed.fabric.round_trip import RoundTrips
from testbed.fabric.routing import Reachability

# Pending events, as with some 50 busy hosts. A smaller fabric mostly fits the cache.
_FEWEST_TO_PREFETCH = 1024

_FORWARDING_TABLES: dict[str, type[ForwardingTable]] = {
    "ecmp": ForwardingTable,
    "flowlet": Flowlets,
    "spray": Spray,
    "adaptive": Adaptive,
    **extension_parts().forwarding_tables,
}
_SWITCH_PORTS: dict[str, PortClass] = {"ethernet": SwitchPort, **extension_parts().switch_ports}


class Network:
    def __init__(self, fabric: Fabric, nics: Mapping[str, Nic], seed: int) -> None:
        plans = fabric.ports.values()
        hops = (p.transit_ps + transmission_ps(p.largest_frame, p.rate_bps) for p in plans)
        self.fabric, self.seed = fabric, seed
        self.clock = Clock(min(statistics.median_high(hops), 1 << 50))
        enable_prefetch(self.clock, _FEWEST_TO_PREFETCH)
        self._at_start: list[Callable[[], None]] | None = []
        self.clock.call_at(0, self._start)  # before any port asks for its first turn
        self.events: list[Event] = []
        self.on_reroute: Callable[[Reachability], None] = lambda _: None
        self.nics = {name: self._host_port(nics[name]) for name in fabric.nics}
        self.ports: dict[str, Port] = {port.plan.name: port for port in self.nics.values()}
        self.buffers = {name: Buffer(switch) for name, switch in fabric.switches.items()}
        self._round_trips = RoundTrips(fabric)
        self._edges = [nic.port.peer for nic in fabric.nics.values()]
        self._detours: dict[str, Routes] = {}
        self._port_lists: dict[int, list[Port]] = {}
        attached: list[Attachment] = []
        self.paths = {name: self._add_switch(s, attached) for name, s in fabric.switches.items()}
        for end in self.ports.values():
            end.peer = self.ports[end.plan.peer_port]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(self._edges))}
        for port, edge in zip(self.nics.values(), self._edges, strict=True):
            attached.append(Attachment(numbers[edge], self.paths.get(edge), port.peer))
            if (others := fabric.hosts[port.plan.node].nics)[1:]:
                port.siblings = [self.nics[nic.name] for nic in others if nic is not port.nic.plan]
            port.attend()

    def call_at(self, at: int, action: Callable[[], None]) -> None:
        """Does as the clock's, but what is due at time 0 goes ahead of the first packets."""
        if at == 0 and self._at_start is not None:
            self._at_start.append(action)
        else:
            self.clock.call_at(at, action)

    def route_around(self, down: Collection[str]) -> None:
        """Avoids the ports in `down`. A switch with no path left to a NIC keeps its usual one."""
        reachability = Reachability(self.fabric, down)
        self._detours, self._port_lists = reachability.routes, {}
        for paths in self.paths.values():
            paths.forget()
        for port in self.ports.values():
            port.routes_version += 1
        self.on_reroute(reachability)

    def packets_under_way(self) -> Iterator[Packet]:
        """Yields the packets that are on a link or in a switch."""
        yield from (event for event in self.clock.pending() if isinstance(event, Packet))
        for port in self.ports.values():
            for lane in port.lanes:
                yield from lane.packets if isinstance(lane, Queue) else ()
        for switch in self.paths.values():
            yield from switch.packets_held()

    def _start(self) -> None:
        actions, self._at_start = self._at_start, None
        for action in actions or ():
            action()

    def _host_port(self, nic: Nic) -> HostPort:
        make_port = extension_parts().host_ports.get(nic.plan.port.qos.flow_control, HostPort)
        return make_port(nic, self.clock)

    def _add_switch(self, switch: Switch, attached: list[Attachment]) -> ForwardingTable:
        salt = zlib.crc32(f"{self.seed} {switch.name}".encode())
        paths = _FORWARDING_TABLES[switch.load_balancing](
            attached, partial(self._look_up, switch), salt
        )
        paths.configure(switch)
        make_port = _SWITCH_PORTS[switch.kind]
        for plan in switch.ports:
            port = make_port(plan, self.clock, self.buffers[switch.name], paths, self.seed)
            self.ports[plan.name] = port
            if plan.qos.trims:
                port.trim_above = self._round_trips.trim_threshold(plan)
            if plan.qos.watchdog:
                for priority in sorted(plan.qos.pfc_rx):
                    queue = port.lane(priority)
                    assert isinstance(queue, Queue)
                    hold = WatchdogPauseTimer(queue, plan.qos.watchdog, self.events)
                    pausing_of(port).holds[priority] = hold
        for nic, plan in switch.static_routes.items():
            paths.static[self.fabric.nics[nic].index] = self.ports[plan.name]
        return paths

    def _look_up(self, switch: Switch, nic: int) -> list[Port]:
        edge = self._edges[nic]
        detour = self._detours[switch.name].get(edge) if self._detours else None
        plans = detour or switch.routes[edge]
        # Most of a switch's entries are one tuple, and one list for all stays in the cache.
        if id(plans) not in self._port_lists:
            self._port_lists[id(plans)] = [self.ports[plan.name] for plan in plans]
        return self._port_lists[id(plans)]

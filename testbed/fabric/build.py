"""From a scenario to a fabric whose every port has its settings resolved."""

import functools
from pathlib import Path

from testbed.fabric.buffers import PortBuffers, divide_memory
from testbed.fabric.cabling import Cabling, cable, is_host
from testbed.fabric.faults import place_faults
from testbed.fabric.graph import Fabric, Host, Port, Switch
from testbed.fabric.headroom import required_headroom, standard_response_ps
from testbed.fabric.nics import nic_settings
from testbed.fabric.overrides import Overrides, merged
from testbed.fabric.routing import add_static_routes, longest_round_trip_ps, shortest_routes
from testbed.model.errors import SettingError
from testbed.model.pause import PRIORITIES
from testbed.model.qos import Marking, NicSettings, PortQos, Watchdog, lossless_priorities
from testbed.model.units import format_size
from testbed.model.wire import ETHERNET_HEADER
from testbed.scenario import buffers, devices
from testbed.scenario.document import KeyPath
from testbed.scenario.schema import Scenario
from testbed.scenario.topology import Link, LinkChange

_CABLE_METRES_PER_SECOND = 198_000_000

_End = tuple[str, str]
_Resolved = tuple[int, int, int, PortQos]  # a port's rate, delay, MTU and QoS


def build_fabric(scenario: Scenario, folder: Path) -> Fabric:
    """`folder` is where the scenario's own files are."""
    cabling = cable(scenario.topology)
    builder = _Builder(scenario, cabling)
    ends = [(node, peer) for node, peers in cabling.neighbours.items() for peer in peers]
    ports = {":".join(end): builder.port(index, end) for index, end in enumerate(ends)}
    fabric = Fabric({}, {}, ports)
    for node, peers in cabling.neighbours.items():
        if not is_host(node):
            fabric.switches[node] = builder.switch(tuple(ports[f"{node}:{p}"] for p in peers))
    for node in sorted(filter(is_host, cabling.neighbours), key=lambda host: int(host[1:])):
        port = ports[f"{node}:{cabling.neighbours[node][0]}"]
        fabric.hosts[node] = Host(node, len(fabric.hosts), port, builder.nic(port, fabric, folder))
    for name, routes in shortest_routes(fabric).items():
        fabric.switches[name].routes.update(routes)
    add_static_routes(fabric, scenario.topology.routes)
    fabric.faults.extend(place_faults(scenario, fabric))
    return fabric


class _Builder:
    """Ports that no override or link tells apart share one set of settings."""

    def __init__(self, scenario: Scenario, cabling: Cabling) -> None:
        self._scenario = scenario
        self._overrides = Overrides(scenario.overrides, cabling)
        self._changes: dict[_End, LinkChange] = {}
        for one, other, change in cabling.links:
            if change and change.model_fields_set:
                self._changes[one, other] = self._changes[other, one] = change
        self._resolved: dict[object, _Resolved] = {}
        self._nics: dict[object, NicSettings] = {}

    def port(self, index: int, end: _End) -> Port:
        matches = self._overrides.matching(end), self._overrides.matching(_far(end))
        likeness = (*map(is_host, end), matches, id(self._changes.get(end)))
        if likeness not in self._resolved:
            self._resolved[likeness] = self._resolve(end)
        return Port(index, end[0], end[1], *self._resolved[likeness])

    def switch(self, ports: tuple[Port, ...]) -> Switch:
        end = (ports[0].node, ports[0].peer)
        settings = self._settings(end)
        memory = divide_memory(settings, ports, self._origin(end, "buffer"))
        return Switch(end[0], ports, settings.buffer, memory)

    def nic(self, port: Port, fabric: Fabric, folder: Path) -> NicSettings:
        end = (port.node, port.peer)
        likeness = self._overrides.matching(end), port.rate_bps
        if likeness not in self._nics:
            self._nics[likeness] = nic_settings(
                self._overrides.apply(self._scenario.nic, end),
                port.rate_bps,
                folder,
                functools.partial(longest_round_trip_ps, fabric),
                self._origin(end, "congestion_control", "nic"),
            )
        return self._nics[likeness]

    def _resolve(self, end: _End) -> _Resolved:
        link = self._overrides.apply(self._link(end), end, _far(end))
        delay = link.delay
        if link.length is not None:
            delay = link.length * 10**9 // _CABLE_METRES_PER_SECOND
        own = self._settings(end)
        if both := set(own.scheduler.strict) & set(own.scheduler.weights):
            section = "nic" if is_host(end[0]) and self._scenario.nic.scheduler else "switch"
            where = self._origin(end, "scheduler", section)
            raise SettingError(where, f"priority {min(both)} is strict, so it takes no weight")
        common = functools.partial(
            PortQos,
            trust=own.trust,
            dscp_priorities=tuple(own.dscp_map.get(dscp, dscp // 8) for dscp in range(64)),
            flow_control=own.flow_control,
            pfc_priorities=frozenset(own.pfc.priorities),
            pause_response_ps=_response_ps(own, link.rate),
            strict=frozenset(own.scheduler.strict),
            weights=tuple(own.scheduler.weights.get(priority, 1) for priority in PRIORITIES),
        )
        if is_host(end[0]):
            return link.rate, delay, self._mtu(end), common()
        frame = max(self._mtu(end), self._mtu(_far(end))) + ETHERNET_HEADER
        response = _response_ps(self._settings(_far(end)), link.rate)
        required = required_headroom(link.rate, delay, response, frame, own.cell or 1)
        memory = PortBuffers(own, frame, required, functools.partial(self._origin, end))
        qos = common(
            thresholds=memory.thresholds(own.pfc, self._origin(end, "pfc")),
            marking=self._marking(end, own.ecn),
            groups=tuple(memory.groups(lossless_priorities(own.flow_control, own.pfc.priorities))),
            queues=tuple(memory.queues()) if own.queues else (),
            watchdog=Watchdog(own.watchdog.detect, own.watchdog.restore) if own.watchdog else None,
        )
        return link.rate, delay, self._mtu(end), qos

    def _link(self, end: _End) -> Link:
        topology = self._scenario.topology
        uplink = None if any(map(is_host, end)) else topology.uplink
        return merged(merged(topology.link, uplink), self._changes.get(end))

    def _mtu(self, end: _End) -> int:
        return self._overrides.apply(self._link(end), end).mtu

    def _origin(self, end: _End, key: str, section: str = "switch") -> KeyPath:
        return self._overrides.origin(end, key, (section, key))

    def _settings(self, end: _End) -> devices.Switch:
        """A host's port takes what its NIC leaves out from the switch port opposite."""
        if not is_host(end[0]):
            return self._overrides.apply(self._scenario.switch, end)
        nic = self._scenario.nic
        shared = set(devices.Nic.model_fields) & set(devices.Switch.model_fields)
        own = {key: value for key in shared if (value := getattr(nic, key)) is not None}
        if nic.pfc:
            own["pfc"] = buffers.Pfc(priorities=nic.pfc.priorities)
        return self._overrides.apply(self._settings(_far(end)).model_copy(update=own), end)

    def _marking(self, end: _End, ecn: devices.Ecn | None) -> Marking | None:
        if ecn is None:
            return None
        if ecn.min > ecn.max:
            sizes = f"min ({format_size(ecn.min)}) is above max ({format_size(ecn.max)})"
            raise SettingError(self._origin(end, "ecn"), f"{sizes}: lower it, or raise max")
        return Marking(ecn.min, ecn.max, ecn.probability, frozenset(ecn.priorities))


def _far(end: _End) -> _End:
    return end[1], end[0]


def _response_ps(settings: devices.Switch, rate: int) -> int:
    given = settings.pause_response
    return standard_response_ps(rate) if given == "auto" else given

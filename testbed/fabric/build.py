"""From a scenario to a fabric whose every port has its settings resolved."""

from testbed.fabric.cabling import Cabling, cable, is_host
from testbed.fabric.graph import Fabric, Host, Port, Switch
from testbed.fabric.headroom import required_headroom, standard_response_ps
from testbed.fabric.overrides import Overrides, merged
from testbed.model.errors import SettingError
from testbed.model.pause import PRIORITIES
from testbed.model.qos import DcqcnSettings, Marking, NicSettings, PortQos, Thresholds
from testbed.model.units import format_size
from testbed.model.wire import ETHERNET_HEADER
from testbed.scenario import devices
from testbed.scenario.schema import Scenario
from testbed.scenario.topology import Link

_CABLE_METRES_PER_SECOND = 198_000_000

_End = tuple[str, str]


def build_fabric(scenario: Scenario) -> Fabric:
    cabling = cable(scenario.topology)
    builder = _Builder(scenario, cabling)
    ends = [(node, peer) for node, peers in cabling.neighbours.items() for peer in peers]
    ports = {":".join(end): builder.port(index, end) for index, end in enumerate(ends)}
    hosts: dict[str, Host] = {}
    switches: dict[str, Switch] = {}
    for node in sorted(filter(is_host, cabling.neighbours), key=lambda host: int(host[1:])):
        port = ports[f"{node}:{cabling.neighbours[node][0]}"]
        hosts[node] = Host(node, len(hosts), port, _nic(builder.nic((node, port.peer))))
    for node, peers in cabling.neighbours.items():
        if not is_host(node):
            own = tuple(ports[f"{node}:{peer}"] for peer in peers)
            switches[node] = Switch(node, own, builder.switch((node, peers[0])).buffer)
    for edge in dict.fromkeys(host.port.peer for host in hosts.values()):
        distance = cabling.distances_from(edge)
        for switch in switches.values():
            if nearer := [p for p in switch.ports if distance[p.peer] < distance[switch.name]]:
                switch.routes[edge] = tuple(nearer)
    return Fabric(hosts, switches, ports)


class _Builder:
    def __init__(self, scenario: Scenario, cabling: Cabling) -> None:
        self._scenario = scenario
        self._overrides = Overrides(scenario.overrides, cabling)
        self._links: dict[_End, Link] = {}
        for one, other, change in cabling.links:
            link = scenario.topology.link
            if not is_host(one) and not is_host(other):
                link = merged(link, scenario.topology.uplink)
            self._links[one, other] = self._links[other, one] = merged(link, change)

    def switch(self, end: _End) -> devices.Switch:
        return self._overrides.apply(self._scenario.switch, end)

    def nic(self, end: _End) -> devices.Nic:
        return self._overrides.apply(self._scenario.nic, end)

    def port(self, index: int, end: _End) -> Port:
        link = self._overrides.apply(self._links[end], end, _far(end))
        delay = link.delay
        if link.length is not None:
            delay = link.length * 10**9 // _CABLE_METRES_PER_SECOND
        own = self._settings(end)
        if both := set(own.scheduler.strict) & set(own.scheduler.weights):
            section = "nic" if is_host(end[0]) and self._scenario.nic.scheduler else "switch"
            where = self._overrides.origin(end, "scheduler", (section, "scheduler"))
            raise SettingError(where, f"priority {min(both)} is strict, so it takes no weight")
        on_switch = not is_host(end[0])
        qos = PortQos(
            trust=own.trust,
            dscp_priorities=tuple(own.dscp_map.get(dscp, dscp // 8) for dscp in range(64)),
            flow_control=own.flow_control,
            pfc_priorities=frozenset(own.pfc.priorities),
            pause_response_ps=_response_ps(own, link.rate),
            strict=frozenset(own.scheduler.strict),
            weights=tuple(own.scheduler.weights.get(priority, 1) for priority in PRIORITIES),
            thresholds=self._thresholds(end, own.pfc, link.rate, delay) if on_switch else None,
            marking=self._marking(end, own.ecn) if on_switch else None,
        )
        return Port(index, *end, link.rate, delay, self._mtu(end), qos)

    def _mtu(self, end: _End) -> int:
        return self._overrides.apply(self._links[end], end).mtu

    def _settings(self, end: _End) -> devices.Switch:
        """A host's port takes what its NIC leaves out from the switch port opposite."""
        if not is_host(end[0]):
            return self.switch(end)
        nic = self._scenario.nic
        shared = set(devices.Nic.model_fields) & set(devices.Switch.model_fields)
        own = {key: value for key in shared if (value := getattr(nic, key)) is not None}
        if nic.pfc:
            own["pfc"] = devices.Pfc(priorities=nic.pfc.priorities)
        return self._overrides.apply(self.switch(_far(end)).model_copy(update=own), end)

    def _thresholds(self, end: _End, pfc: devices.Pfc, rate: int, delay: int) -> Thresholds:
        xon = pfc.xoff * 4 // 5 if pfc.xon == "auto" else pfc.xon
        if xon > pfc.xoff:
            where = self._overrides.origin(end, "pfc", ("switch", "pfc", "xon"))
            sizes = f"xon ({format_size(xon)}) is above xoff ({format_size(pfc.xoff)})"
            raise SettingError(where, f"{sizes}: lower it, or leave it out")
        frame = max(self._mtu(end), self._mtu(_far(end))) + ETHERNET_HEADER
        response = _response_ps(self._settings(_far(end)), rate)
        required = required_headroom(rate, delay, response, frame)
        headroom = required if pfc.headroom == "auto" else pfc.headroom
        return Thresholds(pfc.xoff, xon, headroom, required, pfc.quanta)

    def _marking(self, end: _End, ecn: devices.Ecn | None) -> Marking | None:
        if ecn and ecn.min > ecn.max:
            where = self._overrides.origin(end, "ecn", ("switch", "ecn"))
            sizes = f"min ({format_size(ecn.min)}) is above max ({format_size(ecn.max)})"
            raise SettingError(where, f"{sizes}: lower it, or raise max")
        return (
            Marking(ecn.min, ecn.max, ecn.probability, frozenset(ecn.priorities)) if ecn else None
        )


def _far(end: _End) -> _End:
    return end[1], end[0]


def _response_ps(settings: devices.Switch, rate: int) -> int:
    given = settings.pause_response
    return standard_response_ps(rate) if given == "auto" else given


def _nic(nic: devices.Nic) -> NicSettings:
    control = dict(nic.congestion_control)
    dcqcn = None
    if control["name"] == "dcqcn":
        dcqcn = DcqcnSettings(
            g=control["g"],
            alpha_period_ps=control["alpha_period"],
            cnp_interval_ps=control["cnp_interval"],
            decrease_period_ps=control["decrease_period"],
            increase_period_ps=control["increase_period"],
            increase_bytes=control["increase_bytes"],
            fast_recovery_steps=control["fast_recovery_steps"],
            additive_bps=control["additive_rate"],
            hyper_bps=control["hyper_rate"],
            min_rate_bps=control["min_rate"],
            clamp_target=control["clamp_target"],
        )
    timeout = None if nic.timeout == "auto" else nic.timeout
    return NicSettings(dcqcn, nic.cnp_dscp, nic.ack_every, nic.retries, timeout)

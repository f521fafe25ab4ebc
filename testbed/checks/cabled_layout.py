"""Lays out vendor configs on their cabling: RoCE goes between all hosts, on all shortest paths."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import fields, replace
from functools import cache
from typing import NamedTuple

from testbed.checks import config_layout
from testbed.checks.config_layout import Assumptions
from testbed.checks.layout import Cable, Device, End, Hop, Layout, LinkHops
from testbed.checks.priorities import USUAL_DSCP
from testbed.checks.problem import Problem
from testbed.checks.text_memory import device_of, on_its_chip
from testbed.checks.wiring import Port, Wiring
from testbed.dialects.config import Config
from testbed.dialects.diagnostics import LARGEST_ROCE, Diagnostic, Diagnostics
from testbed.dialects.host.assumptions import report_markings, report_vlans
from testbed.dialects.host.marking import Marking, markings, sending
from testbed.dialects.host.state import DEFAULT as UNTOUCHED_NIC
from testbed.dialects.inventory import Configured
from testbed.dialects.sources import Template
from testbed.fabric.graph import PortConfig
from testbed.fabric.host_paths import Paths
from testbed.scenario.names import natural_order
from testbed.topology_files.plan import Link

_NOT_SETTINGS = {"name", "source", "prompt", "hostname", "shut", "unused", "management"}

_Markings = tuple[dict[str, list[Marking]], list[Diagnostic]]  # by NIC, and what was assumed


class _Packet(NamedTuple):
    is_cnp: bool
    dscp: int
    priority: int  # in the switch that holds it
    certain: bool


class _Access(NamedTuple):
    """A link between a host and a switch. An end is None where no text describes it."""

    nics: list[End | None]  # one for each ToS that it sends
    port: End | None
    switch: str
    given: Assumptions
    on_vlan: bool


class CabledLayout:
    def __init__(self, wiring: Wiring, given: Assumptions) -> None:
        self.layout = Layout()
        self.assumed: list[Problem] = []
        self.diagnostics: dict[str, list[Diagnostic]] = {}  # by host, on what was assumed of it
        self.on_paths: set[str] = set()  # the nodes
        self.circle: list[str] = []  # of ports that PFC could lock
        self._wiring, self._given = wiring, given
        self._kinds: dict[Hashable, int] = {}
        self._kind_of: dict[End | Device | None, int] = {None: -1}
        self._alike: dict[Hashable, list[LinkHops]] = {}
        self._switches: dict[str, Device] = {}
        self._markings: dict[Configured, _Markings] = {}
        self._templates: dict[Hashable, Template[_Markings]] = {}
        self._senders: dict[Hashable, Device] = {}
        self._by_pcp = {node for node, own in wiring.devices.items() if _trusts_pcp(own.config)}
        self._cables: dict[Hashable, Cable] = {}
        self._untagged = config_layout.trust_only_dscp(d.config for d in wiring.devices.values())
        self._degrees = Counter(port.node for link in wiring.links for port in link[:2])
        self._lay_out()

    def _lay_out(self) -> None:
        hosts = self._wiring.hosts
        trunks, accesses = list[tuple[Port, Port, Link]](), list[tuple[Port, Port, Link]]()
        for one, other, link in self._wiring.links:
            if one.node in hosts and other.node in hosts:
                self._add_back_to_back(one, other, link)
            elif one.node in hosts or other.node in hosts:
                accesses.append((one, other, link) if one.node in hosts else (other, one, link))
            else:
                trunks += (one, other, link), (other, one, link)
        self.has_hosts = bool(accesses or self.on_paths)
        # Without hosts, RoCE may enter at any switch.
        edges = dict.fromkeys(port.node for _, port, _ in (accesses if self.has_hosts else trunks))
        paths = Paths([(one.node, other.node) for one, other, _ in trunks], edges)
        parts: dict[int, set[str]] = {}
        for nic, port, _ in accesses:
            parts.setdefault(paths.reachable[port.node], set()).add(nic.node)
        used = [self._access(*a) for a in accesses if len(parts[paths.reachable[a[1].node]]) > 1]
        dscp = self._usual_dscp(used)
        uplinks = [self._uplink_hops(access, dscp) for access in used]
        usual = _Packet(False, dscp, dscp // 8, True)
        entering = {edge: {} if self.has_hosts else {usual: None} for edge in edges}
        for access, hops in zip(used, uplinks, strict=True):
            entering[access.switch] |= dict.fromkeys(_entering(hops, dscp))
        delivered = self._add_trunks(trunks, paths, entering, used)
        if not any(hop.tagged for hops in uplinks for hop in hops.data):
            # No host tags, so nothing shows that the links between switches do.
            tagged = [hop.into for hop in self.layout.data if hop.tagged and hop.into]
            self.assumed += config_layout.needing_vlan(tagged, dscp)
        for access, hops in zip(used, uplinks, strict=True):
            self._add_access(access, hops, delivered[access.switch])
        self.layout.alike = list(self._alike.values())
        order = cache(natural_order)
        self.layout.ends.sort(
            key=lambda end: (end.device.is_host, order(end.device.name), order(end.label))
        )
        self.layout.lossy_by_design = any(
            device.config.lossy_by_design
            for node, device in self._wiring.devices.items()
            if node in self.on_paths
        )

    def _add_trunks(
        self,
        trunks: list[tuple[Port, Port, Link]],
        paths: Paths,
        entering: dict[str, dict[_Packet, None]],
        accesses: list[_Access],
    ) -> dict[str, list[_Packet]]:
        """Trunks come in pairs, so `index ^ 1` is the other direction."""
        outs = [self._switch_end(port, "up") for port, _, _ in trunks]
        tagged = [
            all(e.settings.trust == "pcp" for e in (out, outs[n ^ 1]) if e)
            for n, out in enumerate(outs)
        ]

        def across(index: int, packet: _Packet) -> _Packet:
            into = outs[index ^ 1]
            pcp = packet.priority if tagged[index] else None
            priority = into.settings.classify(packet.dscp, pcp) if into else packet.priority
            return packet if priority == packet.priority else packet._replace(priority=priority)

        carried, delivered = paths.follow(entering, across)
        mtus = _agreed_mtus(paths, accesses, outs)
        paused: dict[int, int] = {}
        for first in range(0, len(trunks), 2):
            if not (carried[first] or carried[first + 1]):
                continue
            hops = LinkHops(list(filter(None, outs[first : first + 2])))
            for index in (first, first + 1):
                (port, _, link), out, into = trunks[index], outs[index], outs[index ^ 1]
                self.on_paths.add(port.node)
                cable = self._cable(into, out, self._on(link)) if into else None
                for (is_cnp, dscp, priority, certain), toward in carried[index].items():
                    hop = Hop(out, into, dscp, priority, tagged[index], cable, certain, mtus[index])
                    (hops.cnps if is_cnp else hops.data).append(hop)
                    if out and into and priority in out.settings.pfc_rx & into.settings.pfc_tx:
                        paused[index] = paused.get(index, 0) | toward
            self._add(hops)
        if self.has_hosts:
            self.circle = [str(trunks[index][0]) for index in paths.circle(paused)]
        return delivered

    def _access(self, nic: Port, port: Port, link: Link) -> _Access:
        self.on_paths.update((nic.node, port.node))
        nics, end = self._nic_ends(nic), self._switch_end(port, "down")
        trusts_nothing = nics[0] is None or nics[0].settings.trust == "port"
        on_vlan = trusts_nothing and port.node in self._by_pcp
        return _Access(nics, end, port.node, self._on(link), on_vlan)

    def _on(self, link: Link) -> Assumptions:
        """Returns the options, less those for which the cabling has the link's own figure."""
        given = self._given
        if link.rate_bps is None and link.length_mm is None:
            return given
        length = given.cable_mm if link.length_mm is None else link.length_mm
        return replace(given, cable_mm=length, rate_bps=link.rate_bps or given.rate_bps)

    def _cable(self, into: End | None, out: End | None, given: Assumptions) -> Cable:
        """Returns one object for like cables, by which like links are known."""
        if not given.rate_bps and out and not (into and into.settings.rate_bps):
            given = replace(given, rate_bps=out.settings.rate_bps)
        key = self._kind_of[into], given
        if key not in self._cables:
            self._cables[key] = config_layout.cable_into(into, given)
        return self._cables[key]

    def _usual_dscp(self, accesses: list[_Access]) -> int:
        """Returns the DSCP of hosts without a text: that on which most others are lossless."""
        if self._given.dscp is not None:
            return self._given.dscp
        votes = Counter(
            tos >> 2
            for nics, port, *_ in accesses
            for nic in nics
            if nic and port and (tos := nic.device.host.tos) is not None
            if port.settings.classify(tos >> 2, tos >> 5) in port.settings.pfc_tx
        )
        return max(votes, key=votes.__getitem__, default=USUAL_DSCP)

    def _uplink_hops(self, access: _Access, dscp: int) -> LinkHops:
        hops, port = LinkHops(list(filter(None, (*access.nics, access.port)))), access.port
        cable = self._cable(port, access.nics[0], access.given)
        for nic in access.nics:
            given = access.given if nic else replace(access.given, dscp=dscp)
            data, cnp = config_layout.from_host(nic, port, given, access.on_vlan, cable)
            hops.data.append(data)
            hops.cnps.append(cnp)
            if access.on_vlan and port:
                self.assumed += config_layout.needing_vlan([port], data.dscp)
        return hops

    def _add_access(self, access: _Access, hops: LinkHops, delivered: list[_Packet]) -> None:
        up = hops.data[0]
        for is_cnp, dscp, priority, certain in delivered if access.port else ():
            hop = Hop(access.port, up.out, dscp, priority, up.tagged, None, certain)
            (hops.cnps if is_cnp else hops.data).append(hop)
        self._add(hops)

    def _add_back_to_back(self, one: Port, other: Port, link: Link) -> None:
        self.on_paths.update((one.node, other.node))
        ends = self._nic_ends(one), self._nic_ends(other)
        hops = LinkHops([end for nics in ends for end in nics if end])
        for nics, peers in (ends, ends[::-1]):
            peer = peers[0] if nics[0] else None  # A host without a text is taken to match.
            way = self._uplink_hops(_Access(nics, peer, "", self._on(link), False), USUAL_DSCP)
            hops.data += way.data
            hops.cnps += way.cnps
        self._add(hops)

    def _add(self, hops: LinkHops) -> None:
        kind_of, layout = self._kind_of, self.layout
        layout.ends += hops.ends
        layout.data += hops.data
        layout.cnps += hops.cnps
        kind = tuple(
            (
                kind_of.get(h.out),
                kind_of.get(h.into),
                h.dscp,
                h.sent_on,
                h.tagged,
                id(h.cable),
                h.certain,
                h.mtu,
            )
            for h in (*hops.data, *hops.cnps)
        )
        self._alike.setdefault((kind, len(hops.data), *map(kind_of.get, hops.ends)), []).append(
            hops
        )

    def _kind(self, *key: Hashable) -> int:
        return self._kinds.setdefault(key, len(self._kinds))

    def _switch_end(self, port: Port, role: str) -> End | None:
        if port.node not in self._wiring.devices:
            return None
        config = self._wiring.devices[port.node].config
        if port.node not in self._switches:
            device = self._switches[port.node] = device_of(
                config, self._given.chip, self._given.buffer
            )
            self._kind_of[device] = self._kind(self._degrees[port.node], *_settings_of(config))
        device, settings = self._switches[port.node], config.ports[port.label]
        if not settings.mtu and config.default_mtu and (config.hostname or _states_mtu(config)):
            settings = settings.changed(mtu=config.default_mtu)
        config_port = PortConfig(config, port.label)
        end = End(str(port), device, on_its_chip(settings, device), config_port, role)
        self._kind_of[end] = self._kind(self._kind_of[device], settings)
        self.layout.fan_in[end.name] = self._degrees[port.node] - 1
        return end

    def _nic_ends(self, nic: Port) -> list[End | None]:
        if (host := self._wiring.devices.get(nic.node)) is None:
            return [None]
        by_label, self.diagnostics[nic.node] = self._markings_of(host)
        config, ends = host.config, list[End | None]()
        for marking in by_label[nic.label]:
            key = nic.node, marking.tos, marking.where, marking.rdma_devices
            if key not in self._senders:
                own = device_of(sending(config, marking), None, None)
                self._senders[key] = device = replace(own, name=nic.node)
                self._kind_of[device] = self._kind(device.host, config.dialect)
            device, settings = self._senders[key], config.ports[nic.label]
            end = End(str(nic), device, settings, PortConfig(config, nic.label), marking=marking)
            how = marking.pcp, marking.vlan is None, marking.unreached is None
            is_assumed = nic.label in config.vlan_assumed
            self._kind_of[end] = self._kind(self._kind_of[device], settings, how, is_assumed)
            ends.append(end)
        return ends

    def _markings_of(self, host: Configured) -> _Markings:
        if host not in self._markings:
            config = host.config
            key = host.original or host, *config.ports
            if key in self._templates:
                self._markings[host] = self._templates[key].copy_for(config.source)
            else:
                log = Diagnostics(_assumed_of(config))
                report_vlans(config, log, config.vlan_assumed if self._untagged else ())
                by_label = {label: markings(config, label) for label in config.ports}
                self._markings[host] = by_label, log.made
                if host.original:
                    self._templates[key] = Template(self._markings[host], config.source)
        return self._markings[host]


def _agreed_mtus(paths: Paths, accesses: list[_Access], outs: list[End | None]) -> list[int | None]:
    """Returns the hosts' MTU on each trunk. A host that states none is taken to have its port's."""
    if all((out.settings.mtu or LARGEST_ROCE) >= LARGEST_ROCE for out in outs if out):
        return [None] * len(outs)
    of_edges: dict[str, int] = {}
    are_all_known = True
    for access in accesses:
        ends = filter(None, (access.nics[0], access.port))
        mtu = min((end.settings.mtu for end in ends if end.settings.mtu), default=0)
        of_edges[access.switch] = max(of_edges.get(access.switch, 0), mtu)
        are_all_known &= bool(mtu)
    least = 1 if are_all_known else LARGEST_ROCE  # An unknown host may send more than the rest.
    return [mtu if mtu >= least else None for mtu in paths.agreed_mtus(of_edges)]


def _entering(hops: LinkHops, usual_dscp: int) -> Iterator[_Packet]:
    for hop, cnp in zip(hops.data, hops.cnps, strict=True):
        port = hop.into.settings if hop.into else None
        if port is None or hop.arrives_on in port.pfc_tx:
            yield _Packet(False, hop.dscp, hop.arrives_on, hop.certain)
            yield _Packet(True, cnp.dscp, cnp.arrives_on, True)
        else:  # This link answers for that. Beyond it, what counts is the class that it should use.
            yield _Packet(False, usual_dscp, port.dscp_map[usual_dscp], True)
            yield _Packet(True, cnp.dscp, port.dscp_map[cnp.dscp], True)


def _assumed_of(config: Config) -> list[Diagnostic]:
    """Leaves out doubts about NICs that the text omits, since the cabling settles those."""
    stated = {name: port for name, port in config.ports.items() if port is not UNTOUCHED_NIC}
    report_markings(config, cabled := Diagnostics())
    report_markings(replace(config, ports=stated or config.ports), alone := Diagnostics())
    return [said for said in cabled.made if said in alone.made]


def _trusts_pcp(config: Config) -> bool:
    return {port.trust for port in config.ports.values() if port.has_pfc} == {"pcp"}


def _states_mtu(config: Config) -> bool:
    return any(port.mtu for port in config.ports.values())


def _settings_of(config: Config) -> Iterator[Hashable]:
    """Yields what a rule may know of a switch, apart from its ports."""
    values = (getattr(config, f.name) for f in fields(config) if f.name not in _NOT_SETTINGS)
    yield from (value for value in values if isinstance(value, Hashable))
    yield from config.pools.items()

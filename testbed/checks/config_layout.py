"""Lays out vendor configs that come without a topology: any host may be on any port."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import permutations, zip_longest

from testbed.checks.layout import ANY_HOST, Cable, End, Hop, Layout
from testbed.checks.priorities import USUAL_DSCP
from testbed.checks.problem import Problem
from testbed.checks.text_memory import device_of, on_its_chip
from testbed.core.errors import Location
from testbed.core.finding import explain
from testbed.core.qos import FLOW_CONTROL, PortQos
from testbed.core.wire import CABLE_METRES_PER_SECOND, ETHERNET_HEADER
from testbed.dialects.config import OTHER_PORTS, Config
from testbed.dialects.diagnostics import Diagnostics
from testbed.dialects.host.assumptions import report_markings, report_vlans
from testbed.dialects.host.marking import markings, sending
from testbed.fabric.graph import PortConfig
from testbed.fabric.headroom import standard_response_ps

_USUAL_RATE, _USUAL_CABLE_M, _LARGEST_ROCE = 100 * 10**9, 5, 4200
_STANDARD_MTU, _USUAL_PORTS = 1500, 32


@dataclass(frozen=True)
class Assumptions:
    dscp: int | None = None
    cable_mm: int | None = None
    rate_bps: int | None = None
    buffer: int | None = None
    chip: str | None = None


def lay_out(configs: list[Config], given: Assumptions) -> tuple[Layout, list[Problem]]:
    """Returns the layout, and a problem for each thing that had to be assumed."""
    alone = sum(not config.is_host for config in configs) < 2
    devices = [
        _ends(config, given, named=not alone or _has_rival(config, configs)) for config in configs
    ]
    hosts = [end for ends in devices for end in ends if end.device.is_host]
    switches = [ends for ends in devices if ends and not ends[0].device.is_host]
    layout = Layout([end for ends in devices for end in ends])
    layout.lossy_by_design = any(config.lossy_by_design for config in configs)
    problems: list[Problem] = []
    for ends in switches or [[]]:
        in_use = [end for end in ends if end.role]
        layout.fan_in |= dict.fromkeys((end.name for end in in_use), _count_ports(in_use) - 1)
        # With PCP trusted throughout, the hosts' VLANs may simply be set up elsewhere.
        by_pcp = {end.settings.trust for end in in_use if end.settings.has_pfc} == {"pcp"}
        for host in list[End | None](hosts) or [None]:
            on_vlan = by_pcp and (host is None or host.settings.trust == "port")
            if on_vlan:
                problems += needing_vlan(in_use, _dscp(host, given))
            for end in list[End | None](ends) or [None]:
                _connect(layout, host, end, given, on_vlan)
    dscp = _dscp(next(iter(hosts), None), given)
    for ones, others in permutations(map(_typical, switches), 2):
        for one, other in zip_longest(ones, others):
            one, other = one or ones[0], other or others[0]
            priority = one.settings.classify(dscp, dscp // 8)
            tagged = one.settings.trust == other.settings.trust == "pcp"
            layout.data.append(Hop(one, other, dscp, priority, tagged, certain=False))
    return layout, problems


def report_gaps(configs: list[Config], log: Diagnostics) -> None:
    """Reports what the answer depends on and no config states."""
    switches = [config for config in configs if not config.is_host]
    hosts = [config for config in configs if config.is_host]
    ports = [port for config in hosts for port in config.ports.values()]
    if not switches and not any(port.origins.keys() & FLOW_CONTROL for port in ports):
        message = "It says nothing of pause or PFC, so the table shows only the NIC's defaults."
        log.note(Location(hosts[0].name), message, "warning")
    untagged = trust_only_dscp(switches)
    for config in hosts:
        report_markings(config, log)
        # Against switches that trust DSCP, a NIC without a VLAN is in error whatever is assumed.
        report_vlans(config, log, config.vlan_assumed if untagged else ())
    report_unstated_mtu(configs, log)


def trust_only_dscp(configs: Iterable[Config]) -> bool:
    switches = (config for config in configs if not config.is_host)
    return {port.trust for c in switches for port in c.ports.values() if port.has_pfc} == {"dscp"}


def report_unstated_mtu(configs: list[Config], log: Diagnostics) -> None:
    switches = [config for config in configs if not config.is_host]
    ports = (port for config in configs if config.is_host for port in config.ports.values())
    jumbo = next((port for port in ports if (port.mtu or 0) > _STANDARD_MTU), None)
    silent = [c for c in switches if not any(port.mtu for port in c.ports.values())]
    if jumbo and silent:
        switch = max(silent, key=lambda config: config.default_mtu is not None)
        message = f"{switch.name} states no MTU, and is taken to pass packets of {jumbo.mtu} B."
        log.note(jumbo.origins["mtu"], message, "warning" if switch.default_mtu else "note")


def _count_ports(ends: list[End]) -> int:
    """Counts a switch's ports that carry RoCE. Settings for all ports serve unnamed ones too."""
    count = 0
    for end in ends:
        if end.label == OTHER_PORTS:
            return max(len(ends) - 1, end.device.chip.ports if end.device.chip else _USUAL_PORTS)
        count += not (end.config and end.label in end.config.device.unused)
    return count


def _has_rival(config: Config, configs: list[Config]) -> bool:
    return config.is_host and sum(other.is_host for other in configs) > 1


def _ends(config: Config, given: Assumptions, named: bool) -> list[End]:
    if not config.classifies:
        return []
    is_host = config.is_host
    device = device_of(config, given.chip, given.buffer)
    usual = config.ports.get(OTHER_PORTS, PortQos())
    special = {name for name, port in config.ports.items() if _is_for_roce(port, usual)}
    # Where a preset serves every port, those that the text does not name count too.
    everywhere = not special or (usual.trust == "dscp" and usual.has_pfc)
    # A config that gives some ports an MTU has left the others at the default.
    usual_mtu = config.default_mtu if any(port.mtu for port in config.ports.values()) else None
    host_role = "port" if OTHER_PORTS in config.ports else ANY_HOST
    ends = [
        End(
            f"{config.name} {name}" if named else name,
            device,
            on_its_chip(
                port if port.mtu or name == OTHER_PORTS else port.changed(mtu=usual_mtu), device
            ),
            PortConfig(config, name),
            host_role if is_host else "port" if everywhere or name in special else "",
        )
        for name, port in config.ports.items()
        if name != OTHER_PORTS or everywhere
    ]
    if not is_host:
        return ends
    ends = [each for end in ends for each in _by_marking(end, config)]
    # NICs that send on different priorities, as for compute and for storage, need not be alike.
    are_alike = len({(end.device.host.tos or 0) >> 2 for end in ends}) == 1
    return ends if are_alike else [replace(end, role="") for end in ends]


def _by_marking(end: End, config: Config) -> Iterator[End]:
    """Yields a NIC once for each ToS that it sends, as a host that has only that one."""
    for marking in markings(config, end.label):
        own = sending(config, marking)
        yield replace(end, device=replace(end.device, host=own.host, config=own), marking=marking)


def _qos_alone(port: PortQos) -> PortQos:
    return port.changed(rate_bps=None, mtu=None, cable_m=None, watchdog=None)


def _is_for_roce(port: PortQos, usual: PortQos) -> bool:
    """Tells whether a port is set up for RoCE. Unused ports, too, get buffers and weights."""
    telling = ("trust", "dscp_map", "ecn", *FLOW_CONTROL)
    differs = any(getattr(port, name) != getattr(usual, name) for name in telling)
    return differs or any(group and group.lossless for group in port.group_buffers)


def _typical(ends: list[End]) -> list[End]:
    """Returns the ports with the commonest settings, any of which may face another switch."""
    votes = Counter(_qos_alone(end.settings) for end in ends if end.role)
    usual = max((_qos_alone(end.settings) for end in ends), key=votes.__getitem__)
    return [end for end in ends if _qos_alone(end.settings) == usual]


def _dscp(host: End | None, given: Assumptions) -> int:
    tos = host.device.host.tos if host else None
    if host and host.marking and host.marking.vlan:
        tos = tos or 0  # Its PCP does not depend on a DSCP that programs would have to ask for.
    return given.dscp if given.dscp is not None else USUAL_DSCP if tos is None else tos >> 2


def _connect(
    layout: Layout, host: End | None, port: End | None, given: Assumptions, on_vlan: bool
) -> None:
    ups = from_host(host, port, given, on_vlan, cable_into(port, given))
    for up, hops in zip(ups, (layout.data, layout.cnps), strict=True):
        hops.append(up)
        if port and port.role:
            hops.append(Hop(port, up.out, up.dscp, up.arrives_on, up.tagged))


def from_host(
    host: End | None, port: End | None, given: Assumptions, on_vlan: bool, cable: Cable
) -> tuple[Hop, Hop]:
    """Returns the hops of RoCE and of CNPs from a host to its switch."""
    if host and on_vlan:
        host = replace(host, settings=host.settings.changed(trust="pcp"))
    tagged = host.settings.trust == "pcp" if host else on_vlan
    # A host's text that names no interface may not be all that the host is told.
    is_in_use = port is None or bool(port.role) or port.device.is_host
    certain = is_in_use and not (host and host.label == OTHER_PORTS)
    marking = host.marking if host and given.dscp is None else None
    certain &= marking is None or marking.is_certain

    def hop(dscp: int, pcp: int | None = None) -> Hop:
        priority = host.settings.classify(dscp, dscp // 8) if host else dscp // 8
        return Hop(host, port, dscp, priority if pcp is None else pcp, tagged, cable, certain)

    pcp = host.marking.pcp if host and host.marking else None
    return hop(_dscp(host, given), pcp), hop(host.device.host.cnp_dscp if host else 48)


def cable_into(port: End | None, given: Assumptions) -> Cable:
    if port and port.config and not (given.rate_bps or port.settings.rate_bps):
        given = replace(given, rate_bps=port.config.device.default_rate_bps)
    cable = _cable(port.settings if port else PortQos(), given)
    chip = port.device.chip if port else None
    return replace(cable, cell=chip.cell, chip=chip) if chip else cable


def _cable(port: PortQos, given: Assumptions) -> Cable:
    rate = given.rate_bps or port.rate_bps
    millimetres = given.cable_mm if given.cable_mm is not None else (port.cable_m or 0) * 1000
    known = given.cable_mm is not None or port.cable_m
    assumed = ["--cable"] * (not known) + ["--rate"] * (not rate)
    rate = rate or _USUAL_RATE
    delay = (millimetres if known else _USUAL_CABLE_M * 1000) * 10**9 // CABLE_METRES_PER_SECOND
    frame = min(port.mtu or _LARGEST_ROCE, _LARGEST_ROCE) + ETHERNET_HEADER
    cable = Cable(rate, delay, standard_response_ps(rate), frame, assumed=" and ".join(assumed))
    return replace(cable, is_stated=given.cable_mm is not None)


def needing_vlan(ends: list[End], dscp: int) -> Iterator[Problem]:
    for end in ends:
        priority = end.settings.classify(dscp, dscp // 8)
        if priority in end.settings.pfc_sent and end.settings.default_priority != priority:
            text = explain(
                f"it trusts PCP, so RoCE is lossless only on a VLAN, with PCP {dscp // 8}",
                f"Untagged, it gets priority {end.settings.default_priority} and can be dropped",
                "Have the port trust DSCP, or see that all hosts send RoCE on a VLAN",
            )
            wanted = end.settings.changed(trust="dscp")
            yield Problem("needs_vlan", "warning", end, text, ("trust", "pfc_sent"), wanted)

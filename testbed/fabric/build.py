"""Builds a fabric from a scenario, with every port's settings resolved."""

from dataclasses import replace
from itertools import count
from pathlib import Path

from testbed.core.errors import SettingError
from testbed.fabric.cabling import Cabling, cable
from testbed.fabric.faults import place_faults
from testbed.fabric.graph import Fabric, Host, Nic, ScaleUp
from testbed.fabric.hooks import fabric_hooks
from testbed.fabric.resolver import Resolver, delay_ps
from testbed.fabric.routing import add_static_routes, shortest_routes
from testbed.scenario.names import natural_order
from testbed.scenario.schema import Scenario
from testbed.scenario.size import check_size
from testbed.scenario.topology import Topology


def build_fabric(scenario: Scenario, folder: Path, shared_buffer: bool = True) -> Fabric:
    """`folder` has the scenario's files. Without `shared_buffer`, a config's pools are left out."""
    check_size(scenario)
    for extension in fabric_hooks():
        extension.check_scenario(scenario)
    cabling = cable(scenario.topology)
    resolver = Resolver(scenario, cabling, shared_buffer)
    numbers = count()
    by_node = {
        node: tuple([resolver.port(next(numbers), end) for end in ends])
        for node, ends in cabling.ends.items()
    }
    ports = {port.name: port for own in by_node.values() for port in own}
    link = scenario.topology.link
    fabric = Fabric({}, {}, ports, [], resolver.configs, resolver.diagnostics(), delay_ps(link))
    fabric = replace(fabric, scale_up=_scale_up(scenario.topology, cabling))
    fabric.overridden_keys.extend(resolver.overridden_keys())
    for node, own in by_node.items():
        if not cabling.is_host(node):
            fabric.switches[node] = resolver.switch(own)
    _add_hosts(fabric, cabling, resolver, folder)
    for name, routes in shortest_routes(fabric).items():
        fabric.switches[name] = replace(fabric.switches[name], routes=routes)
    add_static_routes(fabric, scenario.topology.routes)
    for extension in fabric_hooks():
        extension.finish(scenario, fabric, resolver)
    fabric.faults.extend(place_faults(scenario, fabric))
    return fabric


def _scale_up(topology: Topology, cabling: Cabling) -> ScaleUp | None:
    servers = topology.rails or topology.servers
    if servers is None:
        return None
    for host in sorted(cabling.hosts, key=natural_order):
        if (nics := len(cabling.ends[host])) % servers.gpus:
            message = f"{servers.gpus} GPUs cannot share the {nics} NICs of {host} evenly"
            raise SettingError(("topology", "servers", "gpus"), f"{message}: give a divisor")
    return ScaleUp(servers.gpus, servers.scale_up, servers.scale_up_delay)


def _add_hosts(fabric: Fabric, cabling: Cabling, resolver: Resolver, folder: Path) -> None:
    """Orders hosts and NICs by name, so that the order of the scenario's links changes nothing."""
    bonds = {end: tuple(member.name for member in bond) for bond in cabling.bonds for end in bond}
    for host in sorted(cabling.hosts, key=natural_order):
        ends, nics = cabling.ends[host], []
        for end in sorted(ends, key=lambda end: natural_order(end.label)) if ends[1:] else ends:
            name, port = end.name if ends[1:] else host, fabric.ports[end.name]
            settings = resolver.nic(port, folder)
            fabric.nics[name] = Nic(name, len(fabric.nics), port, settings, bonds.get(end, ()))
            nics.append(fabric.nics[name])
        fabric.hosts[host] = Host(host, len(fabric.hosts), tuple(nics))

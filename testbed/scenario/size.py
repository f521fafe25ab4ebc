"""Refuses what is plainly too large, before a fabric is built only to find that out."""

from typing import NamedTuple

from testbed.model import limits
from testbed.model.errors import SettingError
from testbed.scenario.schema import Scenario
from testbed.scenario.topology import Topology, is_host


class Counts(NamedTuple):
    key: str  # that gives the shape
    hosts: int
    switches: int
    links: int
    edge_switches: int  # those with hosts


def check_size(scenario: Scenario) -> None:
    key, hosts, switches, links, _ = counts_of(scenario.topology)
    bounds = [
        (hosts, "hosts", limits.HOSTS, ""),
        (switches, "switches", limits.SWITCHES, ""),
        (links, "links", limits.LINKS, ""),
    ]
    if scenario.backend == "hybrid":
        bounds.append((hosts, "hosts", limits.HYBRID_HOSTS, " on hybrid"))
    if scenario.backend == "kernel":
        bounds.append((hosts + switches, "nodes", limits.KERNEL_NODES, " on kernel"))
        bounds.append((links, "links", limits.KERNEL_LINKS, " on kernel"))
    for count, what, most, where in bounds:
        if count > most:
            message = f"{count:,} {what} are beyond the limit of {most:,} {what}{where}"
            raise SettingError(("topology", key), f"{message}: use {'sim' if where else 'fewer'}")


def counts_of(topology: Topology) -> Counts:
    if shape := topology.leaf_spine:
        hosts, uplinks = shape.leaves * shape.hosts_per_leaf, shape.leaves * shape.spines
        return Counts(
            "leaf_spine", hosts, shape.leaves + shape.spines, hosts + uplinks, shape.leaves
        )
    if tree := topology.fat_tree:
        hosts, leaves = tree.k**3 // 4, tree.k**2 // 2
        return Counts("fat_tree", hosts, 5 * tree.k**2 // 4, 3 * hosts, leaves)
    nodes = _nodes(topology)
    hosts = sum(map(is_host, nodes))
    pairs = [link[:2] for link in topology.links or ()]
    edges = {far for pair in pairs for near, far in (pair, pair[::-1]) if is_host(near)}
    return Counts("links", hosts, len(nodes) - hosts, len(pairs), len(edges))


def host_names(topology: Topology) -> list[str]:
    if topology.links:
        return sorted(filter(is_host, _nodes(topology)), key=lambda host: int(host[1:]))
    return [f"h{number + 1}" for number in range(counts_of(topology).hosts)]


def _nodes(topology: Topology) -> set[str]:
    return {node for link in topology.links or () for node in link[:2]}

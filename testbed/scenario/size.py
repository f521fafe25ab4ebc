"""Refuses what is plainly too large, before a fabric is built only to find that out."""

from testbed.model import limits
from testbed.model.errors import SettingError
from testbed.scenario.schema import Scenario
from testbed.scenario.topology import Topology, is_host


def check_size(scenario: Scenario) -> None:
    key, hosts, switches, links = _counts(scenario.topology)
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
    for group, entry in scenario.traffic.items():
        to_all = entry.pattern == "all_to_all" or (entry.to == ("all",) and not entry.pattern)
        if entry.sources == ("all",) and to_all:
            check_count(group, hosts * (hosts - 1), "flows", limits.FLOWS, "use fewer hosts")


def check_count(group: str, count: float, what: str, most: int, remedy: str) -> None:
    if round(count) > most:
        message = f"brings the run to {count:,.0f} {what}, beyond the limit of {most:,}"
        raise SettingError(("traffic", group), f"{message}: {remedy}")


def _counts(topology: Topology) -> tuple[str, int, int, int]:
    """The key that gives the shape, and its hosts, switches and links."""
    if shape := topology.leaf_spine:
        hosts = shape.leaves * shape.hosts_per_leaf
        return "leaf_spine", hosts, shape.leaves + shape.spines, hosts + shape.leaves * shape.spines
    if tree := topology.fat_tree:
        return "fat_tree", tree.k**3 // 4, 5 * tree.k**2 // 4, 3 * tree.k**3 // 4
    links = topology.links or ()
    nodes = {node for link in links for node in link[:2]}
    hosts = sum(map(is_host, nodes))
    return "links", hosts, len(nodes) - hosts, len(links)

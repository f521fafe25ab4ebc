"""Turns a topology into nodes and named ports, before any port has settings."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

from testbed.core.errors import SettingError, suggest
from testbed.fabric.graph import End
from testbed.scenario.document import KeyPath
from testbed.scenario.names import matching, natural_order, split_end
from testbed.scenario.topology import CableChange, FatTree, LeafSpine, Rails, Topology

_Link = tuple[str, str, CableChange | None]  # Each end is NODE or NODE:PORT.


@dataclass(frozen=True)
class Cabling:
    ends: dict[str, list[End]]  # by node; those that face hosts come first
    hosts: frozenset[str]
    changes: dict[End, CableChange]  # at both ends of each link that has settings of its own
    bonds: list[tuple[End, ...]]

    def is_host(self, node: str) -> bool:
        return node in self.hosts

    def all_ends(self) -> Iterator[End]:
        return (end for ends in self.ends.values() for end in ends)


def cable(topology: Topology) -> Cabling:
    key, links = _links(topology)
    ends, changes = _named_ends(links, ("topology", key))
    hosts = topology.hosts_among(ends)
    if key == "links":
        _check_spellings(links)
        _check_roles(topology, links, ends, hosts)
    for own in ends.values():
        own.sort(key=lambda end: end.peer not in hosts)
    bonds = _bonds(topology, {node: own for node, own in ends.items() if node in hosts})
    return Cabling(ends, hosts, changes, bonds)


def _links(topology: Topology) -> tuple[str, list[_Link]]:
    """Returns the key that gives the shape, and its links."""
    if topology.leaf_spine:
        return "leaf_spine", _leaf_spine(topology.leaf_spine)
    if topology.fat_tree:
        return "fat_tree", _fat_tree(topology.fat_tree)
    if topology.rails:
        return "rails", _rails(topology.rails)
    return "links", list(topology.links or ())


def _fat_tree(shape: FatTree) -> list[_Link]:
    """Al-Fares et al., SIGCOMM 2008: k pods, each of k/2 leaves and k/2 spines, under the cores."""
    half = shape.k // 2
    tier, per_leaf = shape.k * half, shape.hosts_per_leaf or half
    ports_up = [(n, up) for n in range(tier) for up in range(half)]
    return [
        *((f"h{n + 1}", f"leaf{n // per_leaf + 1}", None) for n in range(tier * per_leaf)),
        *((f"leaf{n + 1}", f"spine{n - n % half + up + 1}", None) for n, up in ports_up),
        *((f"spine{n + 1}", f"core{n % half * half + up + 1}", None) for n, up in ports_up),
    ]


def _leaf_spine(shape: LeafSpine) -> list[_Link]:
    leaves = [f"leaf{n + 1}" for n in range(shape.leaves)]
    links: list[_Link] = []
    for host in range(shape.leaves * shape.hosts_per_leaf):
        leaf = host // shape.hosts_per_leaf
        first_of_pair = leaf - leaf % 2
        homes = leaves[first_of_pair : first_of_pair + 2] if shape.dual_homed else [leaves[leaf]]
        links += ((f"h{host + 1}", home, None) for home in homes)
    for name in leaves:
        for spine in range(shape.spines):
            links += [(name, f"spine{spine + 1}", None)] * shape.uplinks
    return links


def _rails(shape: Rails) -> list[_Link]:
    """Numbers the leaves by plane, segment and rail, and a server's NICs by GPU and plane."""
    links: list[_Link] = []
    for plane in range(shape.planes):
        first_leaf = plane * shape.leaves_per_plane + 1
        for server, gpu in product(range(shape.servers), range(shape.gpus)):
            leaf = first_leaf + server // shape.servers_per_leaf * shape.gpus + gpu
            links.append((f"h{server + 1}:nic{gpu * shape.planes + plane}", f"leaf{leaf}", None))
        for leaf, spine in product(range(shape.leaves_per_plane), range(shape.spines)):
            ends = f"leaf{first_leaf + leaf}", f"spine{plane * shape.spines + spine + 1}"
            links += [(*ends, None)] * shape.uplinks
    return links


def _named_ends(
    links: list[_Link], where: KeyPath
) -> tuple[dict[str, list[End]], dict[End, CableChange]]:
    """Names each port that has no name of its own after its peer, numbering parallel links."""
    split = cache(split_end)  # so that a node's ports share one string for its name
    cables = [
        (index, *split(one), *split(other), change)
        for index, (one, other, change) in enumerate(links)
        for _ in range(change.count if change else 1)
    ]
    pairs = [(node, peer) if node < peer else (peer, node) for _, node, _, peer, _, _ in cables]
    totals, numbers = Counter(pairs), Counter[tuple[str, str]]()
    by_label: dict[str, dict[str, End]] = defaultdict(dict)
    changes: dict[End, CableChange] = {}
    for pair, (index, node, label, peer, peer_label, change) in zip(pairs, cables, strict=True):
        if node == peer:
            raise SettingError((*where, index), f"{node} is joined to itself: name two nodes")
        suffix = ""
        if totals[pair] > 1:
            numbers[pair] += 1
            suffix = f"#{numbers[pair]}"
        near, far = (node, label or peer + suffix), (peer, peer_label or node + suffix)
        for end in (End._make(near + far), End._make(far + near)):
            earlier = by_label[end.node].setdefault(end.label, end)
            if earlier is not end:
                message = f"{end.name} is already cabled to {earlier.far.name}: use another port"
                raise SettingError((*where, index), message)
            if change and change.model_fields_set - {"count"}:
                changes[end] = change
    return {node: list(own.values()) for node, own in by_label.items()}, changes


def _nodes_by_link(links: list[_Link]) -> Iterator[tuple[KeyPath, str]]:
    for index, link in enumerate(links):
        for end in link[:2]:
            yield ("topology", "links", index), split_end(end)[0]


def _check_spellings(links: list[_Link]) -> None:
    """Refuses a slip such as S1 for s1, or h01 for h1, which would quietly add a node."""
    spellings: dict[str, str] = {}
    for where, node in _nodes_by_link(links):
        first = spellings.setdefault(re.sub(r"^h0+\B", "h", node.lower()), node)
        if first != node:
            message = f"{node} and {first} would be two nodes: spell them alike, or rename one"
            raise SettingError(where, message)


def _check_roles(
    topology: Topology, links: list[_Link], ends: dict[str, list[End]], hosts: frozenset[str]
) -> None:
    """Refuses a node that was probably meant as a host, and would quietly become a switch."""
    switches = matching(topology.switches, ends, ("topology", "switches"))
    if both := switches & matching(topology.hosts, ends, ("topology", "hosts")):
        message = f"{min(both)} is also listed under 'hosts': keep it in one list"
        raise SettingError(("topology", "switches"), message)
    for where, node in _nodes_by_link(links):
        if node in hosts or node in switches:
            continue
        if re.fullmatch(r"H[0-9]+", node):
            raise SettingError(where, f"{node} would be a switch: write {node.lower()} for a host")
        if len(ends[node]) == 1:
            raise SettingError(
                where,
                f"{node} has one link, and is not named like a host (h1, h2 and so on): "
                "list it under topology.hosts, or under topology.switches",
            )
    if not hosts:
        message = "there are no hosts: name them h1, h2 and so on, or list them in topology.hosts"
        raise SettingError(("topology", "links"), message)


def _bonds(topology: Topology, hosts: dict[str, list[End]]) -> list[tuple[End, ...]]:
    bonds: dict[End, tuple[End, ...]] = {}  # by member
    if topology.leaf_spine and topology.leaf_spine.dual_homed:
        bonds = {end: tuple(ends) for ends in hosts.values() for end in ends}
    for pattern, labels in topology.bonds.items():
        where = ("topology", "bonds", pattern)
        for host in sorted(matching([pattern], hosts, where, "host")):
            members = [end for label in labels for end in _members(hosts[host], label, where)]
            if len(members) < 2:
                raise SettingError(where, f"a bond needs two or more of the ports of {host}")
            bond = tuple(sorted(members, key=lambda end: natural_order(end.label)))
            for member in members:
                if member in bonds:
                    raise SettingError(where, f"{member.name} is bonded twice: list it once")
                bonds[member] = bond
    return list(dict.fromkeys(bonds.values()))


def _members(ends: list[End], label: str, where: KeyPath) -> list[End]:
    """Finds a host's port by its label, or all its links to a peer by the peer's name."""
    found = [end for end in ends if end.label == label] or [e for e in ends if e.peer == label]
    if not found:
        hint = suggest(label, [end.label for end in ends])
        raise SettingError(where, f"{ends[0].node} has no port '{label}': {hint}")
    return found

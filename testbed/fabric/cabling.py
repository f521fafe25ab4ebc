"""Which nodes are joined."""

import re
from collections import deque
from dataclasses import dataclass

from testbed.model.errors import SettingError
from testbed.scenario.topology import LeafSpine, LinkChange, Topology
from testbed.scenario.topology import is_host as is_host

_Links = list[tuple[str, str, LinkChange | None]]


@dataclass(frozen=True)
class Cabling:
    links: _Links
    neighbours: dict[str, list[str]]  # hosts first

    def distances_from(self, origin: str) -> dict[str, int]:
        distances, frontier = {origin: 0}, deque([origin])
        while frontier:
            node = frontier.popleft()
            for peer in self.neighbours[node]:
                if peer not in distances:
                    distances[peer] = distances[node] + 1
                    frontier.append(peer)
        return distances


def cable(topology: Topology) -> Cabling:
    key, links = _links(topology)
    neighbours: dict[str, list[str]] = {}
    for index, (one, other, _) in enumerate(links):
        if problem := _problem_with(one, other, neighbours):
            raise SettingError(("topology", key, index), problem)
        neighbours.setdefault(one, []).append(other)
        neighbours.setdefault(other, []).append(one)
    if key == "links":
        _check_names(links)
    if not any(map(is_host, neighbours)):
        raise SettingError(("topology", key), "there are no hosts: name them h1, h2 and so on")
    for peers in neighbours.values():
        peers.sort(key=lambda peer: not is_host(peer))
    cabling = Cabling(list(links), neighbours)
    first = next(iter(neighbours))
    reached = cabling.distances_from(first)
    if cut_off := next((node for node in neighbours if node not in reached), None):
        remedy = "give it at least one spine" if topology.leaf_spine else "add a link"
        raise SettingError(("topology", key), f"no path joins {first} and {cut_off}: {remedy}")
    return cabling


def _links(topology: Topology) -> tuple[str, _Links]:
    if topology.leaf_spine:
        return "leaf_spine", _leaf_spine(topology.leaf_spine)
    if topology.fat_tree:
        return "fat_tree", _fat_tree(topology.fat_tree.k)
    return "links", list(topology.links or ())


def _fat_tree(k: int) -> _Links:
    """Al-Fares et al., SIGCOMM 2008: k pods, each of k/2 leaves and k/2 spines, under the cores."""
    half = k // 2
    tier, hosts = k * half, k * half * half
    ports_up = [(n, up) for n in range(tier) for up in range(half)]
    return [
        *((f"h{n + 1}", f"leaf{n // half + 1}", None) for n in range(hosts)),
        *((f"leaf{n + 1}", f"spine{n - n % half + up + 1}", None) for n, up in ports_up),
        *((f"spine{n + 1}", f"core{n % half * half + up + 1}", None) for n, up in ports_up),
    ]


def _leaf_spine(shape: LeafSpine) -> _Links:
    hosts = shape.leaves * shape.hosts_per_leaf
    leaves = [f"leaf{n + 1}" for n in range(shape.leaves)]
    return [
        *((f"h{n + 1}", leaves[n // shape.hosts_per_leaf], None) for n in range(hosts)),
        *((leaf, f"spine{n + 1}", None) for leaf in leaves for n in range(shape.spines)),
    ]


def _check_names(links: _Links) -> None:
    """A slip such as S1 for s1, or h01 for h1, would quietly add a node."""
    spellings: dict[str, str] = {}
    for index, link in enumerate(links):
        for node in link[:2]:
            first = spellings.setdefault(re.sub(r"^h0+\B", "h", node.lower()), node)
            if first != node:
                message = f"{node} and {first} would be two nodes: spell them alike, or rename one"
                raise SettingError(("topology", "links", index), message)


def _problem_with(one: str, other: str, neighbours: dict[str, list[str]]) -> str | None:
    if one == other:
        return f"{one} is joined to itself: name two nodes"
    if other in neighbours.get(one, ()):
        return f"{one} and {other} are already joined: keep one link, with their combined rate"
    if is_host(one) and is_host(other):
        return "two hosts cannot be joined directly: put a switch between them"
    for node in (one, other):
        if is_host(node) and node in neighbours:
            return f"{node} already has a link, and a host has one port: remove one"
        if re.fullmatch(r"H[0-9]+", node):
            return f"{node} would be a switch: write {node.lower()} for a host"
    return None

"""From Mininet's graph to a scenario's links and faults."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from testbed.scenario.mininet.graph import Graph
from testbed.scenario.mininet.names import names_for
from testbed.scenario.mininet.options import LEFT_OUT, Refused, refuse_the_rest, shaping_of


@dataclass
class Translation:
    names: dict[str, str]  # ours, by Mininet's
    left_out: list[str]
    links: list[list[Any]] = field(default_factory=list)
    faults: list[dict[str, Any]] = field(default_factory=list)


def translate(graph: Graph, ignore: Collection[str] = ()) -> Translation:
    """Raises ValueError, in Mininet's names."""
    _check_cabling(graph)
    nodes = graph.hosts | graph.switches
    every = (*nodes.values(), *(options for _, _, options in graph.links))
    given = {key for options in every for key, value in options.items() if value is not None}
    made = Translation(names_for(graph.hosts, graph.switches), sorted(given & {*LEFT_OUT, *ignore}))
    for node, options in nodes.items():
        with blaming(node):
            refuse_the_rest(options, ignore)
    for one, other, options in graph.links:
        with blaming(f"the link from {one} to {other}"):
            shaping = shaping_of(options, ignore)
        ends = made.names[one], made.names[other]
        made.links.append([*ends, shaping.link])
        for port in (ends, ends[::-1]) if shaping.loss else ():
            made.faults.append({"kind": "loss", "at": ":".join(port), "rate": shaping.loss})
    return made


def _check_cabling(graph: Graph) -> None:
    ends = Counter(node for link in graph.links for node in link[:2])
    for node in (*graph.hosts, *graph.switches):
        if not ends[node]:
            raise ValueError(f"{node} has no link: give it one, or leave it out")
        if node in graph.hosts and ends[node] > 1:
            raise ValueError(f"{node} has {ends[node]} links, and a host has one port: keep one")
    for one, other, _ in graph.links:
        if strangers := [
            n for n in (one, other) if n not in graph.hosts and n not in graph.switches
        ]:
            raise ValueError(f"{strangers[0]} is neither a host nor a switch of the fabric")
        if one in graph.hosts and other in graph.hosts:
            raise ValueError(f"the hosts {one} and {other} are joined: put a switch between them")


@contextlib.contextmanager
def blaming(what: str, kind: type[Exception] = ValueError) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise kind(f"{what}: {error}. Remove it, or list '{error.option}' in 'ignore'") from None
    except ValueError as error:
        raise kind(f"{what}: {error}") from None

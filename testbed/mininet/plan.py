"""From a Mininet network to a fabric, and the names that it has on this machine."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mininet.util import natural

from testbed.core.errors import BadInput, Location
from testbed.fabric.build import build_fabric
from testbed.fabric.graph import Port
from testbed.linux import namespaces, wiring
from testbed.linux.journal import Journal, Kind
from testbed.linux.layout import Layout
from testbed.scenario.devices import ExtraSwitchKeys, Switch
from testbed.scenario.document import Document, KeyPath, dotted, plain
from testbed.scenario.hooks import link_layers
from testbed.scenario.load import load_document
from testbed.scenario.mininet.graph import Graph, Options
from testbed.scenario.mininet.options import refuse_the_rest, shaping_of
from testbed.scenario.mininet.translate import blaming, translate

_USUAL_MEGABITS, _MOST_MEGABITS = 100, 1000
_SHAPING = ("bw", "delay", "loss")
_SWITCH_KEYS = Switch.model_fields.keys() - {
    *ExtraSwitchKeys.model_fields,
    *("fabric", "trimming", "trim_threshold"),
}
# A script's traffic has no DSCP, so priority 0 is lossless beside RoCE's.
_PFC = {"priorities": [0, 3]}
_ECN = {"min": "50KB", "max": "200KB", "probability": 0.2}


class _NoJournal(Journal):
    """There is nothing to undo: all of it ends with Mininet's namespaces and the script."""

    def __init__(self) -> None:
        self.slot = 0

    def record(self, kind: Kind, value: object) -> None:
        pass


@dataclass(frozen=True)
class MininetLayout(Layout):
    names: dict[str, str] = field(default_factory=dict)  # Mininet's, by node
    places: dict[str, str] = field(default_factory=dict)  # namespaces, by node
    veths: dict[str, str] = field(default_factory=dict)  # by port

    def namespace(self, node: str) -> str:
        return self.places[node]

    @property
    def edge(self) -> str:
        return self.places[next(iter(self.fabric.switches))]

    def veth(self, port: Port) -> str:
        return self.veths[port.name]

    def port_name(self, port: Port) -> str:
        """Returns the port's name with Mininet's names for its nodes."""
        number = port.label.removeprefix(port.peer)
        return f"{self.names[port.node]}:{self.names[port.peer]}{number}"

    def wire(self, port: Port) -> str:
        return self.veth(self.fabric.opposite(port))


def namespace_of(node: Any) -> str:
    return f"/proc/{node.pid}/ns/net"


def switch_settings(options: Options, ignore: Collection[str]) -> Options:
    refuse_the_rest(options, {*_SWITCH_KEYS, *ignore, "cls"})
    given = {key: options[key] for key in _SWITCH_KEYS & options.keys() - {*ignore}}
    if (kind := given.get("flow_control")) in link_layers():
        raise ValueError(f"flow_control='{kind}' is refused, since Mininet's hosts speak Ethernet")
    if given.get("config"):  # Defaults would win over the vendor text.
        return given
    for key, usual in (("pfc", _PFC), ("ecn", _ECN)):
        if isinstance(own := given.get(key, {}), dict):
            given[key] = usual | own
    return given


def link_settings(options: Options, ignore: Collection[str]) -> tuple[Options, Options]:
    """Splits a link's options into those for the model and those for Mininet."""
    shaping_of(options, ignore)
    given = {key: value for key, value in options.items() if key not in ignore}
    shaping = {key: given[key] for key in _SHAPING if given.get(key) is not None}
    if shaping.setdefault("bw", _USUAL_MEGABITS) > _MOST_MEGABITS:
        raise ValueError(
            f"bw={shaping['bw']} is beyond the {_MOST_MEGABITS} Mbit/s that can run in real time: "
            "divide every rate by one factor, and multiply every delay by it"
        )
    not_for_mininet = {*_SHAPING, "jitter", "max_queue_size"}
    return shaping, {key: value for key, value in given.items() if key not in not_for_mininet}


def lay_out(switches: Sequence[Any], links: Sequence[Any]) -> MininetLayout:
    ends = [(link.intf1, link.intf2) for link in links]
    nodes = {end.node.name: end.node for pair in ends for end in pair}
    hosts = sorted(nodes.keys() - {switch.name for switch in switches}, key=natural)
    graph = Graph(
        {host: {} for host in hosts},
        {switch.name: {} for switch in switches},
        [(link.intf1.node.name, link.intf2.node.name, link.shaping) for link in links],
    )
    whole = Location(f"the fabric of {switches[0].name}")
    with blaming(whole.source, BadInput):
        made = translate(graph)
    names = made.names
    for link, pair in zip(made.links, ends, strict=True):
        link[2]["mtu"] = max(map(_mtu, pair))
    scenario = {
        "topology": {"links": made.links, "switches": made.switches},
        "overrides": {names[switch.name]: switch.settings for switch in switches},
        "faults": made.faults,
    }
    document = ScriptDocument(plain(scenario, whole), whole)
    for switch in switches:
        document.owners["overrides", names[switch.name]] = switch.name
    for index, (one, other, _) in enumerate(graph.links):
        document.owners["topology", "links", index] = f"the link from {one} to {other}"
    loaded = load_document(document, Path.cwd(), None)
    with loaded.locating_errors():
        fabric = build_fabric(loaded.scenario, loaded.folder)
    # Parallel links are numbered in the order in which they were given.
    interfaces: dict[tuple[str, str], list[str]] = {}
    for near, far in (way for pair in ends for way in (pair, pair[::-1])):
        interfaces.setdefault((names[near.node.name], names[far.node.name]), []).append(near.name)
    veths = {
        name: interfaces[port.node, port.peer][int(port.label.partition("#")[2] or 1) - 1]
        for name, port in fabric.ports.items()
    }
    return MininetLayout(
        *(fabric, _NoJournal(), 1, frozenset(), frozenset(fabric.switches), True),
        names={ours: theirs for theirs, ours in names.items()},
        places={names[name]: namespace_of(node) for name, node in nodes.items()},
        veths=veths,
    )


def _mtu(interface: Any) -> int:
    with namespaces.inside(namespace_of(interface.node)):
        return wiring.mtu_of(interface.name)


@dataclass
class ScriptDocument(Document):
    """Names a script's own switches and links in errors, since it has no scenario file."""

    owners: dict[KeyPath, str] = field(default_factory=dict)  # of all that is under each path

    def error(self, path: KeyPath, message: str) -> BadInput:
        for length in range(len(path), 0, -1):
            if owner := self.owners.get(path[:length]):
                keys = dotted(tuple(step for step in path[length:] if isinstance(step, str)))
                return BadInput(f"{keys}: {message}" if keys else message, Location(owner))
        return BadInput(message, self.origin)

"""Settings that reach no port, or that an override drops without naming them."""

from collections.abc import Iterator
from itertools import pairwise

from testbed.fabric.cabling import is_host
from testbed.fabric.graph import Fabric
from testbed.fabric.overrides import is_merged_by_key, matches
from testbed.scenario.fields import Section
from testbed.scenario.schema import Scenario

_TABLES = ("pools", "groups", "queues")

_Layers = tuple[str, ...]  # the sections that apply to a port, each over those before it


def shadowed(scenario: Scenario, fabric: Fabric) -> Iterator[str]:
    uplink, ports = scenario.topology.uplink, fabric.ports.values()
    if uplink and all(is_host(port.node) or is_host(port.peer) for port in ports):
        yield "topology.uplink: It has no effect, since no link joins two switches."
    if not scenario.overrides:
        return
    sections: dict[str, Section] = {
        "topology.link": scenario.topology.link,
        "switch": scenario.switch,
        "nic": scenario.nic,
        **{f"overrides.{pattern}": change for pattern, change in scenario.overrides.items()},
    }
    stacks = dict.fromkeys(
        (
            "topology.link",
            "nic" if is_host(port.node) else "switch",
            *(f"overrides.{p}" for p in scenario.overrides if matches(p, port.node, port.peer)),
        )
        for port in ports
    )
    yield from _unreached(sections, list(stacks))
    yield from dict.fromkeys(note for layers in stacks for note in _dropped(sections, layers))


def _unreached(sections: dict[str, Section], stacks: list[_Layers]) -> Iterator[str]:
    given = {name: list(_keys(section)) for name, section in sections.items()}
    reached: set[tuple[str, str]] = set()
    for layers in stacks:
        reached.update({key: name for name in layers for key in given[name]}.items())
    for name, keys in given.items():
        for key in keys:
            if (key, name) not in reached:
                yield f"{name}.{key}: It has no effect, since overrides replace it everywhere."


def _dropped(sections: dict[str, Section], layers: _Layers) -> Iterator[str]:
    for table in _TABLES:
        giving = (name for name in layers if table in sections[name].model_fields_set)
        for earlier, later in pairwise(giving):
            old, new = (set(_entries(sections[name], table)) for name in (earlier, later))
            if lost := ", ".join(sorted(old - new)):
                yield f"{later}.{table}: It replaces all of {earlier}.{table}, and so drops {lost}."


def _entries(section: Section, table: str) -> Iterator[str]:
    for name, entry in getattr(section, table).items():
        yield from (f"{table}.{name}.{key}" for key in _keys(entry))


def _keys(section: Section) -> Iterator[str]:
    for key in sorted(section.model_fields_set):
        if is_merged_by_key(value := getattr(section, key)):
            yield from (f"{key}.{inner}" for inner in _keys(value))
        elif value is not None:
            yield key

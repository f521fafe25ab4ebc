"""Lays a scenario's overrides over its switch, NIC and link settings."""

import re
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from testbed.fabric.cabling import Cabling, is_host
from testbed.model.errors import SettingError, suggest
from testbed.scenario.control import Control
from testbed.scenario.devices import NIC_WIDE_KEYS, SWITCH_WIDE_KEYS, Nic, Override
from testbed.scenario.document import KeyPath
from testbed.scenario.fields import Section
from testbed.scenario.topology import Link
from testbed.scenario.vendor import VendorText

S = TypeVar("S", bound=Section)


def merged(base: S, change: Section | None) -> S:
    """`base`, with those of its keys that `change` was explicitly given."""
    update: dict[str, Any] = {}
    for key in (change.model_fields_set if change else set()) & set(type(base).model_fields):
        old, new = getattr(base, key), getattr(change, key)
        in_part = isinstance(old, Section) and is_merged_by_key(new)
        update[key] = merged(old, new) if in_part else new
    if "delay" in update:
        update["length"] = None
    return base.model_copy(update=update)


def is_merged_by_key(value: object) -> bool:
    return isinstance(value, Section) and not isinstance(value, Control | VendorText)


class Overrides:
    def __init__(self, overrides: dict[str, Override], cabling: Cabling) -> None:
        self._overrides = overrides
        for pattern, change in overrides.items():
            _check(pattern, change, cabling)

    def matching(self, port: tuple[str, str]) -> tuple[str, ...]:
        return tuple(pattern for pattern in self._overrides if matches(pattern, *port))

    def apply(self, base: S, *ports: tuple[str, str]) -> S:
        """In the scenario's order, every override that matches one of the ports or its node."""
        for pattern, change in self._overrides.items():
            if any(matches(pattern, *port) for port in ports):
                base = merged(base, change)
        return base

    def origin(self, port: tuple[str, str], key: str, otherwise: KeyPath) -> KeyPath:
        """The last place that set `key` for a port."""
        for pattern, change in reversed(self._overrides.items()):
            if key in change.model_fields_set and matches(pattern, *port):
                return ("overrides", pattern, key)
        return otherwise


def matches(pattern: str, node: str, peer: str) -> bool:
    return fnmatchcase(f"{node}:{peer}" if ":" in pattern else node, pattern)


def _check(pattern: str, change: Override, cabling: Cabling) -> None:
    if wide := re.search(r"\[[0-9]*([0-9]{2}-[0-9]+|-[0-9]{2,})\]", pattern):
        message = f"a glob's {wide[0]} is one digit, and no range of numbers"
        raise SettingError(("overrides", pattern), f"{message}: write h[1-9], then h1[0-6]")
    ports = [(node, peer) for node, peers in cabling.neighbours.items() for peer in peers]
    nodes = {node for node, peer in ports if matches(pattern, node, peer)}
    if not nodes:
        names = [":".join(port) for port in ports] if ":" in pattern else cabling.neighbours
        raise SettingError(("overrides", pattern), f"matches nothing: {suggest(pattern, names)}")
    hosts, switches = any(map(is_host, nodes)), not all(map(is_host, nodes))
    for key in sorted(change.model_fields_set - set(Link.model_fields)):
        problem = None
        if key in NIC_WIDE_KEYS and not hosts:
            problem = "is a NIC's setting, and this matches no host"
        elif key not in Nic.model_fields and not switches:
            problem = "is a switch's setting, and this matches only hosts"
        elif key == "pfc" and not switches and change.pfc.model_fields_set - {"priorities"}:
            problem = "a host takes only 'priorities': set thresholds on the switch's port"
        elif key in SWITCH_WIDE_KEYS and ":" in pattern:
            problem = "belongs to a whole switch: name the switch, not a port"
        if problem:
            raise SettingError(("overrides", pattern, key), problem)

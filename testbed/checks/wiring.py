"""Matches a cabling plan with the devices' configs, and names what is in only one of the two."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import NamedTuple

from testbed.checks.problem import port_names, said_of
from testbed.core.errors import BadInput, Location, suggest
from testbed.core.finding import Finding, Message, Severity, explain, one_line
from testbed.core.units import format_rate
from testbed.dialects.config import OTHER_PORTS, Config
from testbed.dialects.host.state import DEFAULT as UNTOUCHED_NIC
from testbed.dialects.inventory import Configured, Inventory
from testbed.dialects.port_names import SwitchPorts, interfaces_for
from testbed.dialects.registry import BY_NAME
from testbed.fabric.host_config import interfaces_differ
from testbed.fabric.host_paths import Paths
from testbed.scenario.names import natural_order
from testbed.topology_files.names import is_management_port, likely_role
from testbed.topology_files.plan import Link, Plan, Role
from testbed.topology_files.prune import Exclusions, prune

_LINK_LEFT_OUT = "The link is left out of the check"


class Port(NamedTuple):
    node: str
    name: str  # the vendor's full one
    label: str  # of the config's port whose settings it has

    def __str__(self) -> str:
        return f"{self.node}:{self.name}"


@dataclass
class Wiring:
    """The links that are up and may carry RoCE."""

    links: list[tuple[Port, Port, Link]] = field(default_factory=list)
    hosts: set[str] = field(default_factory=set)
    devices: dict[str, Configured] = field(default_factory=dict)  # by node, of those with a text
    findings: list[Finding] = field(default_factory=list)

    @property
    def nodes(self) -> set[str]:
        return {port.node for one, other, _ in self.links for port in (one, other)}


def about(
    code: str, severity: Severity, places: Iterable[object], text: Message, harmless: bool = True
) -> Iterator[Finding]:
    """Yields one finding for nodes or ports, if there are any."""
    if where := sorted(set(map(str, places)), key=natural_order):
        aliases = {place: tuple(place.split(":", 1)) for place in where}
        message = said_of(port_names(where), len(where), text)
        yield Finding(code, severity, where, message, harmless=harmless, aliases=aliases)


def suspected(nodes: Sequence[str]) -> Iterator[Finding]:
    text = explain(
        "it may be a management network",
        "It is judged as if it carried RoCE",
        f"If it carries none, leave it out with {exclude_options(nodes)}",
    )
    return about("left_out", "note", nodes, text)


def exclude_options(nodes: Sequence[str]) -> str:
    globs = dict.fromkeys(n.rstrip("0123456789") + "*" * n[-1:].isdecimal() for n in nodes)
    return " ".join(f"--exclude {shlex.quote(glob)}" for glob in list(globs)[:4])


def wire(plan: Plan, inventory: Inventory, exclusions: Exclusions, hosts: Exclusions) -> Wiring:
    """`hosts` has the user's globs for nodes that are hosts."""
    return _Matcher(plan, inventory, exclusions, hosts).wiring


class _Matcher:
    def __init__(
        self, plan: Plan, inventory: Inventory, exclusions: Exclusions, hosts: Exclusions
    ) -> None:
        self.wiring, self._exclusions, cabled = Wiring(), exclusions, plan.ports
        self._roles = _roles(cabled, plan, inventory, hosts)
        self.wiring.hosts = {node for node, role in self._roles.items() if role == "host"}
        self._devices = inventory.by_node(self.wiring.hosts)
        switches = {n: d.config for n, d in self._devices.items() if not d.config.is_host}
        self._spellers = {node: SwitchPorts(config) for node, config in switches.items()}
        self._names = {
            (node, port): self._spellers[node].full_name(port)
            for node in cabled.keys() & switches.keys()
            for port in cabled[node]
        }
        for_roce = {n for n, c in switches.items() if any(p.pfc_tx for p in c.ports.values())}
        pruned = prune(plan, self._roles, self._is_excluded, for_roce)
        self._connect(self._that_are_up(pruned.links))
        self.wiring.findings += self._on_links()
        self.wiring.findings += self._not_cabled(inventory, cabled)
        self._add("left_out", "note", pruned.management, _management(pruned.management))
        self.wiring.findings += suspected(pruned.suspects)
        looped = (f"{node}:{port}" for link in pruned.loops for node, port in link.ends)
        text = explain(
            "it is looped back to the same device",
            _LINK_LEFT_OUT,
            "If that is not meant, correct the cabling",
        )
        self._add("left_out", "note", looped, text)
        for where, conflict in plan.conflicts:
            message = explain(
                f"{where}: {conflict}",
                "The link that is checked may not be the real one",
                "Collect the tables again, or remove one row",
            )
            self.wiring.findings.append(
                Finding("link_mismatch", "warning", [], message, [str(where)])
            )
        self.wiring.findings += (
            Finding("left_out", "note", [], one_line(said)) for said in plan.left_out
        )

    def _add(
        self,
        code: str,
        severity: Severity,
        places: Iterable[object],
        text: Message,
        harmless: bool = True,
    ) -> None:
        self.wiring.findings += about(code, severity, places, text, harmless)

    def _config(self, node: str) -> Config | None:
        return self._devices[node].config if node in self._devices else None

    def _is_excluded(self, node: str, port: str) -> bool:
        name, config = self._names.get((node, port), port), self._config(node)
        covered = [self._exclusions.covers(node, each) for each in {port, name}]
        return any(covered) or bool(config and name in config.management)

    def _that_are_up(self, links: list[Link]) -> list[Link]:
        up, shut, seen = [], list[tuple[Link, str]](), dict[tuple[str, str], Link]()
        for link in links:
            ends = [(node, self._names.get((node, port), port)) for node, port in link.ends]
            for end in ends:
                if end[1] and seen.setdefault(end, link) is not link:
                    message = f"{':'.join(end)} is already cabled, at {seen[end].where}"
                    raise BadInput(f"{message}: correct one of the two", link.where)
            down = [f"{n}:{p}" for n, p in ends if (c := self._config(n)) and p in c.shut]
            shut += ((link, port) for port in down)
            up += [] if down else [link]
        cut_off = self._cut_off(links, up) if shut else set()
        cutting = {
            port for link, port in shut if self._is_trunk(link) and cut_off & {link.node, link.peer}
        }
        cause = "it is cabled, but shut down"
        text = explain(cause, _LINK_LEFT_OUT, "If the link should be up, enable the port")
        self._add("port_shut", "warning", {port for _, port in shut} - cutting, text)
        effect = "Some hosts are left without a path to others"
        text = explain(cause, effect, "Bring the port up, or leave it out with --exclude")
        self._add("port_shut", "warning", cutting, text, harmless=False)
        return up

    def _cut_off(self, cabled: list[Link], up: list[Link]) -> set[str]:
        """Returns the switches that reach some hosts, but fewer than their cables lead to."""
        hosts = self.wiring.hosts
        ends = (pair for link in up for pair in permutations((link.node, link.peer)))
        edges = {switch for host, switch in ends if host in hosts and switch not in hosts}

        def reachable(links: list[Link]) -> dict[str, int]:
            trunks = ((link.node, link.peer) for link in links if self._is_trunk(link))
            return Paths([pair for t in trunks for pair in (t, t[::-1])], edges).reachable

        planned = reachable(cabled)
        return {switch for switch, own in reachable(up).items() if own != planned[switch]}

    def _is_trunk(self, link: Link) -> bool:
        return self.wiring.hosts.isdisjoint((link.node, link.peer))

    def _connect(self, links: list[Link]) -> None:
        by_node: dict[str, list[tuple[str, str]]] = {}
        for link in links:
            by_node.setdefault(link.node, []).append((link.port, link.peer))
            by_node.setdefault(link.peer, []).append((link.peer_port, link.node))
        self._absent, self._doubtful, self._renamed = list[Port](), list[Port](), list[Port]()
        ports = {node: iter(self._ports(node, own)) for node, own in by_node.items()}
        self.wiring.links = [(next(ports[n.node]), next(ports[n.peer]), n) for n in links]
        text = explain(
            "it is not named in the config",
            "The device's defaults and switch-wide settings apply",
            "If it needs other settings, add it to the config",
        )
        self._add("port_not_in_config", "note", self._absent, text)
        text = explain(
            "it is not named in the host's text",
            "The text's interfaces are alike, and are taken to be these",
            "Nothing needs to change, if they are",
        )
        self._add("port_not_in_config", "note", self._renamed, text)
        text = explain(
            "the config has no port of this name, and which of its own is meant matters",
            "The settings of this port are not known",
            "Give the cabling the config's names",
        )
        self._add("port_not_in_config", "warning", self._doubtful, text, harmless=False)

    def _ports(self, node: str, cabled: list[tuple[str, str]]) -> list[Port]:
        names = [self._names.get((node, port), port) for port, _ in cabled]
        shown = [name or peer for name, (_, peer) in zip(names, cabled, strict=True)]
        if (device := self._devices.get(node)) is None:
            return [Port(node, name, OTHER_PORTS) for name in shown]
        config = device.config
        if not config.is_host:
            doubtful = [self._spellers[node].is_doubtful(name) for name in names]
            labels = [
                n if n and not d else OTHER_PORTS for n, d in zip(names, doubtful, strict=True)
            ]
        elif found := interfaces_for(config, names):
            labels, doubtful = found, [False] * len(names)
        else:
            first = next(iter(config.ports))
            is_any = first == OTHER_PORTS or "$" in first
            is_doubtful = interfaces_differ(config) or (
                len(names) > len(config.ports) and not is_any
            )
            labels, doubtful = [first] * len(names), [is_doubtful] * len(names)
            if not (is_any or is_doubtful):
                self._renamed += (Port(node, name, first) for name in shown)
        ports = [Port(node, *pair) for pair in zip(shown, labels, strict=True)]
        self._doubtful += (port for port, doubt in zip(ports, doubtful, strict=True) if doubt)
        absent = [port for port in ports if port.label not in config.ports]
        self._absent += absent if config.is_host or len(config.ports) > 1 else ()
        if absent:
            device = replace(device, config=_with_ports(config, [port.label for port in absent]))
        self.wiring.devices[node] = device
        return ports

    def _on_links(self) -> Iterator[Finding]:
        """Finds ends that disagree on what makes a link come up."""
        found: dict[Message, list[Port]] = {}
        for one, other, link in self.wiring.links:
            near, far = self.wiring.devices.get(one.node), self.wiring.devices.get(other.node)
            stated = [(one, near), (other, far)]
            rates = {d.config.ports[port.label].rate_bps for port, d in stated if d}
            if len(known := sorted(filter(None, {*rates, link.rate_bps}))) > 1:
                speeds = " and ".join(map(format_rate, known))
                text = explain(
                    f"the configs and the cabling give the link {speeds}",
                    "The link may not come up",
                    "Give both ends and the cabling one speed",
                )
                found.setdefault(text, []).extend((one, other))
            if near and far and not (near.config.is_host or far.config.is_host):
                members = [port for port, d in stated if d and port.name in d.config.port_channels]
                if len(members) == 1:
                    text = explain(
                        "it is in a port channel, but its peer is not",
                        "The link may carry no traffic",
                        "Put both ends in a port channel, or neither",
                    )
                    found.setdefault(text, []).extend(members)
        for text, ports in found.items():
            yield from about("link_mismatch", "warning", ports, text)

    def _not_cabled(self, inventory: Inventory, cabled: dict[str, list[str]]) -> Iterator[Finding]:
        used = {device for node, device in self._devices.items() if node in cabled}
        lacking = [node for node in cabled if node not in self._devices]
        for device in (device for device in inventory.devices if device not in used):
            config = device.config
            alike = [node for node in lacking if (node in self.wiring.hosts) == config.is_host]
            text = explain(
                f"it has a config ({config.source}), but is not in the cabling",
                "It is not checked",
                f"Give it the name that the cabling has for it: {suggest(device.name, alike)}"
                if alike
                else "Add its links to the cabling, or leave it out with --exclude",
            )
            # A host that its text was meant for would be taken to match its switch.
            may_be_meant = config.is_host and bool(alike)
            starts = (device.name[: m.start()] for m in re.finditer("[._-]", device.name))
            whole = next((node for node in starts if node in cabled), None)
            if whole and not config.hostname:
                text = explain(
                    f"{config.source} is not read as a part of {whole}",
                    f"{whole} is checked without the settings in that file",
                    f"If it is a part, move it into a folder named {whole}. If not, leave it out "
                    "with --exclude",
                )
                may_be_meant = True
            yield from about("not_cabled", "warning", [device.name], text, not may_be_meant)
        spare = []
        for node, device in self.wiring.devices.items():
            config, names = device.config, {self._names.get((node, p), p) for p in cabled[node]}
            if not config.is_host or not names.isdisjoint(config.ports):
                spare += [
                    f"{node}:{name}"
                    for name in config.ports.keys() - names - config.shut - {OTHER_PORTS}
                    if not (
                        "$" in name or is_management_port(name) or self._is_excluded(node, name)
                    )
                ]
        text = explain(
            "it is in the config and not shut down, but not in the cabling",
            "Such a port is not checked",
            "If it is in use, add its link to the cabling",
        )
        yield from about("not_cabled", "note", spare, text)


def _roles(
    cabled: dict[str, list[str]], plan: Plan, inventory: Inventory, hosts: Exclusions
) -> dict[str, Role]:
    """A config says best what a node is, then the user, then the file, and last its names."""
    roles: dict[str, Role] = {
        node: "host" if hosts.covers(node) else plan.roles.get(node) or likely_role(node, ports)
        for node, ports in cabled.items()
    }
    for device in inventory.devices:
        if roles.get(device.name, "management") != "management":
            roles[device.name] = "host" if device.config.is_host else "switch"
    if unused := hosts.unused:
        message = f"'{unused[0]}' matches no node: {suggest(unused[0], cabled)}"
        raise BadInput(message, Location("--hosts"))
    return roles


def _with_ports(config: Config, names: list[str]) -> Config:
    """Names ports that the text does not, so that a fix is for them alone."""
    usual = config.ports.get(OTHER_PORTS, BY_NAME[config.dialect].default)
    added = dict.fromkeys(names, UNTOUCHED_NIC if config.is_host else usual)
    shared = {key[1]: profile for key, profile in config.profiles.items() if key[0] == OTHER_PORTS}
    profiles = {(name, feature): profile for name in names for feature, profile in shared.items()}
    return replace(
        config, ports={**config.ports, **added}, profiles={**config.profiles, **profiles}
    )


def _management(nodes: list[str]) -> Message:
    return explain(
        "it is taken to be the management network",
        f"It is left out, as by {exclude_options(nodes)}",
        "Nothing needs to change, unless it carries RoCE",
    )

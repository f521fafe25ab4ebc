"""Judges a set of vendor texts: on their cabling if there is one, and else each against each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from testbed.checks import config_layout, headroom
from testbed.checks.all_rules import findings_on
from testbed.checks.allow import Allowance
from testbed.checks.cabled_layout import CabledLayout
from testbed.checks.config_layout import Assumptions
from testbed.checks.deadlock import explain_cycle
from testbed.checks.devices import DeviceSettings, lossless_classes
from testbed.checks.layout import Layout
from testbed.checks.port_table import port_table
from testbed.checks.problem import of_diagnostics, port_names
from testbed.checks.verdict import Checked, judge
from testbed.checks.wiring import Wiring, about, suspected, wire
from testbed.core.errors import BadInput, Location
from testbed.core.finding import Finding, Severity, explain, one_line
from testbed.dialects.config import OTHER_PORTS, Config
from testbed.dialects.diagnostics import Diagnostic, Diagnostics
from testbed.dialects.inventory import Configured, Inventory, take_inventory
from testbed.dialects.sources import Reader, Source
from testbed.dialects.tunnels import report_tunnels
from testbed.topology_files.names import looks_like_management
from testbed.topology_files.plan import Plan
from testbed.topology_files.prune import Exclusions
from testbed.topology_files.read import describes_links

_MOST_PAIRS = 500_000  # of ports that are tried against each other
_IF_IN_USE = "If it carries RoCE, add the missing links to the cabling"


@dataclass(frozen=True)
class Scope:
    """Which nodes are checked, and how they are joined."""

    plan: Plan | None = None
    cabling_file: str = ""
    exclude: Sequence[str] = ()
    hosts: Sequence[str] = ()


def check_texts(
    sources: Sequence[Source],
    reader: Reader,
    given: Assumptions,
    allowances: Sequence[Allowance],
    scope: Scope,
    with_tables: bool = True,
) -> Checked:
    exclusions, plan = Exclusions(scope.exclude), scope.plan
    inventory = take_inventory(sources, reader, plan.ports if plan else (), exclusions.covers)
    found = list(_on_unread_files(inventory, "note" if plan else "warning"))
    if plan:
        wiring = wire(plan, inventory, exclusions, Exclusions(scope.hosts))
        found += _on_unused_globs(exclusions)
        checked, layout = _check_cabled(plan, wiring, given, allowances, found)
        checked.cabling = {"file": scope.cabling_file, "format": plan.format} | _counts(wiring)
        cabled = {d.name: d for node, d in wiring.devices.items() if node == d.name}
        devices = [cabled.get(device.name, device) for device in inventory.devices]
    else:
        devices = [_without_excluded(device, exclusions) for device in inventory.devices]
        found += _on_unused_globs(exclusions)
        checked, layout = _check_uncabled(devices, given, allowances, found)
    if with_tables:
        checked.ports += port_table(layout)
        checked.classes += lossless_classes(layout.ends)
        checked.assumptions += headroom.assumptions(layout.sample)
        checked.devices += (DeviceSettings.of(device.name, device.config) for device in devices)
        checked.files += (
            {
                "file": str(reading.name),
                "dialects": list(dict.fromkeys(config.dialect for config in reading.configs)),
                "lines_read": len(reading.log.read),
                "lines_skipped": reading.lines_skipped,
            }
            for reading in inventory.readings
        )
        if plan:
            dialects = ["cabling", *["infiniband"] * plan.is_infiniband]
            checked.files.append({"file": scope.cabling_file, "dialects": dialects})
    return checked


def _check_uncabled(
    devices: list[Configured],
    given: Assumptions,
    allowances: Sequence[Allowance],
    found: list[Finding],
) -> tuple[Checked, Layout]:
    _refuse_too_many([device.config for device in devices])
    log = Diagnostics()
    configs = [_without_unused_ports(device.config, log) for device in devices]
    if configs:
        config_layout.report_gaps(configs, log)
    report_tunnels(configs, log)
    layout, assumed = config_layout.lay_out(configs, given)
    names = {config.source: config.name for config in configs}
    said = [(names.get(one.where.source, ""), one) for one in log.made]
    said += ((device.config.name, one) for device in devices for one in _said_of(device))
    found += (*of_diagnostics(said), *findings_on(layout, assumed))
    if not layout.ends and all(finding.severity == "note" for finding in found):
        message = explain(
            "The text sets up no port",
            "There is no path to follow RoCE on, so nothing is checked",
            "Give the text that sets up the interfaces too",
        )
        found.append(Finding("not_checked", "warning", [], message))
    lossy = (d for d in devices if not any(port.pfc_tx for port in d.config.ports.values()))
    found += suspected([device.name for device in lossy if looks_like_management(device.name)])
    return judge(found, allowances, lossy_by_design=layout.lossy_by_design), layout


def _check_cabled(
    plan: Plan,
    wiring: Wiring,
    given: Assumptions,
    allowances: Sequence[Allowance],
    found: list[Finding],
) -> tuple[Checked, Layout]:
    if plan.is_infiniband:  # Credits leave no setting that could lose a packet.
        return judge([*found, *wiring.findings], allowances), Layout()
    laid = CabledLayout(wiring, given)
    used = {node: device for node, device in wiring.devices.items() if node in laid.on_paths}
    configs, log = list({id(d): d.config for d in used.values()}.values()), Diagnostics()
    config_layout.report_unstated_mtu(
        [c for c in configs if not (c.hostname and c.default_mtu)], log
    )
    report_tunnels(configs, log)
    said = [("", one) for one in log.made]
    for node, device in used.items():
        own = (*_said_of(device), *laid.diagnostics.get(node, ()))
        said += ((node, one) for one in own)
    found += (*wiring.findings, *_on_paths(wiring, laid), *of_diagnostics(said))
    found += findings_on(laid.layout, laid.assumed)
    # A line that was not read may put right its own device's links, but not the rest.
    doubted = {node for node, one in said if one.severity != "note"}
    sure = {
        place
        for one, other, _ in wiring.links
        if doubted and not doubted & {one.node, other.node}
        for place in (str(one), str(other))
    }
    checked = judge(
        found,
        allowances,
        lossy_by_design=laid.layout.lossy_by_design,
        is_sure=lambda finding: not sure.isdisjoint(finding.where),
    )
    return checked, laid.layout


def _on_paths(wiring: Wiring, laid: CabledLayout) -> Iterator[Finding]:
    lacking = laid.on_paths - wiring.devices.keys()
    text = explain(
        "it is on RoCE's path, but has no configuration",
        "Whether RoCE is lossless there is not known",
        "Add its configuration, leave the node out with --exclude, or name it with --hosts if it "
        "is a host",
    )
    yield from about("no_config", "warning", lacking - wiring.hosts, text, harmless=False)
    text = explain(
        "it has no configuration",
        "Such a host is taken to match the switch",
        "To have it checked, add a file with its commands",
    )
    yield from about("no_config", "note", lacking & wiring.hosts, text)
    unused = wiring.nodes - laid.on_paths
    text = explain("it is on no path between two hosts", "It is not checked", _IF_IN_USE)
    yield from about("left_out", "note", unused & wiring.devices.keys(), text)
    cause = "it has no configuration, but is on no path between two hosts"
    text = explain(cause, "It is not checked", _IF_IN_USE)
    yield from about("no_config", "note", unused - wiring.devices.keys(), text)
    if not laid.has_hosts:
        message = explain(
            "The cabling has no hosts",
            "No port that faces one is checked",
            "Add the hosts' links to the cabling",
        )
        yield Finding("not_checked", "warning", [], message)
    elif not laid.on_paths:
        message = explain(
            "No path joins two hosts",
            "Nothing is checked",
            "Add the links between them to the cabling",
        )
        yield Finding("not_checked", "warning", [], message)
    if circle := laid.circle:
        message = explain_cycle("Shortest paths", circle)
        yield Finding("pfc_deadlock", "warning", circle, message)


def _counts(wiring: Wiring) -> dict[str, int]:
    nodes = wiring.nodes
    hosts = len(nodes & wiring.hosts)
    return {"switches": len(nodes) - hosts, "hosts": hosts, "links": len(wiring.links)}


def _said_of(device: Configured) -> Iterator[Diagnostic]:
    yield from device.diagnostics
    if not device.config.classifies:
        message = (
            "It lacks PORT_QOS_MAP or the maps that it names, so it does not say which traffic "
            "is lossless. Check it together with the switch's QoS tables."
        )
        yield Diagnostic("not_modelled", "warning", Location(device.config.source), message)


def _on_unread_files(inventory: Inventory, severity: Severity) -> Iterator[Finding]:
    for source, error in inventory.unread:
        own, message = severity, f"{error}. The file is left out."
        if describes_links(source.text):
            own, message = "note", f"{source.name} describes links: give it with --cabling."
        yield Finding("left_out", own, [], one_line(message), [source.name])


def _on_unused_globs(exclusions: Exclusions) -> Iterator[Finding]:
    for glob in exclusions.unused:
        yield Finding(
            "left_out", "note", [], one_line(f"--exclude '{glob}' matches no node or port.")
        )


def _without_excluded(device: Configured, exclusions: Exclusions) -> Configured:
    config = device.config
    left_out = {name for name in config.ports if exclusions.covers(device.name, name)}
    ports = {n: p for n, p in config.ports.items() if n not in left_out | config.management}
    return replace(device, config=replace(config, ports=ports))


def _without_unused_ports(config: Config, log: Diagnostics) -> Config:
    ports = {name: port for name, port in config.ports.items() if name not in config.unused}
    # Where only ports that are down are lossless, the text is of a switch still to be brought up.
    lossless = {name for name, port in config.ports.items() if port.pfc_tx}
    is_all_down = lossless <= config.unused if lossless else ports.keys() <= {OTHER_PORTS}
    if not config.unused or is_all_down:
        return config
    message = (
        f"{port_names(config.unused)}: shut down, or set up without any sign of RoCE and not "
        "shown to be in use for it. They are left out."
    )
    log.note(Location(config.source), message)
    return replace(config, ports=ports)


def _refuse_too_many(configs: list[Config]) -> None:
    nics = sum(len(config.ports) for config in configs if config.is_host)
    switches = [len(config.ports) for config in configs if not config.is_host]
    if sum(switches) * (nics + len(switches) - 1) > _MOST_PAIRS:
        raise BadInput(
            f"{len(configs)} devices are too many to try each against each: give --cabling, or "
            "check a part of them"
        )

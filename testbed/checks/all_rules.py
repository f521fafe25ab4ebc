"""Runs every check, and puts together what `testbed check` prints."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import get_args

from testbed.checks import (
    buffer_pools,
    congestion,
    headroom,
    mtu,
    priorities,
    scenario_layout,
)
from testbed.checks.allow import Allowance
from testbed.checks.deadlock import deadlocks
from testbed.checks.devices import DeviceSettings, lossless_classes
from testbed.checks.hooks import check_hooks
from testbed.checks.layout import Layout
from testbed.checks.odd_ports import odd_ports
from testbed.checks.port_table import port_table
from testbed.checks.problem import Problem, gather, of_diagnostic
from testbed.checks.verdict import Checked, judge
from testbed.core.finding import Command, ConfigCode, Finding, explain, one_line, with_lead
from testbed.core.flows import Flow
from testbed.core.units import about_size
from testbed.dialects.dialect import ConfigFile
from testbed.fabric.graph import Fabric
from testbed.scenario.schema import Scenario

# Each rule, with the codes that it reports.
_RULES = {
    priorities.follow_roce: ["flow_control_mismatch", "roce_on_lossy_queue", "trust_mismatch"],
    priorities.trust_across_links: ["trust_mismatch"],
    priorities.pause_modes: ["pause_one_way", "pause_with_pfc"],
    priorities.unstopped_queues: ["pause_one_way"],
    odd_ports: ["flow_control_mismatch", "mtu_mismatch", "trust_mismatch"],
    mtu.frame_sizes: ["mtu_mismatch"],
    headroom.of_ports: ["headroom_too_small"],
    headroom.of_shared_pools: ["headroom_too_small"],
    buffer_pools.pools: ["pool_oversubscribed"],
    buffer_pools.egress_limits: ["pool_oversubscribed"],
    priorities.vlan_priority: ["roce_on_lossy_queue"],
    headroom.of_nics: ["headroom_too_small"],
    congestion.hosts: ["cnp_disabled", "ect_missing", "no_tos"],
    congestion.marking: ["ecn_after_pfc", "no_ecn"],
    congestion.cnps: ["cnp_can_be_paused", "cnp_can_starve"],
}
# What is found while the input is read, matched to its cabling and laid out.
_OF_THE_INPUT = (
    *get_args(ConfigCode),
    *("left_out", "link_mismatch", "needs_vlan", "no_config", "not_cabled", "not_checked"),
    *("pfc_deadlock", "port_not_in_config", "port_shut"),
)
# These judge each link by itself, so like links have like problems.
_OF_LINKS = {
    priorities.follow_roce,
    priorities.trust_across_links,
    priorities.unstopped_queues,
    priorities.vlan_priority,
    mtu.frame_sizes,
    headroom.of_ports,
    headroom.of_nics,
    buffer_pools.egress_limits,
    congestion.hosts,
    congestion.marking,
    congestion.cnps,
}


def check_codes() -> list[str]:
    """Lists the codes that `check` can report. `--allow` refuses any other."""
    of_extensions = (extension.codes for extension in check_hooks())
    return sorted({*chain(_OF_THE_INPUT, *_RULES.values(), *of_extensions)})


def check_scenario(
    name: str,
    scenario: Scenario,
    fabric: Fabric,
    flows: list[Flow],
    allowances: Sequence[Allowance] = (),
) -> Checked:
    allowances = [*allowances, *map(Allowance, scenario.allow)]
    extra = [found for extension in check_hooks() for found in extension.findings(fabric, flows)]
    if fabric.link_layer != "ethernet":  # Only its own rules know what could lose a packet.
        has_flow_control = all(port.qos.pfc_tx for port in fabric.ports.values())
        checked = judge(extra, allowances, has_roce=has_flow_control)
        checked.files.append({"file": name, "dialects": ["scenario", fabric.link_layer]})
        return checked
    only_aggregates = all(entry.kind == "switchml" for entry in scenario.traffic.values())
    layout = Layout() if only_aggregates else scenario_layout.lay_out(fabric, flows)
    layout.overridden = scenario_layout.overridden(scenario)
    findings = [*map(of_diagnostic, fabric.diagnostics), *findings_on(layout)]
    findings += () if only_aggregates else _short_of_headroom(fabric)
    findings += extra
    roce = scenario_layout.roce_ways(fabric, flows)
    # Paths that go up and then down cannot close a circle.
    if scenario.topology.links or scenario.topology.routes:
        findings += deadlocks(fabric, [way[:2] for way in roce])
    checked = judge(
        findings, allowances, has_roce=bool(roce), lossy_by_design=layout.lossy_by_design
    )
    checked.ports += port_table(layout)
    checked.classes += lossless_classes(layout.ends)
    checked.devices += _devices(fabric)
    checked.pipelines += (p for extension in check_hooks() for p in extension.pipelines(fabric))
    checked.files.append({"file": name, "dialects": ["scenario"]})
    return checked


def _devices(fabric: Fabric) -> Iterator[DeviceSettings]:
    nodes = {name: switch.ports for name, switch in fabric.switches.items()}
    nodes |= {name: tuple(nic.port for nic in host.nics) for name, host in fabric.hosts.items()}
    for name, ports in nodes.items():
        text, settings = fabric.configs.get(ports[0].name), {p.label: p.qos for p in ports}
        yield DeviceSettings(name, name in fabric.hosts, settings, text.device if text else None)


def check_without_fabric(name: str, code: str, allowances: Sequence[Allowance] = ()) -> Checked:
    message = explain(
        f"The topology comes from {code}, which is code, and 'check' runs none",
        "The scenario's keys and values are valid, but nothing that needs the fabric was "
        "checked: host and port names, traffic, expectations, buffers, classes and deadlocks",
        "Run it with 'testbed run', and then check its results.json, which holds the links",
    )
    checked = judge([Finding("not_checked", "warning", [], message)], allowances)
    checked.files.append({"file": name, "dialects": ["scenario"]})
    return checked


def judge_first_recipe(
    whole: ConfigFile, first: Checked, allowances: Sequence[Allowance]
) -> Checked:
    """Warns of mistakes that a page's second recipe hides from whoever pastes only the first."""
    lines = f"lines 1-{whole.first_recipe_ends}"
    diagnostic = one_line(
        f"{whole.name} holds two recipes for one switch, and is read as one. "
        f"To check only the first, give {whole.name}:1-{whole.first_recipe_ends}."
    )
    own = [f for f in first.findings if f.severity == "error" and f.where]
    findings = [
        replace(f, severity="warning", message=with_lead(f"With {lines} alone, ", f.message))
        for f in own
    ]
    return judge([*findings, Finding("config_note", "note", [], diagnostic)], allowances)


def findings_on(layout: Layout, assumed: Iterable[Problem] = ()) -> Iterator[Finding]:
    problems = (
        problem
        for rule in _RULES
        for problem in (_by_like_links(rule, layout) if rule in _OF_LINKS else rule(layout))
    )
    return gather([*assumed, *problems], layout)


def _by_like_links(
    rule: Callable[[Layout], Iterator[Problem]], layout: Layout
) -> Iterator[Problem]:
    """Tries a rule on one link of each kind, and then on all of the kinds that it faults."""
    if not layout.alike:
        return rule(layout)
    faulted = {problem.end.name for problem in rule(layout.sample)}
    if not faulted:
        return iter(())
    links = (
        link
        for kind in layout.alike
        for link in (kind if any(end.name in faulted for end in kind[0].ends) else kind[:1])
    )
    return rule(layout.of_links(links))


def _short_of_headroom(fabric: Fabric) -> Iterator[Finding]:
    memories = {name: switch.memory for name, switch in fabric.switches.items()}
    if short := [name for name, m in memories.items() if m.headroom < m.headroom_wanted]:
        worst = max(short, key=lambda name: memories[name].headroom_wanted)
        wanted, slices = memories[worst].headroom_wanted, memories[worst].slices
        room = "its buffer" if slices == 1 else "their slice of its buffer"
        message = explain(
            f"The ports of {worst} need {about_size(wanted)} of headroom in all, but {room} can "
            f"spare {about_size(memories[worst].headroom)}",
            "If many of them pause at once, it drops lossless packets",
            "Raise switch.buffer to make room for that headroom",
        )
        fix = (Command(f"--set switch.buffer={fabric.switches[worst].buffer + slices * wanted}"),)
        yield Finding("pool_oversubscribed", "warning", short, message, [], fix)

"""Ties a run's results to the vendor text behind them: its lines, and what was left out of it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from testbed.core.errors import Location
from testbed.core.finding import Finding, by_severity, cited, one_line
from testbed.core.qos import PortQos
from testbed.fabric.chips.hardware import why_ports_do_not_fit
from testbed.fabric.chips.profiles import CHIPS
from testbed.fabric.graph import Fabric, PortConfig
from testbed.results.findings.evidence import Evidence

_PAUSING = ("pfc_sent.{p}", "pfc_obeyed.{p}", "pause_sent", "pause_obeyed")
_CLASS = ("trust", "dscp_map.{d}", "group_buffers.{g}", *_PAUSING)
_MEMORY = ("group_buffers.{g}", "queue_buffers.{c}", *_PAUSING)
# By a finding's code, the settings that can cause it. Any other is put down to the buffers.
_CAUSES = {
    "cc_without_marks": ("ecn",),
    "marks_ignored": ("ecn",),
    "starved_flow": (),
    "trust_mismatch": ("trust", "dscp_map.{d}", "pfc_sent"),
    "roce_on_lossy_queue": _CLASS,
    "flow_control_mismatch": (*_PAUSING, "pfc_obeyed"),
    "headroom_too_small": ("group_buffers.{g}",),
    "headroom_pool_exhausted": ("group_buffers.{g}",),
    "mtu_mismatch": ("mtu",),
    "pause_storm": (*_PAUSING, "watchdog"),
    **dict.fromkeys(("incomplete", "program_failed", "untrusted", "ecmp_collision"), ()),
}
_MOST_PORTS = 64
_NOT_IN_TC = {
    "group_buffers": "tc has no shared buffer, so every lossless priority pauses at "
    "switch.pfc.xoff",
    "queue_buffers": "tc has no shared buffer, so each egress queue may hold all of switch.buffer",
    "classes": "each priority keeps a queue of its own, scheduled as its class is",
    "pcp_map": "a frame's PCP is its priority",
    "watchdog": "the pause agent has no watchdog",
    **dict.fromkeys(
        ("shape_bps", "class_shapes_bps"), "it is left out, and ports send at line rate"
    ),
}
_AS_A_CHIP = (
    "It is modelled as a {}. The latency is assumed, packets are stored and forwarded, and where "
    "there are slices, ports fill the first before the next"
)
_KEYS = {
    "group_buffers": "groups",
    "queue_buffers": "queues",
    "shape_bps": "shape",
    "class_shapes_bps": "queues.*.shape",
}


def with_citations(findings: list[Finding], evidence: Evidence) -> list[Finding]:
    """Gives each finding its `sources`, and adds the readers' diagnostics as findings."""
    fabric = evidence.fabric
    dscps = {flow.dscp for flow in evidence.flows} if fabric.configs else set()
    diagnostics = [
        Finding(
            one.code, one.severity, [], one_line(f"{one.where}: {one.message}"), [str(one.where)]
        )
        for one in fabric.diagnostics
    ]
    return by_severity([_cite(finding, fabric, dscps) for finding in findings] + diagnostics)


def _cite(finding: Finding, fabric: Fabric, dscps: set[int]) -> Finding:
    usual = () if finding.code.startswith("switchml_") else _MEMORY
    causes, places = _CAUSES.get(finding.code, usual), finding.where[:_MOST_PORTS]
    names = [name for name in places if name in fabric.configs]
    lines = [line for name in names for line in _lines(fabric.ports[name].qos, causes, dscps)]
    if finding.code == "roce_on_lossy_queue":
        lines += _tos_lines(fabric, places)
    elif finding.code == "headroom_pool_exhausted":
        stated = (n for n in names if "headroom_pool" not in fabric.ports[n].qos.scenario_keys)
        lines[:0] = filter(
            None, (fabric.configs[n].device.pool_origins.get("headroom") for n in stated)
        )
    # A setting that is missing has no line, so the file as a whole answers for it.
    files = [fabric.configs[name].device.name for name in names if causes]
    sources = list(dict.fromkeys(map(str, lines or files)))
    return replace(finding, message=cited(finding.message, sources), sources=sources)


def _tos_lines(fabric: Fabric, names: list[str]) -> Iterator[Location]:
    for port in filter(None, map(fabric.ports.get, names)):
        text = fabric.configs.get(fabric.opposite(port).name)
        if text and text.device.is_host:
            yield text.device.host.origins.get("tos", Location(text.device.name))


def _lines(port: PortQos, causes: tuple[str, ...], dscps: set[int]) -> Iterator[Location]:
    for dscp in sorted(dscps):
        p = port.dscp_map[dscp]
        yield from port.lines(
            c.format(d=dscp, p=p, g=port.group_number(p), c=port.classes[p]) for c in causes
        )


def config_approximations(fabric: Fabric, backend: str) -> list[str]:
    left_out = (each for each in fabric.diagnostics if each.code in ("not_modelled", "may_drop"))
    found = [f"{each.where}: {each.message}" for each in left_out]
    ports = ((fabric.ports[name].qos, config) for name, config in fabric.configs.items())
    distinct = {id(qos): (qos, config) for qos, config in ports}
    lines: dict[tuple[str, str], dict[Location, None]] = {}
    for qos, config in distinct.values():
        for setting, how, where in _approximated(qos, config, backend):
            lines.setdefault((setting, how), {})[where] = None
    chips = {s.chip for s in fabric.switches.values() if s.chip}
    found += (f"switch.chip: {_AS_A_CHIP.format(chip)}." for chip in sorted(chips))
    found += islice(_larger_than_their_chips(fabric), 1)
    if any(s.memory.slices > 1 and not s.chip for s in fabric.switches.values()):
        found.append("switch.slices: A port is in the first slice unless its 'slice' is given.")
    for (setting, how), places in lines.items():
        shown = ", ".join(map(str, list(places)[:3])) + (" and more" if len(places) > 3 else "")
        found.append(f"{setting} ({shown}): {how}.")
    return found


def _larger_than_their_chips(fabric: Fabric) -> Iterator[str]:
    """Tells of switches whose chip came from a text, which may stand for a switch of any size."""
    for switch in fabric.switches.values():
        if chip := CHIPS.get(switch.chip or ""):
            rates = {port.name: port.rate_bps for port in switch.ports}
            if problem := why_ports_do_not_fit(chip, rates):
                yield f"switch.chip: No real switch is like {switch.name}. {problem}."


def _approximated(
    qos: PortQos, stated: PortConfig, backend: str
) -> Iterator[tuple[str, str, Location]]:
    port, config = stated.qos, stated.device
    if port.has_pfc and port.has_pause:
        how = "global pause and PFC are both on, and only PFC is used"
        yield from (("flow_control", how, at) for at in qos.lines(["pause_sent", "pause_obeyed"]))
    if config.is_host:
        if len(set(port.classes)) < 8:
            yield from (("nic.classes", _NOT_IN_TC["classes"], at) for at in qos.lines(["classes"]))
        return
    if port.pfc_sent and port.trust == "pcp":
        how = "the port tags all that it sends, whatever its VLANs"
        yield from (("switch.trust", how, at) for at in qos.lines(["trust", "pfc_sent"]))
    if backend != "kernel":
        return
    for name, how in _NOT_IN_TC.items():
        if getattr(port, name) != getattr(type(port)(), name):
            keys = [f"{name}.{index}" for index in range(8)]
            yield from (
                (f"switch.{_KEYS.get(name, name)}", how, at) for at in qos.lines([*keys, name])
            )
    for where in config.pool_origins.values():
        yield "switch.pools", "tc has no shared buffer, so they are left out", where
    if profiles := set(filter(None, port.ecn)):
        how = "Linux RED marks on enqueue, by a two-packet average of the depth"
        how += ", and only the classes that mark as RoCE's does" * (len(profiles) > 1)
        yield from (("switch.ecn", how, at) for at in qos.lines(["ecn"]))
    if port.trust == "pcp" and port.default_priority:
        how = "untagged frames get priority 0"
        yield from (("switch.default_priority", how, at) for at in qos.lines(["default_priority"]))

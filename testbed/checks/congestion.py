"""Checks that ECN can act before PFC does, and that CNPs get back."""

from collections.abc import Iterator
from dataclasses import replace

from testbed.checks.buffer_pools import most_held
from testbed.checks.layout import End, Layout
from testbed.checks.priorities import USUAL_TOS
from testbed.checks.problem import Problem
from testbed.core.finding import Severity, explain
from testbed.core.qos import CNP_PRIORITY, PortQos
from testbed.core.units import about_size
from testbed.core.wire import ECT
from testbed.dialects import write
from testbed.dialects.host.settings import HostSettings
from testbed.dialects.presets import USUAL_ECN
from testbed.fabric.vendor_defaults import group_buffer

_LATE_CNPS = "CNPs, which tell senders to slow down, can be late just when they are needed"
_OWN_CLASS = "Give CNPs a strict class of their own, without PFC"


def marking(layout: Layout) -> Iterator[Problem]:
    for end, priority in layout.leaving_switches():
        if priority not in end.settings.pfc_tx:
            continue
        port, number = end.settings, end.settings.classes[priority]
        ecn = port.ecn[number]
        if ecn is None:
            text = explain(
                "RoCE is not marked with ECN",
                "Only pauses slow its senders down, and they also stop other flows",
                f"To have congestion control act first, turn ECN on for class {number}",
            )
            wanted = port.with_items("ecn", [number], USUAL_ECN) if end.config else None
            yield Problem("no_ecn", "note", end, text, (), wanted)
            continue
        xoff = most_held(group_buffer(port, end.device.pools, priority), end.device)
        if ecn.min_bytes >= xoff:
            lower = replace(
                ecn,
                min_bytes=xoff // 4000 * 1000,
                max_bytes=min(ecn.max_bytes, xoff // 1000 * 1000),
            )
            blame = (f"ecn.{number}", f"group_buffers.{port.group_number(priority)}")
            wanted = port.with_items("ecn", [number], lower) if lower.min_bytes else None
            text = explain(
                f"ECN starts at {about_size(ecn.min_bytes)}, but a sender is paused at "
                f"{about_size(xoff)} or less",
                "Pauses come before marks, so congestion control acts too late",
                f"Start ECN at {about_size(lower.min_bytes)}"
                if wanted
                else "No threshold fits: give its pool more memory",
            )
            yield Problem("ecn_after_pfc", "warning", end, text, blame, wanted)


def cnps(layout: Layout) -> Iterator[Problem]:
    has_switches = any(not end.device.is_host for end in layout.ends)
    if has_switches and not layout.marks:
        return
    astray = {h.out for h in layout.data if h.out and h.sent_on not in h.out.settings.pfc_rx}
    data: dict[End, set[int]] = {}
    for hop in layout.data:
        if hop.out:
            data.setdefault(hop.out, set()).add(hop.out.settings.classes[hop.sent_on])
    for hop in layout.cnps:
        # Where RoCE itself is in a lossy class by mistake, fixing that comes first.
        if hop.out is None or (hop.out.settings.has_pfc and hop.out in astray):
            continue
        end, port, priority = hop.out, hop.out.settings, hop.sent_on
        number = port.classes[priority]
        blame = (f"dscp_map.{hop.dscp}", f"classes.{priority}", f"strict_classes.{number}")
        lead = f"CNPs (DSCP {hop.dscp}) leave on priority {priority}"
        paused = any(port.classes[other] == number for other in port.pfc_rx)
        if paused and (port.has_pfc or layout.marks):
            advice = _OWN_CLASS if port.has_pfc else "Use PFC on RoCE's priority, not global pause"
            text = explain(f"{lead}, which pauses stop", _LATE_CNPS, advice)
            wanted = _own_class(port, hop.dscp, priority) if port.has_pfc else _pfc_for_pause(port)
            yield Problem(
                "cnp_can_be_paused", "warning", end, text, (*blame, "pause_obeyed"), wanted
            )
        elif not end.device.is_host and (risk := _starvation(port, number, data.get(end, set()))):
            wanted = _own_class(port, hop.dscp, priority)
            text = explain(f"{lead}, {risk[1]}", _LATE_CNPS, _OWN_CLASS)
            yield Problem("cnp_can_starve", risk[0], end, text, blame, wanted)


def _starvation(port: PortQos, number: int, data: set[int]) -> tuple[Severity, str] | None:
    if number in data:
        return "warning", "and wait in the same queue as RoCE's data"
    if any(
        other > number or number not in port.strict_classes for other in data & port.strict_classes
    ):
        return "warning", "below RoCE's strict class, which can take the whole link"
    if number in port.strict_classes:
        return None
    if not port.class_weights[number]:
        return "warning", "whose class has no share of the link"
    return "note", "whose class is not strict, so they wait their turn"


def _own_class(port: PortQos, dscp: int, priority: int) -> PortQos:
    if priority in port.pfc_obeyed or priority == 0:
        priority = CNP_PRIORITY
        port = port.changed(trust="dscp").with_items("dscp_map", [dscp], priority)
        port = port.with_pfc([priority], tx=False, rx=False)
    port = port.with_items("classes", [priority], priority)
    port = port.with_items("strict_classes", {port.classes[p] for p in port.pfc_sent}, False)
    return port.with_items("strict_classes", [priority], True)


def _pfc_for_pause(port: PortQos) -> PortQos:
    roce = frozenset({3})
    return port.changed(
        trust="dscp", pause_sent=False, pause_obeyed=False, pfc_sent=roce, pfc_obeyed=roce
    )


def hosts(layout: Layout) -> Iterator[Problem]:
    expects_marks = layout.marks or all(end.device.is_host for end in layout.ends)
    for hop in layout.data:
        if hop.out is None or not hop.out.device.is_host:
            continue
        end, host = hop.out, hop.out.device.host
        by_pcp, unreached = end.marking and end.marking.vlan, end.marking and end.marking.unreached
        if host.tos is None and end.settings.has_pfc and end.config and not by_pcp:
            text = explain(
                "it sets no ToS",
                f"RoCE has DSCP 0 unless each program asks for {hop.dscp}",
                f"Set the host's default ToS for RoCE to {hop.dscp << 2 | ECT}",
            )
            fix = _commands(end, host.changed(tos=hop.dscp << 2 | ECT), "")
            yield Problem("no_tos", "warning", end, text, commands=fix)
        elif host.tos is not None and not host.tos & 3 and expects_marks and not unreached:
            is_mlx5 = end.marking is not None and host.vendor == "mlx5"
            tos = (host.tos or USUAL_TOS) | ECT
            text = explain(
                f"ToS {host.tos} lacks the ECT bit",
                "None is expected: mlx5 is taken to set the bit itself, as its driver does for "
                "datagrams"
                if is_mlx5
                else "Switches cannot mark its RoCE, unless the NIC's firmware sets the bit",
                f"Set the ToS to {tos}, which has the bit",
            )
            fix = _commands(end, host.changed(tos=tos), "ect")
            severity: Severity = "note" if is_mlx5 else "warning"
            lines = (host.origins.get("tos"),)
            yield Problem("ect_missing", severity, end, text, commands=fix, lines=lines)
        for name, verb in (("sends_cnps", "sends no"), ("obeys_cnps", "ignores")):
            if getattr(host, name)[hop.sent_on] is False and expects_marks:
                text = explain(
                    f"it {verb} CNPs on RoCE's priority {hop.sent_on}",
                    "ECN marks slow no sender down",
                    f"Have the NIC {name.removesuffix('s_cnps')} CNPs on priority {hop.sent_on}",
                )
                fix = _commands(end, host.with_items(name, [hop.sent_on], True), name)
                line = host.origins.get(f"{name}.{hop.sent_on}")
                yield Problem("cnp_disabled", "warning", end, text, commands=fix, lines=(line,))


def _commands(end: End, wanted: HostSettings, key: str) -> tuple[str, ...]:
    config = end.device.config
    return tuple(write.change_host(config, wanted)) if config else (f"--set nic.{key}=true",)

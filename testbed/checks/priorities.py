"""Checks that RoCE gets a lossless priority at each hop, and that its pauses are obeyed."""

from collections.abc import Iterator
from dataclasses import replace

from testbed.checks.layout import Device, Hop, Layout
from testbed.checks.problem import Problem, harm
from testbed.core.finding import Severity, explain
from testbed.core.qos import FLOW_CONTROL, BufferProfile, PortQos, Trust
from testbed.dialects import write
from testbed.dialects.values import joined

USUAL_DSCP, USUAL_TOS = 26, 106

TRUSTS = {"dscp": "trusts DSCP", "pcp": "trusts PCP", "port": "trusts neither DSCP nor PCP"}


def compared_trust(port: PortQos) -> Trust:
    """Counts a scenario's `trust: port` as a DSCP map with one priority, which is deliberate."""
    return "dscp" if port.trust == "port" and "trust" in port.scenario_keys else port.trust


def follow_roce(layout: Layout) -> Iterator[Problem]:
    for hop in layout.data:
        # A switch's hop to a host is judged with the hop that comes back.
        if hop.is_back_to_back or not (hop.into and hop.into.device.is_host):
            yield from list(_misread(hop)) or _lossy(hop, layout) or _unheeded(hop)


def _misread(hop: Hop) -> Iterator[Problem]:
    """Finds a link whose ends give RoCE different priorities, since PFC goes by priority."""
    out, into, dscp = hop.out, hop.into, hop.dscp
    if into and into.settings.has_pfc and into.settings.trust != "dscp":
        meant = into.settings.dscp_map[dscp]
        if meant != hop.arrives_on and hop.arrives_on not in into.settings.pfc_tx:
            text = explain(
                f"it {TRUSTS[into.settings.trust]}, so {'' if hop.tagged else 'untagged '}RoCE "
                f"with DSCP {dscp} gets priority {hop.arrives_on} and not {meant}",
                f"Priority {hop.arrives_on} is lossy, so RoCE can be dropped",
                "Have the port trust DSCP",
            )
            wanted = into.settings.changed(trust="dscp")
            blame = ("trust", f"pfc_sent.{meant}")
            yield Problem("trust_mismatch", harm(hop), into, text, blame, wanted)
    if out is None or not out.settings.has_pfc:
        return
    own = out.settings.classify(dscp, None)
    if own != hop.sent_on and hop.sent_on not in out.settings.pfc_tx and not hop.tagged:
        return  # The port where it came in put it on a lossy priority, and answers for that.
    if out.device.is_host and out.settings.trust == "port":
        if hop.sent_on not in out.settings.pfc_rx:
            text = explain(
                f"it does not trust DSCP, so without a VLAN it sends RoCE on priority "
                f"{hop.sent_on}",
                f"Pauses for priority {joined(sorted(out.settings.pfc_rx))} do not stop it, so "
                "RoCE can be dropped",
                "Have the NIC trust DSCP",
            )
            wanted = out.settings.changed(trust="dscp")
            severity = harm(hop) if into else "warning"
            yield Problem("trust_mismatch", severity, out, text, ("trust", "pfc_obeyed"), wanted)
    elif into and hop.arrives_on != hop.sent_on and hop.arrives_on in into.settings.pfc_sent:
        cause = (
            f"it sends DSCP {dscp} on priority {hop.sent_on}, but its peer reads it as priority "
            f"{hop.arrives_on}"
        )
        end, meant = out, hop.arrives_on
        if not hop.is_uplink and hop.sent_on == dscp // 8:  # The peer is the odd one.
            end, meant = into, hop.sent_on
            cause = (
                f"it reads DSCP {dscp} as priority {hop.arrives_on}, but its peer sends it on "
                f"{meant}"
            )
        text = explain(
            cause,
            "Pauses on this link stop the wrong queue, so RoCE can be dropped",
            f"Have this port trust DSCP, and map DSCP {dscp} to priority {meant}",
        )
        wanted = end.settings.changed(trust="dscp").with_items("dscp_map", [dscp], meant)
        if not hop.is_uplink:
            wanted = _with_pfc(wanted, meant)
            # PFC that is left on an empty priority would have to spread to every other switch.
            if (former := end.settings.classify(dscp, None)) not in wanted.dscp_map:
                wanted = wanted.with_pfc([former], tx=False, rx=False)
        yield Problem("trust_mismatch", harm(hop), end, text, (f"dscp_map.{dscp}",), wanted)


def trust_across_links(layout: Layout) -> Iterator[Problem]:
    """Finds NICs that trust PCP against a switch that trusts DSCP, which only a VLAN fixes."""
    for hop in layout.data:
        out, into = hop.out, hop.into
        if not (out and into and out.device.is_host and into.settings.has_pfc):
            continue
        if (out.settings.trust, compared_trust(into.settings)) != ("pcp", "dscp"):
            continue
        untagged = out.config and out.config.label in out.config.device.vlan_assumed
        text = explain(
            f"it trusts PCP, but its peer {TRUSTS[into.settings.trust]}",
            "Without a VLAN it sends RoCE on priority 0, which the peer's pauses do not stop",
            "Have the NIC trust DSCP",
        )
        wanted = out.settings.changed(trust="dscp")
        severity = harm(hop) if untagged else "warning"
        yield Problem("trust_mismatch", severity, out, text, ("trust",), wanted)


def _lossy(hop: Hop, layout: Layout) -> list[Problem]:
    end, dscp, priority = hop.into or hop.out, hop.dscp, hop.arrives_on
    if end is None or not (hop.into or end.device.is_host) or end.device.host.willing:
        return []
    port = end.settings
    if priority in (port.pfc_tx if hop.into else port.pfc_rx):
        return []
    number = port.group_number(priority)
    advice = f"Put priority {priority} in a lossless group"
    if hop.is_back_to_back and priority in port.pfc_rx:
        cause, advice = f"it sends no pauses for RoCE's priority {priority}", "Have it send them"
    elif priority in port.pfc_obeyed:
        cause = f"RoCE's priority {priority} is in group {number}, which is lossy and never pauses"
        if number and not port.group_buffers[number]:
            cause = f"RoCE's priority {priority} has PFC, but no lossless group, so it never pauses"
    elif port.pfc_tx:
        cause = (
            f"DSCP {dscp} gets priority {priority}, which is lossy. PFC covers only priority "
            f"{joined(sorted(port.pfc_tx), ' and ')}"
        )
        advice = f"Give RoCE a priority that PFC covers, or turn PFC on for priority {priority}"
    else:
        cause = f"it has no lossless class, so DSCP {dscp} is lossy"
        advice = "Turn on flow control for RoCE's priority"
    when = "it comes faster than the host takes it in" if hop.is_back_to_back else "a queue fills"
    text = explain(cause, f"RoCE is dropped when {when}", advice)
    severity: Severity = "warning" if layout.lossy_by_design else harm(hop)
    blame = (f"dscp_map.{dscp}", f"group_buffers.{number}", f"pfc_sent.{priority}", "pause_sent")
    problem = Problem("roce_on_lossy_queue", severity, end, text, blame)
    sender = hop.out.device if hop.out else None
    usual_fits = port.trust == "dscp" and port.dscp_map[USUAL_DSCP] in port.pfc_tx
    if usual_fits and sender and sender.config and dscp == (sender.host.tos or 0) >> 2:
        commands = write.change_host(sender.config, sender.host.changed(tos=USUAL_TOS))
        line = sender.config.host.origins.get("tos")
        return [replace(problem, commands=tuple(commands), lines=(line,), commands_for=sender)]
    obeyed = hop.out.settings.pfc_obeyed if hop.out and hop.into else ()
    if port.has_pfc and hop.sent_on == priority and priority in obeyed:
        # The sender has it right, and would not follow RoCE to another priority.
        return [replace(problem, wanted=_with_pfc(port, priority))]
    return [replace(problem, wanted=_made_lossless(port, dscp, hop.tagged, end.device))]


def _made_lossless(port: PortQos, dscp: int, tagged: bool, device: Device) -> PortQos:
    if port.flow_control == "pause":
        return port.changed(pause_sent=True, pause_obeyed=True)
    port = port if tagged and port.trust == "pcp" else port.changed(trust="dscp")
    priority = port.dscp_map[dscp]
    if port.pfc_sent and priority not in port.pfc_obeyed and port.trust == "dscp":
        chosen = dscp // 8 if dscp // 8 in port.pfc_sent else min(port.pfc_sent)
        return port.with_items("dscp_map", [dscp], chosen)
    # The other ports show where RoCE belongs, and may share this one's map.
    others = device.config.ports.values() if device.config else ()
    is_usual = priority == dscp // 8 or any(priority in other.pfc_sent for other in others)
    if priority not in port.pfc_obeyed and not is_usual:
        port, priority = port.with_items("dscp_map", [dscp], dscp // 8), dscp // 8
    return _with_pfc(port, priority)


def _with_pfc(port: PortQos, priority: int) -> PortQos:
    if port.group_map[priority] is not None or any(port.group_buffers):
        port = port.with_items("group_map", [priority], priority)
    group = port.group_buffers[priority] or next((g for g in port.group_buffers if g), None)
    if group and not (group.lossless and port.group_buffers[priority]):
        room = BufferProfile(group.pool, 20_480, 1.0, lossless=True, headroom=81_920, xon_offset=0)
        port = port.with_items("group_buffers", [priority], room)
    return port.with_pfc([priority], tx=True, rx=True)


def _unheeded(hop: Hop) -> Iterator[Problem]:
    if not hop.out or not hop.into or hop.out.device.host.willing:
        return
    end, peer, priority = hop.out, hop.into, hop.arrives_on
    # Of two switches or two hosts, only the one with global pause is to change, or they would swap.
    if end.settings.has_pfc and not peer.settings.has_pfc and not hop.is_uplink:
        end, peer = peer, end
    out, into = end.settings, peer.settings
    obeyed = out.flow_control == into.flow_control and priority in out.pfc_rx
    if obeyed:
        if out.pfc_obeyed == into.pfc_obeyed:
            return
        severity: Severity = "warning"
        effect = "RoCE's own priority is on at both ends, so only other traffic can suffer"
    else:
        severity, effect = harm(hop), "It ignores the pauses that keep RoCE from being dropped"
    cause = f"it has {flow_control_of(out)}, but its peer has {flow_control_of(into)}"
    text = explain(cause, effect, "Give both ends the same flow control, on the same priorities")
    # Two such with PFC meet at the priorities of both, or they too would swap.
    meet = out.has_pfc and into.has_pfc and not hop.is_uplink
    priorities = into.pfc_sent | out.pfc_sent if meet else into.pfc_sent
    if meet and priorities <= out.pfc_obeyed:
        return
    wanted = out.changed(
        pfc_sent=priorities,
        pfc_obeyed=priorities,
        pause_sent=not into.has_pfc,
        pause_obeyed=not into.has_pfc,
    )
    if into.has_pfc and (out.trust == "port" or (into.trust == "dscp" and not out.has_pfc)):
        wanted = wanted.changed(trust="dscp")
    lines = tuple(peer.settings.lines((f"pfc_sent.{priority}", "pause_sent")))
    problem = Problem("flow_control_mismatch", severity, end, text, FLOW_CONTROL, wanted)
    yield replace(problem, lines=lines, harmless=obeyed)


def flow_control_of(port: PortQos) -> str:
    if port.has_pfc:
        return f"PFC on priority {joined(sorted(port.pfc_obeyed | port.pfc_sent), ' and ')}"
    return "global pause" if port.has_pause else "no flow control"


def vlan_priority(layout: Layout) -> Iterator[Problem]:
    for hop in layout.data:
        end = hop.out
        if not (end and end.marking and end.marking.vlan and end.settings.has_pfc):
            continue
        marking, vlan, lossless = end.marking, end.marking.vlan, sorted(end.settings.pfc_rx)
        if hop.sent_on in lossless:
            continue
        cause = (
            f"RoCE leaves {vlan.name} with PCP {hop.sent_on}, and PFC covers only priority "
            f"{joined(lossless, ' and ')}. "
        )
        commands: tuple[str, ...] = ()
        if marking.socket_priority is None:
            cause += "A program without rdma_cm takes its PCP from its service level"
            advice = f"Set the program's service level to {lossless[0]}"
        else:
            cause += (
                f"Linux gives ToS {marking.tos or 0} socket priority {marking.socket_priority}, "
                "and the VLAN's egress map turns that into the PCP"
            )
            advice = f"Map socket priority {marking.socket_priority} to PCP {lossless[0]}"
            entry = f"{marking.socket_priority}:{lossless[0]}"
            commands = (f"ip link set dev {vlan.name} type vlan egress-qos-map {entry}",)
        text = explain(cause, "No pause protects RoCE, so it is dropped when a queue fills", advice)
        lines = (None, vlan.where, marking.where)
        yield Problem("roce_on_lossy_queue", harm(hop), end, text, commands=commands, lines=lines)


def pause_modes(layout: Layout) -> Iterator[Problem]:
    for end in layout.ends:
        port = end.settings
        if port.has_pfc and port.has_pause:
            text = explain(
                "global pause and PFC are both on, and a port does only one",
                "PFC is assumed here, but the device may choose otherwise, or refuse",
                "Turn global pause off",
            )
            wanted = port.changed(pause_sent=False, pause_obeyed=False)
            yield Problem("pause_with_pfc", "error", end, text, FLOW_CONTROL[2:], wanted)
        elif bool(port.pfc_tx) != bool(port.pfc_rx) and not (
            port.has_pfc and any(port.group_buffers)
        ):
            does = "sends pauses but ignores" if port.pfc_tx else "obeys pauses but never sends"
            text = explain(
                f"it {does} them",
                "One direction of its link can lose packets",
                "Have the port both send and obey pauses",
            )
            both = port.pfc_sent | port.pfc_obeyed
            wanted = port.changed(pfc_sent=both, pfc_obeyed=both)
            wanted = wanted.changed(pause_sent=port.has_pause, pause_obeyed=port.has_pause)
            # A NIC seldom has to pause its switch.
            mild = layout.lossy_by_design or (end.device.is_host and port.pfc_rx)
            yield Problem(
                "pause_one_way", "warning" if mild else "error", end, text, FLOW_CONTROL, wanted
            )


def unstopped_queues(layout: Layout) -> Iterator[Problem]:
    """Finds switch ports that obey PFC for some priorities, but not for RoCE's."""
    for hop in layout.data:
        end, priority = hop.out, hop.sent_on
        if end is None or end.device.is_host:
            continue
        port = end.settings
        if priority in port.pfc_sent - port.pfc_obeyed and (port.pfc_rx or any(port.group_buffers)):
            text = explain(
                f"a pause for priority {priority} does not stop queue {port.classes[priority]}, "
                "which holds RoCE",
                "Its peer can lose packets",
                f"Have that queue obey pauses for priority {priority}",
            )
            wanted = port.with_items("pfc_obeyed", [priority], True)
            blame = (f"pfc_obeyed.{priority}", f"classes.{priority}")
            yield Problem("pause_one_way", harm(hop), end, text, blame, wanted)

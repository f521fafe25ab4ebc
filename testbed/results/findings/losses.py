"""Where and why packets were dropped, or would have been in hardware."""

from collections.abc import Iterator

from testbed.fabric.graph import Port
from testbed.model.units import about_size
from testbed.model.wire import bytes_in
from testbed.results.findings.classes import flows_of
from testbed.results.findings.finding import Finding, listed
from testbed.results.observed import Observed
from testbed.results.port_figures import headroom_peak

# The errors that mean a loss which the kernel backend sees coming, but cannot carry out.
WOULD_DROP = ("buffer_overcommitted", "headroom_too_small", "pause_ineffective")


def full_queues(observed: Observed) -> Iterator[Finding]:
    for name, port in observed.fabric.ports.items():
        for priority, counts in observed.counts(name).priorities.items():
            if drops := counts.drops.get("buffer"):
                yield _full_queue(observed, port, priority, drops)


def _full_queue(observed: Observed, port: Port, priority: int, drops: int) -> Finding:
    fabric, marking = observed.fabric, port.qos.marking
    here = [c for c in observed.measurement.crossings if c.egress == port.name]
    here = [crossing for crossing in here if crossing.priority == priority]
    losing = [crossing for crossing in here if crossing.dropped] or here
    what = f"{port.name} dropped {drops} packets on priority {priority} ({flows_of(losing)})"
    entries = [fabric.ports[name] for name in dict.fromkeys(c.ingress for c in here)]
    buffer = fabric.switches[port.node].buffer if port.node in fabric.switches else 0
    if entries and all(priority in entry.qos.lossless for entry in entries):
        limits = [entry.qos.thresholds for entry in entries if entry.qos.thresholds]
        needed = sum(limit.xoff + limit.headroom_required for limit in limits)
        why = (
            f"its {len(entries)} ingress ports can hold {about_size(needed)} before their pauses "
            f"take effect, and the buffer is {about_size(buffer)}. "
            "Raise switch.buffer or lower xoff"
        )
        if needed <= buffer:
            why = f"pauses from {listed(e.name for e in entries)} did not stop the senders"
        return Finding("lossless_drops", "error", [port.name], f"{what}, which is lossless: {why}.")
    peak = observed.counts(port.name).priorities[priority].peak_queue_bytes or 0
    why = f"the queue reached its limit of {about_size(buffer)}"
    if marking and priority in marking.priorities and peak + port.largest_frame <= buffer:
        why = f"RED drops what is not ECN-capable above {about_size(marking.min_bytes)}"
    unpaused = [entry for entry in entries if priority not in entry.qos.lossless]
    if all(entry.qos.flow_control == "none" for entry in unpaused):
        remedy = "flow control is off. Set 'flow_control: pfc', or raise switch.buffer"
    else:
        remedy = f"that priority is lossy at {listed(entry.name for entry in unpaused)}"
    return Finding("buffer_overflow", "warning", [port.name], f"{what}: {why}, and {remedy}.")


def undeliverable(observed: Observed) -> Iterator[Finding]:
    for name, port in observed.fabric.ports.items():
        drops = observed.counts(name).drops
        if count := drops.get("mtu"):
            largest = max(other.mtu for other in observed.fabric.ports.values())
            message = (
                f"{name} dropped {count} packets that were larger than its MTU of {port.mtu}. "
                f"Raise it to {largest}, or lower the hosts' MTU."
            )
            yield Finding("mtu_mismatch", "error", [name], message)
        if count := drops.get("no_route"):
            message = (
                f"{name} dropped {count} frames that were not IPv4, or not addressed to its MAC "
                "and one of the lab's hosts. Send to {gateway_mac} and {peer}."
            )
            yield Finding("no_route", "warning", [name], message)


def headroom_overruns(observed: Observed) -> Iterator[Finding]:
    for name, port in observed.fabric.ports.items():
        limits = port.qos.thresholds
        queues = observed.counts(name).priorities
        paused = {p: c for p, c in queues.items() if p in port.qos.lossless and c.pause_tx}
        if not limits or not paused:
            continue
        priority = max(paused, key=lambda p: (headroom_peak(port, paused[p]), paused[p].rx_bytes))
        peak = headroom_peak(port, paused[priority])
        figures = (
            f"required {about_size(limits.headroom_required)}, "
            f"configured {about_size(limits.headroom)}, peak {about_size(peak)}"
        )
        place = f"Headroom at {name}, priority {priority}: {figures}."
        # What the lab itself can add: the agent's lag, and the shapers' lead on the wire.
        slack = bytes_in(observed.measurement.worst_lag_ps, port.rate_bps) + port.largest_frame
        if peak > max(limits.headroom, limits.headroom_required + slack):
            message = (
                f"{place} {port.peer} kept sending after the pause, and hardware would have "
                "dropped the excess. Make both ends pause, and give this traffic one priority."
            )
            yield Finding("pause_ineffective", "error", [name], message)
        elif limits.headroom < limits.headroom_required:
            overran = peak > limits.headroom
            outcome = (
                "Hardware would have dropped the excess" if overran else "It sufficed this time"
            )
            message = f"{place} {outcome}. Raise switch.pfc.headroom, or set it to auto."
            yield Finding("headroom_too_small", "error" if overran else "warning", [name], message)


def overcommitted_buffers(observed: Observed) -> Iterator[Finding]:
    """Only where the verdict is at stake, in a switch that has dropped nothing."""
    for name, peak in observed.measurement.peak_buffer_bytes.items():
        switch = observed.fabric.switches[name]
        dropped = any(observed.counts(port.name).drops.get("buffer") for port in switch.ports)
        if peak > switch.buffer and not dropped:
            message = (
                f"The queues of {name} together held {about_size(peak)}, and its buffer is "
                f"{about_size(switch.buffer)}. Hardware would have dropped the excess. "
                "Raise switch.buffer or lower xoff."
            )
            yield Finding("buffer_overcommitted", "error", [name], message)

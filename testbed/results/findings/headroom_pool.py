"""Finds packets that were dropped because a switch's shared headroom pool was full."""

from collections.abc import Iterator

from testbed.core.finding import Finding, Fix, explain
from testbed.core.units import about_size
from testbed.fabric.graph import Port, Switch
from testbed.results.findings.classes import how_to_obey
from testbed.results.findings.evidence import Evidence, grouped
from testbed.results.findings.fixes import overriding
from testbed.results.findings.headroom import ignores_pauses, pool_drops
from testbed.results.findings.phrases import counted, listed, size_setting


def exhausted_pools(evidence: Evidence) -> Iterator[Finding]:
    """Reports each switch whose ports had headroom left, which the pool could not back."""
    losing = [
        (port, n) for _, port, counts in evidence.dropping_queues if (n := pool_drops(counts))
    ]
    losing.sort(key=lambda item: -item[1])
    for name, places in grouped(losing, lambda item: item[0].node).items():
        switch = evidence.fabric.switches[name]
        memory, ports = switch.memory, list(dict.fromkeys(port.name for port, _ in places))
        pausing = _pausing_in_slice(evidence, switch, memory.slice_of.get(ports[0], 0))
        size = about_size(memory.headroom)
        if memory.slices > 1:
            size += f" in each of {memory.slices} slices"
        why, advice, fix = _remedy(evidence, switch, pausing)
        message = explain(
            f"The shared headroom pool of {name} ({size}) was full, with "
            f"{counted(len(pausing), 'priority group')} drawing on it. {why}",
            f"{name} dropped {counted(sum(n for _, n in places), 'lossless packet')} that came in "
            f"at {listed(ports)}",
            advice,
        )
        yield Finding("headroom_pool_exhausted", "error", ports, message, fix=fix)


def _pausing_in_slice(evidence: Evidence, switch: Switch, number: int) -> list[tuple[Port, int]]:
    """Lists a port and a priority for each group that used headroom, or was refused it."""
    groups = {
        (port.name, port.qos.group_number(priority)): (port, priority)
        for (_, priority), port, counts in evidence.queues
        if port.node == switch.name and switch.memory.slice_of.get(port.name, 0) == number
        if counts.rx_bytes and (counts.peak_headroom_bytes or pool_drops(counts))
    }
    return list(groups.values())


def _remedy(
    evidence: Evidence, switch: Switch, pausing: list[tuple[Port, int]]
) -> tuple[str, str, Fix]:
    """Returns why the pool filled, the advice, and the fix if a setting cures it."""
    for port, priority in pausing:
        if ignores_pauses(evidence, port, priority):
            advice, fix = how_to_obey(port, evidence.fabric.opposite(port), [priority])
            return f"{port.peer} ignored the pauses, and so kept filling it", advice, fix
    limits = filter(None, (port.qos.thresholds_of(priority) for port, priority in pausing))
    each = [(min(group.headroom, group.headroom_required), group.headroom) for group in limits]
    needed, most = (sum(sizes) for sizes in zip(*each, strict=True))
    needed = (needed if needed > switch.memory.headroom else most) * switch.memory.slices
    why = f"They can need {about_size(needed)} of its {about_size(switch.buffer)} buffer"
    if 2 * needed > switch.buffer:
        return why, "Have fewer ports pause at once, or shorten their cables", ()
    size = size_setting(needed)
    advice = f"Raise switch.headroom_pool (in SONiC, the lossless pool's xoff) to {size}."
    return why, advice, overriding(switch.name, {"headroom_pool": size})

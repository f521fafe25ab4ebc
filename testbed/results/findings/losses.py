"""Finds drops that congestion did not cause: MTU, routes, faulty links and watchdogs."""

from collections.abc import Iterator

from testbed.core.crossings import Crossing
from testbed.core.faults import Loss
from testbed.core.finding import Finding, explain
from testbed.core.flows import Flow
from testbed.results.findings.evidence import Evidence
from testbed.results.findings.phrases import about_time, counted, flows_of, link_ends, listed

# The errors that mean a loss which the kernel backend sees coming, but cannot carry out.
WOULD_DROP = ("buffer_overcommitted", "headroom_too_small", "pause_ineffective")


def undeliverable(evidence: Evidence) -> Iterator[Finding]:
    """Reports ports that dropped packets which were too large, or had no route."""
    ports = evidence.fabric.ports
    largest = max(port.mtu for port in ports.values())
    for name, count in evidence.port_drops("mtu").items():
        fix = f"Set 'mtu: {largest}' on {name}, or lower the hosts' MTU"
        if ports[name].mtu == largest:  # Only a real program sends more than its own port takes.
            fix = "Have the program set a path_mtu of at most its port's active_mtu"
        message = explain(
            f"{name} has an MTU of {ports[name].mtu}, and larger packets reached it",
            f"It dropped {counted(count, 'packet')}",
            fix,
        )
        yield Finding("mtu_mismatch", "error", [name], message)
    rerouted = bool(evidence.port_drops("link_down"))
    well_addressed = all(flow.program is None for flow in evidence.flows)
    for name, count in evidence.port_drops("no_route").items():
        cause = (
            f"Frames reached {name} that were not IPv4, or not addressed to its MAC and to one of "
            "the lab's hosts"
        )
        advice = "Have the program send to the MAC {gateway_mac} and the address {peer}"
        if well_addressed and (rerouted or evidence.measurement.backend == "sim"):
            cause = (
                f"The time to live of packets ran out at {name}. A static route and the way "
                "around a failed link can form a loop"
            )
            advice = "Change topology.routes so that no loop forms"
        message = explain(cause, f"{name} dropped {counted(count, 'frame')}", advice)
        yield Finding("no_route", "warning", [name], message)


def faulty_links(evidence: Evidence) -> Iterator[Finding]:
    """Reports links that were down, or lost packets."""
    outages = evidence.port_drops("link_down")
    told: set[str] = set()
    for name in outages:
        if name not in told:
            ends = [end for end in (name, evidence.far_end(name).name) if end in outages]
            told.update(ends)
            port, count = evidence.fabric.ports[name], sum(outages[end] for end in ends)
            message = explain(
                f"The link between {link_ends(port)} was down",
                f"It lost {counted(count, 'packet')} that routes still sent to it at "
                f"{listed(ends)}{_whose(evidence, ends)}. Flow control cannot prevent that",
                "To limit the loss, give the traffic another path, and the link_down fault a "
                "shorter 'reroute'",
            )
            yield Finding("link_down", "warning", ends, message)
    cheaper = ", or lower the cost of each loss with 'nic.recovery: selective'"
    # No recovery helps where nothing gets through.
    dead = {f.port for f in evidence.fabric.faults if isinstance(f, Loss) and f.probability >= 1}
    for name, count in evidence.port_drops("loss").items():
        message = explain(
            f"The link from {name} is faulty: it loses packets without any congestion",
            f"It lost {counted(count, 'packet')}{_whose(evidence, [name])}. Flow control cannot "
            "prevent that",
            "Repair the "
            f"link{cheaper if name not in dead and _carries_go_back_n(evidence, name) else ''}",
        )
        yield Finding("link_loss", "warning", [name], message)


def watchdog_trips(evidence: Evidence) -> Iterator[Finding]:
    """Reports each port whose PFC watchdog tripped."""
    times: dict[tuple[str, str], list[str]] = {}
    for event in evidence.measurement.events:
        if event.kind in ("watchdog_trip", "watchdog_restore"):
            times.setdefault((event.where[0], event.kind), []).append(about_time(event.time_ps))
    tripped = [name for name, kind in times if kind == "watchdog_trip"]
    for name in sorted(tripped, key=lambda n: -evidence.counts(n).drops.get("watchdog", 0)):
        counts, peer = evidence.counts(name), evidence.fabric.ports[name].peer
        priorities = listed(p for p, queue in counts.priorities.items() if queue.watchdog_trips)
        restored = listed(times.get((name, "watchdog_restore"), ()))
        ending = (
            f"It restored the queue at {restored}" if restored else "It never restored the queue"
        )
        if restored and counts.watchdog_restores < counts.watchdog_trips:
            ending += ", and was tripped at the end"
        message = explain(
            f"{peer} kept priority {priorities} of {name} paused for longer than the PFC watchdog "
            "allows",
            f"The watchdog tripped at {listed(times[name, 'watchdog_trip'])} and dropped "
            f"{counted(counts.drops.get('watchdog', 0), 'packet')}. {ending}",
            f"Cure what made {peer} pause, or raise switch.watchdog.detect if that was mere "
            "congestion",
        )
        yield Finding("watchdog_tripped", "warning", [name], message)


def _carries_go_back_n(evidence: Evidence, port: str) -> bool:
    """Tells whether go-back-N flows crossed a port. All count, if none is known to have."""
    crossings = (*evidence.leaving(port), *evidence.entering(evidence.far_end(port).name))
    flows = [evidence.flows[c.flow] for c in crossings if c.flow is not None] or evidence.flows
    nics = (evidence.source(flow).settings for flow in flows if flow.kind == "roce")
    return any(not nic.selective and not nic.reorder_window for nic in nics)


def _whose(evidence: Evidence, ports: list[str]) -> str:
    """Names the traffic that these ports sent."""
    carried: list[Crossing | Flow] = []
    for name in ports:
        # What a host's own link loses reaches no switch, and so leaves no crossing.
        carried += evidence.leaving(name) or evidence.flows_by_host_port.get(name, [])
    return f" (it carried {flows_of(carried)})" if carried else ""

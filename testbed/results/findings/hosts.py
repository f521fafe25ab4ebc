"""Hosts that paused the fabric: with a full NIC, or with nothing to take in."""

import statistics
from collections.abc import Iterator

from testbed.fabric.graph import Port
from testbed.model.faults import SlowReceiver
from testbed.model.units import about_size
from testbed.results.findings.evidence import Evidence, Pauses, Queue
from testbed.results.findings.finding import Finding, about_time, counted, listed

# A pause this many times longer than a slow receiver's usual one is not for draining its NIC.
_STORM_FACTOR = 10


def pausing_hosts(evidence: Evidence) -> Iterator[Finding]:
    paused: dict[str, dict[Queue, Pauses]] = {}
    for queue, pauses in evidence.pauses.items():
        if evidence.faces_host(queue[0]):
            paused.setdefault(queue[0], {})[queue] = pauses
    for name in sorted(paused, key=lambda name: -evidence.counts(name).paused_ps):
        host, queues = evidence.far_end(name), paused[name]
        full_at = _full_nic_bytes(evidence, host)
        if full_at:
            yield _slow_receiver(evidence, host, queues, full_at)
            queues = {queue: pauses for queue, pauses in queues.items() if _has_outlier(pauses)}
        # One frame that is left to expire is no storm.
        kept_up = evidence.counts(host.name).pause_tx > 1 or any(p.lasts for p in queues.values())
        if queues and kept_up:
            yield _storm(evidence, host, queues)


def _full_nic_bytes(evidence: Evidence, host: Port) -> int | None:
    """Its peak, if that passed its XOFF."""
    queues = evidence.counts(host.name).priorities.items()
    peaks = [c.peak_ingress_bytes or 0 for p, c in queues if p in host.qos.lossless]
    peak = max(peaks, default=0)
    nics = (f for f in evidence.fabric.faults if isinstance(f, SlowReceiver))
    return peak if any(f.port == host.name and peak > f.thresholds.xoff for f in nics) else None


def _has_outlier(pauses: Pauses) -> bool:
    return max(pauses.lengths) > _STORM_FACTOR * statistics.median_low(pauses.lengths)


def _slow_receiver(
    evidence: Evidence, host: Port, queues: dict[Queue, Pauses], full_at: int
) -> Finding:
    name = evidence.fabric.opposite(host).name
    spans = max(queues.values(), key=lambda pauses: sum(pauses.lengths)).spans
    # Whole cycles, from one pause's start to another's, give the share for which data flowed.
    cycles = spans[-1][0] - spans[0][0]
    rate = ""
    if len(spans) > 2 and cycles:
        flowing = 1 - sum(stop - start for start, stop in spans[:-1]) / cycles
        rate = f", which left it {flowing:.0%} of its link while that lasted"
    message = (
        f"{host.node} took data in more slowly than it came: its NIC filled to "
        f"{about_size(full_at)}, and it paused {name} {counted(len(spans), 'time')} from "
        f"{about_time(spans[0][0])} on{rate}.{_spread(evidence, queues)} Mend the host (PCIe, "
        "memory or the NIC's caches), or have congestion control slow its senders."
    )
    return Finding("slow_receiver", "warning", [host.node, name], message)


def _storm(evidence: Evidence, host: Port, queues: dict[Queue, Pauses]) -> Finding:
    port = evidence.fabric.opposite(host)
    spans = (span for pauses in queues.values() for span in pauses.spans)
    start, stop = max(spans, key=lambda span: span[1] - span[0])
    until = "the end" if stop == evidence.measurement.end_ps else about_time(stop)
    counts = evidence.counts(port.name)
    waited = any(c.held_ps for queue in queues for c in evidence.leaving(*queue))
    if counts.watchdog_trips:
        outcome = "The watchdog cut it off. Mend or disconnect the host."
    elif not waited:
        outcome = "No traffic was waiting for it. Mend the host before there is some."
    elif port.qos.watchdog:
        detect = about_time(port.qos.watchdog.detect_ps)
        outcome = f"The watchdog, which waits {detect}, did not trip. Mend or disconnect the host."
    else:
        outcome = "Mend or disconnect the host, and set switch.watchdog to contain the next."
    message = (
        f"{host.node} kept {port.name} paused on priority {listed(p for _, p in queues)} without "
        f"a break from {about_time(start)} to {until}, and took no data in."
        f"{_spread(evidence, queues)} {outcome}"
    )
    return Finding("pause_storm", "warning", [host.node, port.name], message)


def _spread(evidence: Evidence, roots: dict[Queue, Pauses]) -> str:
    reached, frontier = dict.fromkeys(roots), list(roots)
    for queue in frontier:
        for crossing in evidence.leaving(*queue):
            feeder = evidence.far_end(crossing.ingress).name, crossing.priority
            if crossing.held_ps and feeder in evidence.pauses and feeder not in reached:
                reached[feeder] = None
                frontier.append(feeder)
    ports = listed(name for name, _ in frontier[len(roots) :])
    return f" Pauses spread back to {ports}." if ports else ""

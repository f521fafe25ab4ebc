"""Flows and programs that did not end as they should."""

from collections.abc import Iterator

from testbed.model.flows import Flow
from testbed.model.units import MICROSECOND, about_size
from testbed.results.findings.balancing import suffers_from_reordering
from testbed.results.findings.finding import Finding, about_time, counted, listed
from testbed.results.observed import Observed


def interruption(observed: Observed) -> Iterator[Finding]:
    if observed.measurement.partial:
        finite = [flow for flow in observed.flows if flow.size or flow.exchanges or flow.program]
        done = sum(observed.outcome(flow).completed for flow in finite)
        tally = f", with {done} of {len(finite)} flows finished" if finite else ""
        message = (
            f"The run was interrupted at {about_time(observed.measurement.end_ps)}{tally}. The "
            "figures cover only that time, and completion times only the flows that had finished. "
            "Run it again for a verdict."
        )
        yield Finding("interrupted", "error", [], message)


def failed_programs(observed: Observed) -> Iterator[Finding]:
    for group, flows in observed.groups.items():
        failures = {
            f: why for f in flows if not f.synthetic and (why := observed.outcome(f).failure)
        }
        if failures:
            first, *others = dict.fromkeys(failures.values())
            more = f" {len(others)} more failed." if others else ""
            where = list(dict.fromkeys(flow.src for flow in failures))
            message = f"'{group}': {first.rstrip('.')}.{more} The output is in the programs folder."
            yield Finding("program_failed", "error", where, message)


def incomplete_flows(observed: Observed) -> Iterator[Finding]:
    for group, flows in observed.groups.items():
        outcomes = {flow: observed.outcome(flow) for flow in flows if not flow.program}
        short = [
            flow
            for flow, outcome in outcomes.items()
            if not outcome.completed and (flow.size or flow.exchanges or outcome.failure)
        ]
        if not short:
            continue
        if short[0].arrives_until_deadline and not any(outcomes[f].failure for f in short):
            message = (
                f"{len(short)} of the {len(flows)} flows of '{group}' were still running at the "
                "deadline, as flows arrive until then. Completion times and slowdowns leave them "
                "out, so they are too good: give a 'stop' well before the deadline."
            )
            senders = list(dict.fromkeys(flow.src for flow in short))
            yield Finding("incomplete", "warning", senders, message)
            continue
        flow = next((flow for flow in short if outcomes[flow].failure), short[0])
        outcome = outcomes[flow]
        got = f"{flow.src} delivered {about_size(outcome.bytes_delivered or 0)}"
        if flow.size:
            got += f" of {about_size(flow.size)}"
        why = f"the run ended at {observed.measurement.end_ps / MICROSECOND:.0f} us"
        ran_out = bool(outcome.client and outcome.client.exit_status is None)
        if outcome.failure:
            why = outcome.failure if flow.synthetic else "its program failed"
        elif flow.stop_ps and flow.stop_ps <= observed.measurement.end_ps:
            why = "it reached its stop time: raise it, or leave out size"
        elif held_at := _held_at_the_end(observed, flow):
            why = f"{held_at} had been paused for most of the run: cure that, or raise duration"
        elif flow.kind == "ping" and not ran_out:
            why = "some requests went unanswered"
        elif losses := _losses_on_the_way(observed, flow):
            why += f". On its way {losses}: cure that before you raise duration"
        else:
            why += ": raise duration"
        yield Finding(
            "incomplete",
            "warning" if flow.kind == "ping" else "error",
            list(dict.fromkeys(flow.src for flow in short)),
            f"{len(short)} of the {len(flows)} flows of '{group}' did not finish. "
            f"{got}, and {why}.",
        )


def _held_at_the_end(observed: Observed, flow: Flow) -> str | None:
    for crossing in observed.crossings_by_flow.get(flow.index, ()):
        if crossing.paused_bytes and crossing.egress:
            edges = observed.counts(crossing.egress).priorities[crossing.priority].pause_edges_ps
            if edges and 2 * edges[-1] < observed.measurement.end_ps:
                return crossing.egress
    return None


def _losses_on_the_way(observed: Observed, flow: Flow) -> str | None:
    """At the port of its path that dropped most."""
    first = observed.fabric.hosts[flow.src].port
    names = [first.name, observed.fabric.opposite(first).name]
    for crossing in observed.crossings_by_flow.get(flow.index, ()):
        names += filter(None, (crossing.ingress, crossing.egress))
    found = [(n, name, cause) for name in names for cause, n in observed.counts(name).drops.items()]
    if not found:
        return None
    count, name, cause = max(found)
    return f"{name} dropped {counted(count, 'packet')} ({cause})"


def unused_fabric(observed: Observed) -> Iterator[Finding]:
    if not any(flow.program for flow in observed.flows):
        return
    senders = {crossing.src for crossing in observed.measurement.crossings}
    for group, flows in observed.groups.items():
        done = [
            f for f in flows if f.program and f.program.server and observed.outcome(f).completed
        ]
        if silent := list(dict.fromkeys(flow.src for flow in done if flow.src not in senders)):
            message = (
                f"The command of '{group}' succeeded on {listed(silent)}, which sent nothing into "
                "the fabric. Have it connect to {peer} and, with 'rdma: true', bind to {address}."
            )
            yield Finding("fabric_unused", "warning", silent, message)


def needless_retransmissions(observed: Observed) -> Iterator[Finding]:
    measurement = observed.measurement
    if any(not job.results for job in measurement.aggregation.jobs.values()):
        return  # Workers that get no result must send again.
    lost = any(port.drops or port.trimmed for port in measurement.ports.values())
    if measurement.retransmitted_packets and not lost:
        if any(suffers_from_reordering(observed, flow) for flow in observed.flows):
            return
        senders = (
            flow.src for flow in observed.flows if observed.outcome(flow).retransmitted_packets
        )
        message = (
            f"{measurement.retransmitted_packets} packets were sent again though none was lost, so "
            "a timeout is too short. Raise nic.timeout or, in your own program, its own."
        )
        yield Finding("needless_retransmissions", "warning", list(dict.fromkeys(senders)), message)

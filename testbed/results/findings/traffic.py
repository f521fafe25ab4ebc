"""Finds runs and captures that were cut short, and programs that failed or bypassed the fabric."""

from collections.abc import Iterator

from testbed.core.crossings import Crossing
from testbed.core.finding import Finding, explain
from testbed.core.flows import Flow
from testbed.core.units import about_size
from testbed.results.findings.evidence import Evidence
from testbed.results.findings.phrases import about_time, counted, listed

_MANAGEMENT_QP = 1  # rdma_cm sets connections up through it.
# UCX 1.13 greets a peer with 14 datagrams of up to 246 B, and repeats some in a slowed lab.
_MOST_GREETINGS, _LARGEST_GREETING = 100, 256


def interruption(evidence: Evidence) -> Iterator[Finding]:
    """Reports that the run was interrupted."""
    if evidence.measurement.partial:
        finite = [flow for flow in evidence.flows if flow.size or flow.exchanges or flow.program]
        done = sum(evidence.outcome(flow).completed for flow in finite)
        tally = f", with {done} of {len(finite)} flows finished" if finite else ""
        message = explain(
            f"The run was interrupted at {about_time(evidence.measurement.end_ps)}{tally}",
            "The figures cover only that time, and there is no verdict",
            "Run it again, and let it finish",
        )
        yield Finding("interrupted", "error", [], message)


def incomplete_captures(evidence: Evidence) -> Iterator[Finding]:
    """Reports each pcap file that lacks frames."""
    for port, missed in evidence.measurement.capture_gaps.items():
        if missed:
            message = explain(
                f"Frames passed {port} faster than the capture could take them",
                f"The capture of {port} lacks {counted(missed, 'frame')}",
                "Raise time_scale, which slows the lab down",
            )
            yield Finding("capture_incomplete", "warning", [port], message)


def failed_programs(evidence: Evidence) -> Iterator[Finding]:
    """Reports each traffic entry with a program that failed."""
    for group, flows in evidence.groups_of_programs.items():
        failures = {f: why for f in flows if (why := evidence.outcome(f).failure)}
        if failures:
            first, *others = dict.fromkeys(failures.values())
            more = f" {len(others)} more failed." if others else ""
            message = explain(
                f"In '{group}', {first.rstrip('.')}.{more}",
                f"The traffic of '{group}' did not run as planned",
                "Read the program's output in the programs folder of the results, and correct "
                "what it reports",
            )
            yield Finding("program_failed", "error", [flow.src for flow in failures], message)


def dead_queue_pairs(evidence: Evidence) -> Iterator[Finding]:
    """Finds a user's client that lost a queue pair to dropped packets, and still succeeded."""
    measurement = evidence.measurement
    for group, flows in evidence.groups_of_programs.items():
        hosts = [
            flow.src
            for flow in flows
            if flow.program
            and evidence.outcome(flow).completed
            and measurement.hosts.get(flow.src, {}).get("retry_exceeded_err")
            and flow.uses_rxe
        ]
        if hosts and any(port.drops for port in measurement.ports.values()):
            message = explain(
                f"Packets were dropped until a queue pair on {listed(hosts)} ran out of retries",
                f"The command of '{group}' succeeded, but some of its data never arrived",
                "Cure the drops on its path, which the other findings explain",
            )
            yield Finding("incomplete", "error", hosts, message)


def unused_fabric(evidence: Evidence) -> Iterator[Finding]:
    """Reports clients that succeeded although their data did not cross the fabric."""
    for group, flows in evidence.groups_of_programs.items():
        done = [f for f in flows if _must_send(evidence, f) and evidence.outcome(f).completed]
        if not done:
            continue
        if done[0].uses_rxe:
            yield from _rdma_went_elsewhere(evidence, group, done)
            continue
        senders = set(evidence.measurement.crossings.src)
        if silent := [flow.src for flow in done if flow.src not in senders]:
            message = explain(
                f"The command of '{group}' succeeded on {listed(silent)}, which sent nothing into "
                "the fabric",
                "This run says nothing about how that program fares on the fabric",
                "Have it connect to {peer}, which in 'command' stands for the other host's address",
            )
            yield Finding("fabric_unused", "warning", silent, message)


def _must_send(evidence: Evidence, flow: Flow) -> bool:
    """A lone command may only look at its host, but in virtual time it is there to use RDMA."""
    is_virtual = evidence.measurement.backend == "sim"
    return bool(flow.program and (flow.program.server or flow.program.ranks or is_virtual))


def _rdma_went_elsewhere(evidence: Evidence, group: str, flows: list[Flow]) -> Iterator[Finding]:
    if missed := [flow for flow in flows if not _sent_rdma_data(evidence, flow)]:
        hosts = [flow.src for flow in missed]
        seen = _at_edge(evidence, missed[0])
        crossed = f"only {about_size(sum(c.bytes for c in seen))} of set-up" if seen else "nothing"
        message = explain(
            f"The command of '{group}' succeeded on {listed(hosts)}, but its RDMA data did not "
            f"cross the fabric: {crossed} did. It went another way, such as shared memory, "
            "loopback or TCP",
            "This run says nothing about the fabric",
            "Have it connect to {peer} through {device} or {address}; for UCX, set "
            "UCX_TLS=rc_verbs,ud_verbs. If it is not meant to use RDMA, leave out 'rdma: true'",
        )
        yield Finding("fabric_unused", "error", hosts, message)


def _sent_rdma_data(evidence: Evidence, flow: Flow) -> bool:
    """Libraries greet each other with a few small datagrams, even if they then share memory."""
    if evidence.outcome(flow).reliable_bytes:
        return True
    rest = [c for c in _at_edge(evidence, flow) if c.roce and c.connection > _MANAGEMENT_QP]
    if any(crossing.bytes > _LARGEST_GREETING * crossing.packets for crossing in rest):
        return True
    peers = {host for crossing in rest for host in (crossing.src, crossing.dst)} - {flow.src}
    return sum(crossing.packets for crossing in rest) > _MOST_GREETINGS * len(peers)


def _at_edge(evidence: Evidence, flow: Flow) -> list[Crossing]:
    """Returns what real programs sent to and from the flow's client, where it entered."""
    return [
        crossing
        for crossing in evidence.measurement.crossings
        if flow.src in (crossing.src, crossing.dst)
        and evidence.fabric.ports[crossing.ingress].peer == crossing.src
        and (crossing.flow is None or not evidence.flows[crossing.flow].synthetic)
    ]

"""What can be said against a pipelined switch's plan before anything runs, and its usable ports."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, Literal, NamedTuple, get_args

from testbed.checks.hooks import CheckHooks
from testbed.core.finding import Finding, explain
from testbed.core.units import format_rate
from testbed.extensions.switchml import model as chip
from testbed.extensions.switchml.model import LANES, PORTS_IN_A_PIPE, Job, Pipes, pipe_of
from testbed.extensions.switchml.timing import timing_of
from testbed.fabric.graph import Fabric

Code = Literal[
    "switchml_cross_pipe",
    "switchml_dead_pass",
    "switchml_reserved_port",
    "switchml_slow_recirculation",
    "switchml_small_pool",
    "switchml_wrong_pipe",
]

# A host on a reserved port loses its RoCE too.
_NOT_OF_ROCE = frozenset(get_args(Code)) - {"switchml_reserved_port"}
_NOTICEABLY = 1.02  # times as slow


class Flaw(NamedTuple):
    code: Code
    severity: Literal["error", "warning"]
    where: list[str]
    cause: str
    effect: str
    remedy: str
    group: str | None = None


def flaws(fabric: Fabric) -> Iterator[Flaw]:
    for name, pipes in fabric.pipelined.items():
        yield from _reserved_ports(fabric, name, pipes)
        for job in pipes.jobs:
            errors = list(_across_pipes(fabric, name, pipes, job))
            errors += _misplaced_passes(name, pipes, job)
            yield from errors
            if not errors and all(pipes.takes_a_host(pipes.numbers[w]) for w in job.routes):
                yield from _bottlenecks(fabric, name, pipes, job)


def _usable_ports(pipes: Pipes) -> list[int]:
    """Front-panel ports, each by its first lane."""
    every = range(0, pipes.count * PORTS_IN_A_PIPE, LANES)
    return [port for port in every if pipes.takes_a_host(port)]


def _describe_usable(pipes: Pipes) -> str:
    parts = []
    for pipe, members in groupby(_usable_ports(pipes), pipe_of):
        ports = list(members)
        unbroken = len(ports) > 3 and ports[-1] - ports[0] == LANES * (len(ports) - 1)
        shown = f"{ports[0]}, {ports[1]}, ... {ports[-1]}" if unbroken else _joined(ports)
        parts.append(f"{shown} (pipe {pipe})")
    return " or ".join(parts) or "none"


def _joined(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _reserved_ports(fabric: Fabric, name: str, pipes: Pipes) -> Iterator[Flaw]:
    alike: dict[tuple[str, str], list[str]] = {}
    for host, port in pipes.numbers.items():
        if not chip.is_front(port):
            why = "Such a port is inside the chip, for recirculation or the CPU", ""
        elif port in pipes.looped:
            why = "Such a port is in loopback for recirculation, so its cable is dead", ""
        elif port in pipes.parsed_as_recirculated:
            why = (
                "The parser takes all that arrives there for recirculated packets",
                ", or set 'switch.switchml.parser: open'",
            )
        else:
            continue
        alike.setdefault(why, []).append(host)
    for (reason, other_remedy), hosts in alike.items():
        places = _joined(f"{host} on port {pipes.numbers[host]}" for host in hosts)
        yield Flaw(
            "switchml_reserved_port",
            "error",
            [fabric.nics[host].port.peer_port for host in hosts],
            f"{name} has {places}. {reason}",
            "Nothing that enters there gets through",
            f"Use the front-panel ports that are left, {_describe_usable(pipes)}{other_remedy}.",
        )


def _across_pipes(fabric: Fabric, name: str, pipes: Pipes, job: Job) -> Iterator[Flaw]:
    by_pipe: dict[int, list[str]] = {}
    for worker in job.routes:
        by_pipe.setdefault(pipe_of(pipes.numbers[worker]), []).append(worker)
    if len(by_pipe) > 1:
        places = "; ".join(f"pipe {pipe}: {_joined(by_pipe[pipe])}" for pipe in sorted(by_pipe))
        yield Flaw(
            "switchml_cross_pipe",
            "error",
            [fabric.nics[worker].port.peer_port for worker in job.routes],
            f"The workers of '{job.group}' are in different pipes of {name} ({places}), and each "
            "pipe has its own registers",
            f"No counter reaches {len(job.routes)}, the number of workers, so the job hangs",
            "Put them all in one pipe, with switch.switchml.ports.",
            job.group,
        )


def _misplaced_passes(name: str, pipes: Pipes, job: Job) -> Iterator[Flaw]:
    found: dict[tuple[Code, str], tuple[str, str, str]] = {}
    for worker, route in job.routes.items():
        if not pipes.takes_a_host(route[0]):
            continue
        for step, port in list(job.steps(worker))[1:]:
            what = f"{step.name.upper()} of '{job.group}' goes to port {port}"
            key = f"switch.switchml.passes.{step.name}"
            here, home = pipe_of(port), pipe_of(route[step.quarter])
            if not pipes.recirculates(port):
                found.setdefault(("switchml_dead_pass", step.name), _dead(pipes, port, what, key))
            elif here != home:
                first = step.quarter * chip.WRITTEN + (step.reads or 0) * chip.READ
                cause = (
                    f"{what}, in pipe {here}, but bytes {first}-{first + chip.READ - 1} are added "
                    f"in pipe {home}"
                )
                effect = "That pass reads other registers, so those elements come back wrong"
                better = home * PORTS_IN_A_PIPE + chip.RECIRCULATION_PORT
                remedy = f"Set {key} to a port of pipe {home}, such as {better}."
                found.setdefault(("switchml_wrong_pipe", step.name), (cause, effect, remedy))
            elif step.consumes and here in map(pipe_of, route[: step.quarter]):
                cause = (
                    f"{what}, in pipe {here}, which has consumed an earlier part of the packet. A "
                    "pipe's registers hold only 256 B"
                )
                effect = "The pipe takes this pass for a duplicate"
                remedy = f"Give each CONSUME pass a pipe of its own, with {key}."
                found.setdefault(("switchml_wrong_pipe", step.name), (cause, effect, remedy))
    for (code, _), (cause, effect, remedy) in found.items():
        yield Flaw(code, "error", [name], cause, effect, remedy, job.group)


def _dead(pipes: Pipes, port: int, what: str, key: str) -> tuple[str, str, str]:
    why, setting = "does not loop back", "loopback"
    if port in pipes.looped:
        why, setting = "the parser takes for an Ethernet port", "parser"
    remedy = f"Change {key}"
    if port != chip.CPU_PORT:
        remedy += f", or add the port to switch.switchml.{setting}"
    return f"{what}, which {why}", "The packets of that pass are lost", remedy


def _bottlenecks(fabric: Fabric, name: str, pipes: Pipes, job: Job) -> Iterator[Flaw]:
    timing = timing_of(fabric, pipes, job)
    if timing.pace_ps > _NOTICEABLY * timing.link_ps:
        port = max(timing.loops_ps, key=timing.loops_ps.__getitem__)
        yield Flaw(
            "switchml_slow_recirculation",
            "warning",
            [name],
            f"Recirculation port {port} of {name}, at {format_rate(pipes.rate_of(port))}, is too "
            "slow for the passes that go through it",
            f"It holds '{job.group}' to {timing.link_ps / timing.pace_ps:.0%} of what its links "
            "allow",
            "Raise its rate in switch.switchml.recirculation, or give it fewer passes.",
            job.group,
        )
    has_more_to_send = job.size is None or job.size > job.slots * job.payload
    if has_more_to_send and timing.round_trip_ps > _NOTICEABLY * job.slots * timing.pace_ps:
        share = job.slots * timing.pace_ps / timing.round_trip_ps
        yield Flaw(
            "switchml_small_pool",
            "warning",
            [name],
            f"'{job.group}' has {job.slots} slots, and each is held for a round trip",
            f"The job can reach only {share:.0%} of its rate",
            f"Set 'slots' to at least {timing.slots_needed}",
            job.group,
        )


def _findings(fabric: Fabric, _flows: object) -> Iterator[Finding]:
    for flaw in flaws(fabric):
        yield Finding(
            flaw.code, flaw.severity, flaw.where, explain(flaw.cause, flaw.effect, flaw.remedy)
        )
    for name, pipes in fabric.pipelined.items():
        message = explain(
            f"The pipes of {name} keep some ports for themselves, and share no registers",
            f"Workers can use {len(_usable_ports(pipes))} front-panel ports of {name}, or their "
            f"lanes: {_describe_usable(pipes)}",
            "Keep each job to those ports of one pipe, with switch.switchml.ports",
        )
        yield Finding("switchml_ports", "note", [name], message)


def _pipelines(fabric: Fabric) -> Iterator[dict[str, Any]]:
    for name, pipes in fabric.pipelined.items():
        yield {
            "switch": name,
            "pipes": pipes.count,
            "usable_ports": _usable_ports(pipes),
            "port_numbers": pipes.numbers,
            "passes": {
                worker: {step.name: port for step, port in job.steps(worker)}
                for job in pipes.jobs
                for worker in job.routes
            },
        }


HOOKS = CheckHooks(_findings, [*get_args(Code), "switchml_ports"], _NOT_OF_ROCE, _pipelines)

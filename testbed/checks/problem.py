"""Gathers what `check` found at single ports into findings, each with its fix."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from testbed.checks.layout import Device, End, Hop, Layout
from testbed.checks.set_options import Options
from testbed.core.errors import Location
from testbed.core.finding import (
    Command,
    Finding,
    Message,
    Severity,
    cited,
    one_line,
    severity_rank,
    with_lead,
)
from testbed.core.qos import PortQos
from testbed.dialects import write
from testbed.dialects.config import OTHER_PORTS
from testbed.dialects.diagnostics import Diagnostic
from testbed.dialects.registry import DIALECTS
from testbed.dialects.values import ranges

_MOST_NAMED, _MOST_APART = 6, 3
_ALL_PORTS = "all ports"


@dataclass(frozen=True)
class Problem:
    """What one of check's rules found at one port."""

    code: str
    severity: Severity
    end: End
    text: Message  # for `said_of`, which puts the names of the ports into its cause
    blame: tuple[str, ...] = ()  # keys of the settings' origins
    wanted: PortQos | None = None
    commands: tuple[str, ...] = ()  # for what is no setting of the port
    lines: tuple[Location | None, ...] = ()
    of_device: bool = False
    harmless: bool = False  # a warning that cannot cost RoCE a packet
    commands_for: Device | None = None  # if not the port's own device


def in_order(commands: Iterable[Command]) -> tuple[Command, ...]:
    """Returns each device's commands once, with the one that applies them last."""
    once = {(c.text, c.config and (c.config.source, c.config.prompt)): c for c in commands}
    last = {dialect.apply_command for dialect in DIALECTS}
    return tuple(sorted(once.values(), key=lambda command: command.text in last))


def harm(hop: Hop) -> Severity:
    return "error" if hop.certain else "warning"


def of_diagnostic(diagnostic: Diagnostic) -> Finding:
    message = one_line(f"{diagnostic.where}: {diagnostic.message}")
    line = str(diagnostic.where)
    identities = {line: f":{diagnostic.message}"}
    return Finding(diagnostic.code, diagnostic.severity, [], message, [line], identities=identities)


def of_diagnostics(said: Iterable[tuple[str, Diagnostic]]) -> Iterator[Finding]:
    """Makes findings of what was said of each device. What holds for many becomes one."""
    alike: dict[tuple[str, ...], dict[Diagnostic, str]] = {}
    for device, one in said:
        alike.setdefault((one.code, one.severity, one.message), {}).setdefault(one, device)
    for devices in alike.values():
        is_common = len(set(devices.values())) > _MOST_APART
        for group in [list(devices)] if is_common else ([one] for one in devices):
            first = of_diagnostic(group[0])
            lines = {str(one.where): f"{devices[one]}:{one.message}" for one in group}
            more = f" The same holds in {len(lines) - 1} more places." if is_common else ""
            message = one_line(first.message + more)
            yield replace(first, message=message, sources=[*lines], identities=lines)


def gather(problems: Iterable[Problem], layout: Layout) -> Iterator[Finding]:
    """Makes one finding of like problems, keeping each port's gravest for each code."""
    gravest: dict[tuple[str, End], int] = {}
    alike: dict[tuple[object, ...], dict[End, Problem]] = {}
    for problem in sorted(problems, key=lambda problem: severity_rank(problem.severity)):
        level = severity_rank(problem.severity)
        if gravest.setdefault((problem.code, problem.end), level) == level:
            key = problem.code, problem.severity, problem.text
            alike.setdefault(key, {}).setdefault(problem.end, problem)
    kept = (problem for by_end in alike.values() for problem in by_end.values())
    options = Options(layout, ((p.end, p.wanted) for p in kept if p.wanted and not p.end.config))
    for by_end in alike.values():
        group = list(by_end.values())
        where = list(dict.fromkeys(p.end.device.name if p.of_device else p.end.name for p in group))
        blamed = (line for p in group for line in (*p.lines, *p.end.settings.lines(p.blame)))
        lines = list(dict.fromkeys(str(line) for line in blamed if line))
        first = group[0]
        yield Finding(
            first.code,
            first.severity,
            where,
            cited(said_of(_named(group, where), len(where), first.text), lines),
            lines,
            in_order(_fix(group, options)),
            harmless=all(problem.harmless for problem in group),
            aliases={problem.end.name: _aliases(problem.end) for problem in group},
            identities={
                end.name: f"{end.device.name}:{end.label}"
                for end in (problem.end for problem in group)
                if ":" not in end.name
            },
        )


def said_of(names: str, count: int, text: Message) -> Message:
    """Begins a cause with its places. They replace an opening "it", or else say where it holds."""
    if not text.startswith("Cause: it "):
        return with_lead(f"At {names}, ", text)
    subject = f"Each of {names}" if count > 1 else names.replace(_ALL_PORTS, "every port")
    return Message(text.replace("it", subject, 1))


def _aliases(end: End) -> tuple[str, ...]:
    """Returns the other names by which `--allow` knows a port: its device's, and DEVICE:PORT."""
    if end.config is None:
        return _device_aliases(end.device.name, "")
    devices = _device_aliases(end.device.name, end.config.device.source)
    return *devices, end.config.label, *(f"{device}:{end.config.label}" for device in devices)


@lru_cache(maxsize=256)
def _device_aliases(name: str, file: str) -> tuple[str, ...]:
    names = name, Path(name).stem, Path(file).name, Path(file).stem
    return tuple(dict.fromkeys(filter(None, names)))


def port_names(names: Iterable[str]) -> str:
    """Lists ports for a message, with ranges where the vendor's names count up."""
    by_device: dict[str, list[str]] = {}
    names, others = list(names), []
    for name in names:
        device, space, port = name.partition(":") if ":" in name else name.rpartition(" ")
        is_plain = "-" not in port or "/" in port  # leaf-1-leaf-4 would not read as a range.
        if (space == ":" and len(names) <= _MOST_NAMED) or not (is_plain and name[-1:].isdecimal()):
            others.append(name)
        else:
            by_device.setdefault(device + space, []).append(port)
    parts = [
        span if index and ":" not in device else device + span
        for device, ports in by_device.items()
        for index, span in enumerate(ranges(ports))
    ]
    unnamed = "any other port" if by_device else _ALL_PORTS
    parts += (name.replace(OTHER_PORTS, unnamed) for name in others)
    if len(parts) > _MOST_NAMED:
        parts[_MOST_NAMED - 1 :] = [f"{len(parts) - _MOST_NAMED + 1} more"]
        parts[-1] = f"... ({len(names):,} in all)" if len(names) > len(others) else parts[-1]
    return ", ".join(parts)


def _named(group: list[Problem], where: list[str]) -> str:
    """Lists the ports, and their names in the config where a scenario gives them others."""
    ends = (problem.end for problem in group if ":" in problem.end.name and not problem.of_device)
    labels = {e.label for e in ends if not re.search(rf"(^|[: ]){re.escape(e.label)}$", e.name)}
    labels.discard(OTHER_PORTS)
    return port_names(where) + (f" ({port_names(labels)} in the text)" if labels else "")


def _fix(group: list[Problem], options: Options) -> Iterator[Command]:
    changes: dict[tuple[int, PortQos, PortQos], list[End]] = {}
    # A host's wrong ToS shows at every switch on its way, and is to be put right at the host alone.
    for problem in [problem for problem in group if problem.commands_for] or group:
        config = (problem.commands_for or problem.end.device).config
        replaced = next(iter(problem.lines), None)
        for line in problem.commands:
            yield Command(line) if line.startswith("--set") else Command(line, config, replaced)
        if problem.wanted:
            end = problem.end
            key = id(end.config and end.config.device), end.settings, problem.wanted
            changes.setdefault(key, []).append(end)
    for (_, old, new), ends in changes.items():
        names = (f.name for f in fields(old) if f.compare)
        changed = {n: getattr(new, n) for n in names if getattr(old, n) != getattr(new, n)}
        text = ends[0].config
        if text is None or changed.keys() & old.scenario_keys.keys():
            yield from map(Command, options.of(ends, old, new))
            continue
        alike: dict[PortQos, dict[str, None]] = {}
        for label in (end.config.label for end in ends if end.config):
            alike.setdefault(text.device.ports[label], {})[label] = None
        for stated, labels in alike.items():
            wanted = stated.changed(**{n: _onto(stated, old, n, v) for n, v in changed.items()})
            for line in write.change_ports(text.device, list(labels), stated, wanted):
                yield Command(line, text.device)


def _onto(stated: PortQos, old: PortQos, name: str, new: Any) -> Any:
    """Takes from a table only the items that the fix changes, since `old` includes defaults."""
    if not isinstance(new, tuple):
        return new
    items = zip(getattr(stated, name), getattr(old, name), new, strict=True)
    return tuple(after if after != before else own for own, before, after in items)

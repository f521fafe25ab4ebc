"""A conclusion of `check` or of a run: its code, its place, its message and its fix."""

import json
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NewType, Protocol, get_args

from testbed.core.errors import Location

Severity = Literal["error", "warning", "note"]
Message = NewType("Message", str)  # from `explain`, so that mypy refuses one that lacks a part

# The codes of what the dialects say of a text. Any other is listed beside its rule.
ConfigCode = Literal[
    "config_note",
    "may_drop",
    "not_modelled",
    "not_understood",
    "unbound_policy",
    "unconfirmed_default",
    "undefined_policy",
]


class ConfiguredDevice(Protocol):
    """What a fix needs to know of a device's vendor config."""

    @property
    def name(self) -> str: ...
    @property
    def source(self) -> str: ...
    @property
    def prompt(self) -> str: ...
    @property
    def is_host(self) -> bool: ...


@dataclass(frozen=True)
class Command:
    """One step of a fix: a vendor's command for a device, or a `--set` option for the scenario."""

    text: str
    config: ConfiguredDevice | None = None  # that takes it; None for a `--set` option
    replaces: Location | None = None  # the line that it overrides
    change: tuple[str, object] | None = None  # the key and the value, if made by `setting`


Fix = tuple[Command, ...]


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    where: list[str]
    message: Message
    sources: list[str] = field(default_factory=list)  # the lines of vendor text, as FILE:LINE
    fix: Fix = ()
    count: int = 1  # above 1 where it sums up others of its kind
    # Only `check` sets the rest.
    harmless: bool = False  # a warning that cannot cost RoCE a packet
    allowed: bool = False
    aliases: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of each of `where`
    # For a place whose name depends on how the files were given: DEVICE:PORT, or DEVICE:MESSAGE.
    identities: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def changes(self) -> dict[str, object]:
        """Returns the fix as the `set` argument of `testbed.run`."""
        return dict(command.change for command in self.fix if command.change)

    @property
    def fix_lines(self) -> list[str]:
        """Returns the fix as it is printed, with headings if devices need different commands."""
        by_device: dict[str, list[str]] = {}
        for command in self.fix:
            name = command.config.name if command.config else ""
            by_device.setdefault(name, []).extend(command.text.splitlines())
        options = by_device.pop("", [])
        alike: dict[tuple[str, ...], list[str]] = {}
        for name, lines in by_device.items():
            alike.setdefault(tuple(lines), []).append(name)
        if len(alike) < 2:
            return [*next(iter(alike), ()), *options]
        blocks = ((f"## On {', '.join(names)}:", *lines) for lines, names in alike.items())
        return [*(line for block in blocks for line in block), *options]

    def as_json(self) -> dict[str, object]:
        """Returns the finding as `check --json` has it, where the fix is called `mend`."""
        head = {key: getattr(self, key) for key in ("code", "severity", "where", "message")}
        return head | {"sources": self.sources, "mend": self.fix_lines, "allowed": self.allowed}


def explain(cause: str, effect: str, fix: str) -> Message:
    """Writes a finding's message: what is wrong, what comes of it and what to do, a line each."""
    parts = {"Cause": cause, "Effect": effect, "Fix": fix}
    lines = (
        f"{label}: {text}{'' if text.endswith(('.', '?')) else '.'}"
        for label, text in parts.items()
    )
    return Message("\n".join(lines))


def one_line(text: str) -> Message:
    """Makes a message of a remark on a file or a line of it, or of a tally of other findings."""
    return Message(text)


def with_lead(words: str, message: Message) -> Message:
    """Begins a message's cause with these words, such as the names of its ports."""
    return Message(message.replace("Cause: ", f"Cause: {words}", 1))


def with_caveat(message: Message, sentence: str) -> Message:
    """Ends a message's effect with this sentence."""
    before, label, fix = message.partition("\nFix: ")
    return Message(f"{before} {sentence}{label}{fix}")


def setting(changes: Mapping[str, object]) -> Fix:
    """Returns the fix that sets these keys of the scenario."""
    return tuple(Command(set_option(*change), change=change) for change in changes.items())


def set_option(key: str, value: object) -> str:
    """Writes a change as the option that makes it, quoted for a shell."""
    return "--set " + shlex.quote(f"{key}={value if isinstance(value, str) else json.dumps(value)}")


def severity_rank(severity: Severity) -> int:
    """Returns 0 for an error, and more for what is less grave."""
    return get_args(Severity).index(severity)


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: severity_rank(finding.severity))


def cited(message: Message, lines: list[str]) -> Message:
    """Ends a message with the first of these lines of vendor text."""
    more = " and more" if len(lines) > 3 else ""
    return Message(f"{message} See {', '.join(lines[:3])}{more}.") if lines else message

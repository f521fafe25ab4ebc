"""What a reader has to say about the text itself."""

from dataclasses import dataclass, field
from typing import Literal

from testbed.model.errors import Location

Severity = Literal["error", "warning", "note"]
Code = Literal["not_understood", "not_modelled", "config_note"]


@dataclass(frozen=True)
class Remark:
    code: Code
    severity: Severity
    where: Location
    message: str


@dataclass
class Remarks:
    made: list[Remark] = field(default_factory=list)
    read: set[Location] = field(default_factory=set)

    def not_understood(self, where: Location, text: str, why: str = "") -> None:
        shown = text if len(text) <= 160 else f"{text[:157]}..."
        message = f"'{shown}' concerns QoS, but was not understood{': ' if why else ''}{why}."
        self._add(Remark("not_understood", "error", where, f"{message} Correct or remove it."))

    def not_modelled(self, where: Location, what: str, *, may_drop: bool = False) -> None:
        """`may_drop`: it could decide whether packets are lost."""
        self._add(Remark("not_modelled", "warning" if may_drop else "note", where, what))

    def note(self, where: Location, message: str, severity: Severity = "note") -> None:
        self._add(Remark("config_note", severity, where, message))

    def _add(self, remark: Remark) -> None:
        if remark not in self.made[-64:]:  # A range of ports, or a loop, says it only once.
            self.made.append(remark)

"""Parses and evaluates the comparisons in `expect`, which are never run as Python."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from testbed.core.errors import suggest
from testbed.core.measurement import DROP_CAUSES
from testbed.core.results import ExpectationRecord, Record, Results
from testbed.results.findings.diagnose import run_codes
from testbed.results.findings.evidence import Evidence
from testbed.results.port_metrics import unused_priorities
from testbed.scenario.keys import split_path

Value = int | float | bool | None
Term = Value | tuple[str, ...]

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_NUMBER = re.compile(r"[-+]?(\d[\d_]{0,40}+(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?", re.ASCII)


@dataclass(frozen=True)
class Expectation:
    expression: str
    left: Term
    comparison: str
    right: Term

    @classmethod
    def parse(cls, expression: str) -> "Expectation":
        parts = re.split(r"([=!<>]+)", expression)
        if len(parts) != 3 or parts[1] not in _OPERATORS:
            raise ValueError(f"write one comparison, TERM OP TERM, with {' '.join(_OPERATORS)}")
        return cls(expression, _term(parts[0].strip()), parts[1], _term(parts[2].strip()))

    @property
    def paths(self) -> list[tuple[str, ...]]:
        return [term for term in (self.left, self.right) if isinstance(term, tuple)]

    def evaluate(self, readable: Record) -> ExpectationRecord:
        """Judges the comparison, which fails on a null. `value` is that of the first path."""
        left, right = (_value(term, readable) for term in (self.left, self.right))
        known = left is not None and right is not None
        record: ExpectationRecord = {
            "expression": self.expression,
            "value": left if isinstance(self.left, tuple) else right,
            "passed": known and _OPERATORS[self.comparison](left, right),
        }
        if isinstance(self.left, tuple) and isinstance(self.right, tuple):
            record["other_value"] = right
        return record


def readable(results: Results, evidence: Evidence, expressions: Sequence[str]) -> dict[str, Any]:
    """Returns the results as expectations see them, where what went unused reads 0."""

    def with_causes(record: Record) -> dict[str, Any]:
        if record["drops"] is None:
            return {**record, "drops_by_cause": dict.fromkeys(DROP_CAUSES)}
        causes = dict.fromkeys(DROP_CAUSES, 0) | record["drops_by_cause"]
        return {**record, "drops_by_cause": causes}

    fabric, text = evidence.fabric, " ".join(expressions)
    ports = dict[str, Record](results["ports"])
    for name, plan in fabric.ports.items() if text else ():
        alias = f"{plan.node}:{plan.peer}"
        for written in {name, alias} if name in text or alias in text else ():
            if fabric.find_port(written) is plan:
                port = results["ports"][name]
                priorities = unused_priorities(evidence, plan) | port["priorities"]
                ports[written] = with_causes(port) | {
                    "priorities": {p: with_causes(r) for p, r in priorities.items()}
                }
    found: Counter[str] = Counter()
    for finding in results["findings"]:
        found[finding["code"]] += finding["count"]
    return {
        **results,
        "totals": with_causes(results["totals"]),
        "ports": ports,
        "findings": {code: found[code] for code in run_codes()},
    }


def _term(text: str) -> Term:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _NUMBER.fullmatch(text):
        return float(text.replace("_", ""))
    if not re.match(r"[a-z]", text) or re.search(r"\s", text):
        hint = "units are in the results' names, and there is no arithmetic"
        raise ValueError(f"'{text}' is not a number, true, false or a result path: {hint}")
    return split_path(text)


def _value(term: Term, results: Record) -> Value:
    if not isinstance(term, tuple):
        return term
    found: Any = results
    depth = 0
    while depth < len(term):
        holder, step = ".".join(term[:depth]) or "the results", term[depth]
        if isinstance(found, list):
            found = {str(index): item for index, item in enumerate(found)}
        if not isinstance(found, dict):
            raise ValueError(f"{holder} is a single value, with no '{step}' in it")
        # A node's or a port's name may hold dots, so the longest key that is there wins.
        ends = (end for end in range(len(term), depth, -1) if ".".join(term[depth:end]) in found)
        if (end := next(ends, None)) is None:
            raise ValueError(f"there is no '{step}' in {holder}: {suggest(step, found)}")
        found, depth = found[".".join(term[depth:end])], end
    if isinstance(found, dict):
        raise ValueError(f"{'.'.join(term)} is not a number: {suggest('', found)}")
    if found is not None and not isinstance(found, int | float):
        raise ValueError(f"{'.'.join(term)} is not a number or a boolean")
    return found

"""What an extension may add to a run's metrics and findings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from testbed import extensions
from testbed.core.finding import Finding
from testbed.core.flows import Flow
from testbed.core.results import Record
from testbed.fabric.graph import Fabric, Port, Switch
from testbed.results.findings.evidence import Evidence
from testbed.scenario.schema import Scenario

Rule = Callable[[Evidence], Iterable[Finding]]
Rules = Mapping[Rule, Sequence[str]]
"""Gives each rule the codes that it reports."""
RuleChoice = Callable[[Fabric, Sequence[Rule]], Sequence[Rule]]
"""Turns the rules so far into those for a fabric."""


class RuleHooks(NamedTuple):
    """An extension gives one as `HOOKS` in its `rules.py`."""

    codes: Rules
    rules: RuleChoice
    freezes: RuleChoice = lambda _, rules: rules
    """Chooses the rules that find what holds traffic still, such as a deadlock."""
    waiting_bytes: Callable[[Evidence, Port], int] = lambda *_: 0
    """Returns what waits behind an ingress port at line rate, even with no congestion."""


class MetricHooks(NamedTuple):
    """An extension gives one as `HOOKS` in its `metrics.py`. Each hook is called for every run."""

    of_group: Callable[[Scenario, Evidence, list[Flow], int | None], Record] = lambda *_: {}
    """Returns more keys for a traffic entry. It gets the entry's span, if every flow finished."""
    of_switch: Callable[[Evidence, Switch], Record] = lambda *_: {}
    finish: Callable[[dict[str, Any], Scenario, Evidence], None] = lambda *_: None
    """Changes the assembled results in place."""


def metric_hooks() -> Sequence[MetricHooks]:
    return extensions.hooks("metrics")


def rule_hooks() -> Sequence[RuleHooks]:
    return extensions.hooks("rules")


def with_extensions(fabric: Fabric, rules: Sequence[Rule]) -> Sequence[Rule]:
    """Returns the rules to apply to a run on this fabric, causes before their effects."""
    for extension in rule_hooks():
        rules = extension.rules(fabric, rules)
    return rules


def freezes(evidence: Evidence, *rules: Rule) -> list[Finding]:
    """Finds storms and deadlocks, by Ethernet's `rules` or by those of another link layer."""
    for extension in rule_hooks():
        rules = tuple(extension.freezes(evidence.fabric, rules))
    return [finding for rule in rules for finding in rule(evidence)]


def inserted(rules: Sequence[Rule], new: Iterable[Rule], before: Rule) -> Sequence[Rule]:
    """Adds rules ahead of one that they explain. A link layer without that rule gets none."""
    return [one for rule in rules for one in ((*new, rule) if rule is before else (rule,))]

"""Its finding in a run."""

from testbed.extensions.tdm.static_rules import narrow_slots

from testbed.results.hooks import RuleHooks

_RULES = {(lambda evidence: narrow_slots(evidence.fabric, evidence.flows)): ["narrow_slot"]}

HOOKS = RuleHooks(_RULES, lambda fabric, rules: [*rules, *_RULES])

"""A fabric is Ethernet or InfiniBand throughout. This refuses what belongs to the other."""

from collections.abc import Iterator

from testbed.core.errors import SettingError
from testbed.extensions.infiniband import controls
from testbed.extensions.infiniband.schema import CreditLoss, InfinibandKeys
from testbed.scenario import congestion_control, devices, faults
from testbed.scenario.document import KeyPath
from testbed.scenario.fields import Section
from testbed.scenario.schema import Scenario
from testbed.scenario.topology import Link

ONLY_INFINIBAND = frozenset(InfinibandKeys.model_fields)
EITHER = frozenset({"flow_control", "congestion_control", "timeout", "retries", "ack_every"})
EITHER |= {"cnp_delay", "message_rate"}
_CONTROLS = {settings.name for settings in controls.HOOKS}
_FAULTS = (faults.Loss, CreditLoss, faults.Mark, faults.LinkDown, faults.SlowReceiver)
_INSTEAD = {
    "buffer": "give switch.credit.buffer",
    "model": "the profiles were measured on RoCE, so give nic.message_rate or nic.cnp_delay",
    "ecn": "give switch.fecn",
    "scheduler": "give switch.virtual_lanes",
    "dscp_map": "give switch.virtual_lanes.sl2vl",
    "dscp": "give the traffic an 'sl'",
}
_NEEDS_CREDIT = "belongs to InfiniBand: set 'switch.flow_control: credit'"
_NOT_WITH_CREDIT = "belongs to Ethernet, and 'flow_control: credit' makes this InfiniBand"


def check_link_layer(scenario: Scenario) -> None:
    infiniband = scenario.switch.flow_control == "credit"
    for where, value in _settings(scenario):
        if problem := (_on_infiniband if infiniband else _on_ethernet)(str(where[-1]), value):
            raise SettingError(where, problem)
    for name, entry in scenario.traffic.items():
        if infiniband != (entry.kind == "ib"):
            why = f"{_NOT_WITH_CREDIT}: use 'kind: ib'" if infiniband else _NEEDS_CREDIT
            raise SettingError(("traffic", name, "kind"), f"'{entry.kind}' {why}")
    for index, fault in enumerate(scenario.faults):
        if infiniband and not isinstance(fault, _FAULTS):
            why = f"{_NOT_WITH_CREDIT}: use slow_receiver or credit_loss"
            raise SettingError(("faults", index, "kind"), f"'{fault.kind}' {why}")
        if infiniband and isinstance(fault, faults.SlowReceiver) and _is_changed(fault, "xoff"):
            why = f"{_NOT_WITH_CREDIT}: give switch.credit.buffer"
            raise SettingError(("faults", index, "xoff"), why)
        if not infiniband and isinstance(fault, CreditLoss):
            raise SettingError(("faults", index, "kind"), f"'{fault.kind}' {_NEEDS_CREDIT}")


def _settings(scenario: Scenario) -> Iterator[tuple[KeyPath, object]]:
    """Yields the keys that differ from their defaults. Saved results spell the others out too."""
    sections: dict[KeyPath, Section] = {("switch",): scenario.switch, ("nic",): scenario.nic}
    sections |= {("overrides", name): own for name, own in scenario.overrides.items()}
    for path, section in sections.items():
        for key in sorted(section.model_fields_set - set(Link.model_fields)):
            overrides_it = isinstance(section, devices.Override) and key == "flow_control"
            if overrides_it or _is_changed(section, key):
                yield (*path, key), getattr(section, key)


def _is_changed(section: Section, key: str) -> bool:
    return bool(getattr(section, key) != type(section).model_fields[key].default)


def _on_ethernet(key: str, value: object) -> str | None:
    if isinstance(value, congestion_control.BuiltIn) and value.name in _CONTROLS:
        return f"'{value.name}' {_NEEDS_CREDIT}, or use dcqcn"
    if key == "flow_control" and value == "credit":
        return "'credit' is for a whole fabric: set it in 'switch'"
    return f"{_NEEDS_CREDIT}, or remove it" if key in ONLY_INFINIBAND else None


def _on_infiniband(key: str, value: object) -> str | None:
    if isinstance(value, congestion_control.BuiltIn) and value.name not in _CONTROLS:
        return f"'{value.name}' {_NOT_WITH_CREDIT}: use ibcc, rrcc or a class of your own"
    if key == "flow_control" and value != "credit":
        return "every InfiniBand link has credits: remove it"
    if key in ONLY_INFINIBAND | EITHER:
        return None
    return f"{_NOT_WITH_CREDIT}: {_INSTEAD.get(key, 'remove it')}"

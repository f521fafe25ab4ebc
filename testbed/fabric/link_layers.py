"""A fabric is Ethernet or InfiniBand throughout. This refuses what belongs to the other."""

from collections.abc import Iterator

from testbed.fabric.graph import Fabric
from testbed.model.errors import SettingError
from testbed.model.infiniband import BLOCK, UPDATE_SIZE, blocks_of
from testbed.model.units import format_time
from testbed.model.wire import transmission_ps
from testbed.scenario import control, devices, faults
from testbed.scenario.document import KeyPath
from testbed.scenario.fields import Section
from testbed.scenario.schema import Scenario
from testbed.scenario.topology import Link

_ONLY_INFINIBAND = frozenset({"credit", "virtual_lanes", "fecn"})
_EITHER = frozenset({"flow_control", "congestion_control", "timeout", "retries", "ack_every"})
_CONTROLS = (control.Ibcc, control.Rrcc)
_ON_INFINIBAND = (*_CONTROLS, control.NoControl, control.OwnClass)
_FAULTS = (faults.Loss, faults.CreditLoss, faults.LinkDown, faults.SlowReceiver)
_INSTEAD = {
    "buffer": "give switch.credit.buffer",
    "ecn": "give switch.fecn",
    "scheduler": "give switch.virtual_lanes",
    "dscp_map": "give switch.virtual_lanes.sl2vl",
    "dscp": "give the traffic an 'sl'",
}
_NEEDS_CREDIT = "belongs to InfiniBand: set 'switch.flow_control: credit'"
_NOT_WITH_CREDIT = "belongs to Ethernet, and 'flow_control: credit' makes this InfiniBand"
_MOST_UPDATES = 0.25  # of a link's time, for one lane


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
        if not infiniband and isinstance(fault, faults.CreditLoss):
            raise SettingError(("faults", index, "kind"), f"'{fault.kind}' {_NEEDS_CREDIT}")


def _settings(scenario: Scenario) -> Iterator[tuple[KeyPath, object]]:
    """Not those at their defaults, since saved results spell all of them out."""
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
    if isinstance(value, _CONTROLS):
        return f"'{value.name}' {_NEEDS_CREDIT}, or use dcqcn"
    if key == "flow_control" and value == "credit":
        return "'credit' is for a whole fabric: set it in 'switch'"
    return f"{_NEEDS_CREDIT}, or remove it" if key in _ONLY_INFINIBAND else None


def _on_infiniband(key: str, value: object) -> str | None:
    if isinstance(value, control.Control) and not isinstance(value, _ON_INFINIBAND):
        return f"'{dict(value)['name']}' {_NOT_WITH_CREDIT}: use ibcc, rrcc or a class of your own"
    if key == "flow_control" and value != "credit":
        return "every InfiniBand link has credits: remove it"
    if key in _ONLY_INFINIBAND | _EITHER:
        return None
    return f"{_NOT_WITH_CREDIT}: {_INSTEAD.get(key, 'remove it')}"


def check_credit_ports(scenario: Scenario, fabric: Fabric) -> None:
    """Refuses what would leave a packet waiting for ever."""

    def origin(key: str) -> KeyPath:
        changed = (name for name, own in scenario.overrides.items() if key in own.model_fields_set)
        return next((("overrides", name, key) for name in changed), ("switch", key))

    levels = {entry.effective_dscp for entry in scenario.traffic.values()}
    if any(entry.dscp is None for entry in scenario.traffic.values()):
        levels = set(range(8))  # A matrix file gives the priorities.
    first = next(iter(fabric.ports.values()))
    for port in {id(port.qos): port for port in fabric.ports.values()}.values():
        link = port.qos.credit
        assert link
        if port.largest_frame != first.largest_frame:
            message = f"{first.name} and {port.name} differ in MTU: give InfiniBand links one MTU"
            raise SettingError(("topology",), message)
        if link.buffer_blocks < (least := blocks_of(port.largest_frame)):
            message = (
                f"{port.name} cannot hold one packet: give a buffer of {least * BLOCK} or more"
            )
            raise SettingError(origin("credit"), message)
        shortest = int(transmission_ps(UPDATE_SIZE, port.rate_bps) / _MOST_UPDATES) * len(levels)
        if link.interval_ps < shortest:
            remedy = f"give an interval of {format_time(shortest)} or more"
            raise SettingError(origin("credit"), f"updates would crowd {port.name}: {remedy}")
        served = {lane for lane, weight in link.high + link.low if weight}
        for level in sorted(levels):
            if (lane := port.qos.dscp_priorities[level]) not in served:
                message = f"service level {level} takes lane {lane} at {port.name}, which has no "
                raise SettingError(origin("virtual_lanes"), message + "weight: give it one")

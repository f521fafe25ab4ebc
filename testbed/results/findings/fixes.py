"""Writes the fixes of a run's findings as changes to its scenario."""

from collections.abc import Collection, Mapping
from itertools import dropwhile

from testbed.core.finding import Fix, setting
from testbed.core.qos import PortQos
from testbed.fabric.graph import Fabric
from testbed.fabric.headroom import required_headroom
from testbed.scenario.keys import split_path
from testbed.scenario.names import as_step
from testbed.scenario.schema import Scenario


def overriding(name: str, changes: Mapping[str, object]) -> Fix:
    """Returns the fix that sets these keys at one port or node."""
    return setting({f"overrides.{as_step(name)}.{key}": value for key, value in changes.items()})


def distinct_qos(fabric: Fabric) -> list[PortQos]:
    """Lists the ports' settings, and only once those that several ports share."""
    return list({id(port.qos): port.qos for port in fabric.ports.values()}.values())


def lossless_everywhere(fabric: Fabric, priorities: Collection[int]) -> Fix:
    """Returns the fix that turns PFC on for these priorities too, with a buffer to hold it.

    There is none unless `switch` and `nic` alone set flow control, and all ports classify alike.
    """
    kinds = distinct_qos(fabric)
    sections = {qos.scenario_keys.get("pfc_sent", ("switch",))[0] for qos in kinds}
    is_uniform = len({(qos.trust, qos.dscp_map, qos.classes) for qos in kinds}) == 1
    if fabric.configs or not is_uniform or "overrides" in sections:
        return ()
    if any(qos.pfc_tx != qos.pfc_rx for qos in kinds):
        return ()
    wanted = sorted(set(priorities).union(*(qos.pfc_sent for qos in kinds)))
    changes: dict[str, object] = {}
    for section in ("switch", "nic") if "nic" in sections else ("switch",):
        if any(qos.flow_control != "pfc" for qos in kinds):
            changes[f"{section}.flow_control"] = "pfc"
        changes[f"{section}.pfc.priorities"] = wanted
    megabytes = 0
    for switch in fabric.switches.values():
        headroom = 0
        for port in switch.ports:
            loop = port.delay_ps, fabric.opposite(port).qos.pause_response_ps
            room = required_headroom(port.rate_bps, *loop, port.largest_frame, switch.memory.cell)
            headroom += len(wanted) * room
        if 2 * headroom > switch.buffer:  # Half is for the queues.
            if switch.chip:
                return ()
            megabytes = max(megabytes, -(-2 * headroom // 10**6), -(-switch.buffer // 10**6))
    return setting(changes | ({"switch.buffer": f"{megabytes}MB"} if megabytes else {}))


def takes_effect(scenario: Scenario, key: str) -> bool:
    """Tells whether setting the key is sure to hold, since nothing else could win over it."""
    section, *steps = split_path(key)
    later = list(scenario.overrides)
    if section == "overrides":  # A new entry comes last, and an old one keeps its place.
        name, *steps = steps
        later = list(dropwhile(lambda other: other != name, later))[1:]
    if steps[:1] == ["pfc"]:
        groups = [g for device in scenario.devices for g in getattr(device, "groups", {}).values()]
        if steps[1] != "priorities" and any(steps[1] in g.model_fields_set for g in groups):
            return False
        if section == "switch" and steps[1] == "priorities" and groups:
            return False  # A group that was written for lossy priorities may refuse PFC.
    return not (steps and any(steps[0] in scenario.overrides[o].model_fields_set for o in later))

"""Gives a scheduled fabric's switches their cells, and refuses what cannot go with those."""

from dataclasses import replace

from testbed.core.cc_settings import HpccSettings
from testbed.core.errors import SettingError
from testbed.core.pause import PRIORITIES
from testbed.core.qos import PortQos
from testbed.extensions.scheduled.model import Scheduling
from testbed.extensions.scheduled.schema import ScheduledKeys
from testbed.fabric.graph import Fabric
from testbed.fabric.hooks import FabricHooks
from testbed.fabric.merge import Merge
from testbed.fabric.resolver import Resolver
from testbed.scenario import devices

_NOT_WITH_CELLS = {
    "load_balancing": "sprays cells over all its links by itself",
    "trimming": "holds frames at ingress, and trims none",
    "watchdog": "has no model of a watchdog",
    "queues": "bounds its egress queues by credit",
    "classes": "has a queue for each priority",
    "shape": "sends as its credits allow",
    **dict.fromkeys(("chip", "slices", "latency"), "is made of other chips than Ethernet's"),
}


def _check_port(merge: Merge[devices.Override], qos: PortQos) -> None:
    keys = merge.keys
    if keys.fabric != "scheduled":
        return
    is_set = {
        "load_balancing": keys.load_balancing != "ecmp",
        "trimming": qos.trims,
        "watchdog": qos.watchdog,
        "queues": keys.queues or qos.queues or set(qos.ecn) - {None, qos.marking},
        "classes": keys.classes or qos.classes != tuple(PRIORITIES),
        "shape": qos.shape_bps or any(qos.class_shapes_bps),
        "chip": keys.chip not in (None, "generic"),
        "slices": keys.slices,
        "latency": keys.latency,
    }
    for key, why in _NOT_WITH_CELLS.items():
        if is_set[key]:
            raise SettingError(merge.origin(key), f"a scheduled fabric {why}: leave '{key}' out")


def _finish(_scenario: object, fabric: Fabric, resolver: Resolver) -> None:
    for name, switch in fabric.switches.items():
        if switch.kind == "scheduled":
            cells = Scheduling(**dict(resolver.keys_of(switch).keys.of(ScheduledKeys).scheduled))
            fabric.switches[name] = replace(switch, load_balancing="cells", scheduling=cells)
    _check_fabric(fabric)


def _check_fabric(fabric: Fabric) -> None:
    switches = fabric.switches.values()
    if not any(switch.scheduling for switch in switches):
        return
    if plain := next((switch for switch in switches if not switch.scheduling), None):
        message = f"{plain.name} would not understand cells: schedule all switches or none"
        raise SettingError(("switch", "fabric"), message)
    if any(switch.static_routes for switch in switches):
        message = "a scheduled fabric sprays cells over all its links: leave 'routes' out"
        raise SettingError(("topology", "routes"), message)
    if any(isinstance(n.settings.congestion_control, HpccSettings) for n in fabric.nics.values()):
        message = "a scheduled fabric adds no telemetry, which hpcc needs: use another"
        raise SettingError(("nic", "congestion_control"), message)


HOOKS = FabricHooks(_finish, check_port=_check_port)

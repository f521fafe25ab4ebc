"""Its finding in `check`."""

from testbed.checks.hooks import CheckHooks
from testbed.core.finding import Finding, explain


def narrow_slots(fabric, flows):
    ports = fabric.ports.values() if fabric.link_layer == "tdm" else ()
    if narrow := [port.name for port in ports if port.qos.share < 1]:
        message = explain("Slots are narrow", "Links idle", "Raise switch.slot_share")
        yield Finding("narrow_slot", "note", narrow, message)


HOOKS = CheckHooks(narrow_slots, ["narrow_slot"])

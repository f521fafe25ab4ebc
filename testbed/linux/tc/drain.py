"""Empties a lab's queues in the current namespace. `devices` None means all of them."""

from collections.abc import Collection

from testbed.linux.processes import wait_until
from testbed.linux.tc.readback import qdiscs
from testbed.model.commands import output_of

_DRAIN_S = 60
_FAST = "htb rate 10gbit burst 10m cburst 10m quantum 60000"


def release(devices: Collection[str] | None) -> None:
    """Opens every plug, and lifts the rate of every port that holds packets."""
    present = qdiscs(devices)
    commands = []
    for (device, handle), qdisc in present.items():
        if qdisc["kind"] == "plug":
            place = f"dev {device} parent {qdisc['parent']} handle {handle}"
            commands.append(f"qdisc change {place} plug release_indefinite")
        parent = qdisc.get("parent", "")
        scheduler = parent.partition(":")[0] + ":"
        if qdisc["qlen"] and present.get((device, scheduler), {}).get("kind") == "htb":
            for classid in (f"{scheduler}1", parent):
                commands.append(f"class change dev {device} classid {classid} {_FAST}")
    if commands:
        output_of(["tc", "-batch", "-"], stdin="\n".join(commands) + "\n")


def drain(devices: Collection[str] | None) -> None:
    """Older kernels leak what is in a plug when they delete it."""

    def empty() -> bool:
        return not any(q["qlen"] for q in qdiscs(devices).values() if q["kind"] == "plug")

    if not empty():
        release(devices)
        wait_until(empty, _DRAIN_S)

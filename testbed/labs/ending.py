"""Takes labs down, alive or dead."""

import os
import signal

from testbed.labs import records
from testbed.labs.records import Record
from testbed.linux.processes import wait_until
from testbed.linux.teardown import clean
from testbed.model.errors import LabFailure

# Only the files that its programs write outlast a guest.
_GRACE_S, _GRACE_IN_VM_S = 90, 30
_DEATH_S = 10


def take_down(record: Record, *, in_a_hurry: bool = False) -> None:
    def is_dead() -> bool:
        return not (keeper.alive() if keeper else record.is_alive())

    keeper = record.keeper
    if keeper and not in_a_hurry:
        in_vm = (record.read("about") or {}).get("in_vm")
        keeper.signal(signal.SIGTERM)
        keeper.signal(signal.SIGCONT)
        wait_until(is_dead, _GRACE_IN_VM_S if in_vm else _GRACE_S)
    if keeper:
        keeper.signal(signal.SIGKILL)  # QEMU dies with it.
    if not wait_until(is_dead, _DEATH_S):
        raise LabFailure(f"the keeper of lab {record.name} will not end: try again later")
    if keeper and os.geteuid() == 0:
        clean(owner=keeper)
    if record.keeper == keeper:  # and not that of a new lab of the same name
        record.remove()


def remove_dead() -> list[str]:
    dead = [record for record in records.all_records() if not record.is_alive()]
    for record in dead:
        take_down(record)
    return [record.name for record in dead]

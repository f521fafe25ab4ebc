"""Starts a lab's keeper, and waits until the lab is up."""

import contextlib
import json
import logging
import os
import pickle
import subprocess
from collections.abc import Callable

from testbed.backends import dispatch
from testbed.backends.job import Progress
from testbed.labs import messages, records
from testbed.labs.connection import cause_of_death
from testbed.labs.ending import take_down
from testbed.labs.plan import Plan
from testbed.labs.records import Record
from testbed.linux.processes import Identity
from testbed.model.errors import LabFailure

_log = logging.getLogger(__name__)


def bring_up(name: str, plan: Plan, tell: Callable[[Progress], None]) -> Record:
    """A dead lab of that name makes way. Nothing is left of one that fails to come up."""
    for old in records.all_records():
        if old.name == name and not old.is_alive():
            take_down(old)
    record, lock = Record.create(name)
    try:
        _await_up(record, _start_keeper(record, lock, plan), tell)
    except BaseException:
        take_down(record, in_a_hurry=plan.in_vm)
        raise
    return record


def _start_keeper(record: Record, lock: int, plan: Plan) -> subprocess.Popen[bytes]:
    with contextlib.ExitStack() as undo:
        undo.callback(os.close, lock)
        keeper = subprocess.Popen(
            dispatch.python_command("testbed.labs.keeper"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=undo.enter_context(record.log.open("ab")),
            cwd="/",
            pass_fds=[lock],
            start_new_session=True,
        )
    assert keeper.stdin
    with contextlib.suppress(BrokenPipeError), keeper.stdin:
        record.write("keeper", Identity.of(keeper.pid))
        pickle.dump((record, plan), keeper.stdin)
    return keeper


def _await_up(
    record: Record, keeper: subprocess.Popen[bytes], tell: Callable[[Progress], None]
) -> None:
    assert keeper.stdout
    with keeper.stdout:
        for message in map(json.loads, keeper.stdout):
            if "up" in message:
                return
            if "log" in message:
                _log.info("%s", message["log"])
            else:
                tell(Progress(**message["progress"]))
    keeper.wait()
    messages.checked(record.read("error") or {})
    why = cause_of_death(record) if record.folder.exists() else "it was taken down"
    raise LabFailure(f"lab {record.name} did not come up: {why}")

"""Chooses where a job runs, hands it to a worker there, and brings back the measurement."""

import base64
import compileall
import contextlib
import json
import logging
import os
import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from testbed.backends.job import Job, Progress
from testbed.fabric.graph import Fabric
from testbed.linux import probes
from testbed.linux.processes import Identity
from testbed.linux.programs.cast import programs_needed
from testbed.live.pace import SLOWEST_WALL_BPS, largest_scale
from testbed.model import errors
from testbed.model.commands import require
from testbed.model.errors import CannotRun, LabFailure, SettingError
from testbed.model.flows import Flow
from testbed.model.machine import LocalMachine, Machine
from testbed.model.measurement import Measurement
from testbed.vm import qemu
from testbed.vm.guest import Guest

_log = logging.getLogger(__name__)

VmPolicy = Literal["auto", "always", "never"]

_PACKAGE = Path(__file__).resolve().parent.parent


def check_time_scale(scale: int | str, fabric: Fabric) -> None:
    slowest = min(port.rate_bps for port in fabric.ports.values())
    if slowest < SLOWEST_WALL_BPS:
        message = f"a link is slower than tc can shape: give at least {SLOWEST_WALL_BPS}bit"
        raise SettingError(("topology",), message)
    if isinstance(scale, int) and scale > largest_scale(fabric):
        message = f"would slow a link below what tc can shape: give at most {largest_scale(fabric)}"
        raise SettingError(("time_scale",), message)


def needs_vm(flows: Sequence[Flow], policy: VmPolicy) -> bool:
    """Raises CannotRun, with the remedy, if the flows can run nowhere."""
    uses_rxe = any(flow.uses_rxe for flow in flows)
    # The guest runs this machine's programs too.
    for program in programs_needed({flow.kind for flow in flows}, uses_rxe):
        require(program)
    reason = "--vm always was given"
    if policy != "always":
        missing = probes.missing_for_fabric() or (probes.missing_for_rxe() if uses_rxe else [])
        if not missing:
            _log.info("backend kernel, on this machine")
            return False
        reason = (
            "not running as root"
            if missing == ["root"]
            else f"this machine lacks {', '.join(missing)}"
        )
    if policy == "never":
        raise CannotRun(f"{reason}: drop --vm never, or see 'testbed doctor'")
    try:
        qemu.check_available()
    except CannotRun as error:
        raise CannotRun(f"{reason}, and the VM cannot take over, since {error}") from None
    _log.info("backend kernel, in a VM: %s", reason)
    return True


def execute(job: Job, guest: Guest | None, tell: Callable[[Progress], None]) -> Measurement:
    """On this machine unless a guest is given."""
    if guest:
        tell(Progress("starting the VM"))
        # The guest's own bytecode would be slow to make, and thrown away.
        compileall.compile_dir(_PACKAGE, quiet=2)
    else:
        job = replace(job, owner=Identity.of(os.getpid()))
    writable = [job.out, job.folder] if any(flow.program for flow in job.flows) else [job.out]
    # Whatever the current folder holds, the worker must run this very package.
    start = (
        "import sys; sys.path.append(sys.argv[1]); from testbed.backends.worker import main; main()"
    )
    machine: Machine = guest or LocalMachine()
    worker = machine.start(
        [sys.executable, "-P", "-c", start, str(_PACKAGE.parent)],
        base64.b64encode(pickle.dumps(job)).decode() + "\n",
        writable,
    )
    last: dict[str, Any] = {}
    try:
        for line in worker.lines():
            last = json.loads(line) if line.endswith("\n") else {}
            if "progress" in last:
                tell(Progress(**last["progress"]))
    except BaseException:
        if guest:
            guest.close()
        else:  # The lab must go before we do.
            with contextlib.suppress(KeyboardInterrupt):
                worker.wait()
        raise
    status, stderr = worker.wait()
    if "measurement" in last:
        return TypeAdapter(Measurement).validate_python(last["measurement"])
    if "error" in last:
        _log.debug("%s", stderr)
        raise getattr(errors, last["kind"])(last["error"])
    leftovers = "" if guest else "; run 'sudo testbed clean' to remove what it left"
    raise LabFailure(f"the worker died with status {status}{leftovers}\n{stderr[-2000:]}".strip())

"""Hands a job to a worker or the simulator, and brings back the measurement."""

import compileall
import contextlib
import logging
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from testbed.backends.job import Job, Progress
from testbed.core.errors import Error, LabFailure
from testbed.core.machine import LocalMachine, LocalProcess, Process
from testbed.core.measurement import Measurement
from testbed.linux import preload
from testbed.linux.processes import Identity
from testbed.system.channel import Channel
from testbed.system.files import PROGRAMS_FOLDER, create_folders
from testbed.system.signals import Interruption
from testbed.system.temp_folders import remove_abandoned
from testbed.vm.guest import Guest
from testbed.vm.image import cache_folder

_log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).resolve().parent.parent
_WORKER, _SIMULATOR = "testbed.lab.worker", "testbed.backends.sim_programs"


def execute(
    job: Job, guest: Guest | None, tell: Callable[[Progress], None], interruption: Interruption
) -> Measurement:
    """Runs the job on this machine, unless a guest is given."""
    if guest:
        tell(Progress("starting the VM"))
    writable = [job.out]
    if any(flow.program for flow in job.flows):
        writable += [job.folder, job.out.parent]
    worker, channel = start_worker(job, guest, writable)
    try:
        outcome = _follow(worker, channel, tell, interruption)
    except BaseException:
        if guest:
            guest.close()
        elif isinstance(worker, LocalProcess):  # The lab must go before we do.
            worker.terminate()
            with contextlib.suppress(KeyboardInterrupt):
                worker.wait()
        raise
    status, stderr = worker.wait()
    if isinstance(outcome, Measurement):
        return outcome
    if outcome:
        _log.debug("%s", stderr)
        raise outcome
    leftovers = "" if guest else "; run 'sudo testbed clean' to remove what it left"
    raise LabFailure(f"the worker died with status {status}{leftovers}\n{stderr[-2000:]}".strip())


def simulate_programs(
    job: Job, tell: Callable[[Progress], None], interruption: Interruption
) -> Measurement:
    """Runs real programs on sim, in a process that can enter namespaces and give up root."""
    create_folders(job.out / PROGRAMS_FOLDER, job.caller)
    simulator = LocalProcess(python_command(_SIMULATOR))
    channel = Channel(simulator.read, simulator.write)
    try:
        channel.send(job)
        outcome = _follow(simulator, channel, tell, interruption)
    finally:
        status, stderr = simulator.wait()
    if isinstance(outcome, Measurement):
        interruption.defer()
        return outcome
    remove_abandoned()
    ending = f"was killed by signal {abs(status) % 128}" if not 0 <= status < 128 else "failed"
    raise outcome or LabFailure(
        f"the simulator {ending}, and its programs have been ended\n{stderr[-3000:]}".strip()
    )


def _follow(
    child: Process, channel: Channel, tell: Callable[[Progress], None], interruption: Interruption
) -> Measurement | Error | None:
    """Passes on a child's progress until it ends, and returns its answer."""
    outcome, acknowledged = None, False
    for message in channel:
        if interruption.asked and not acknowledged:
            acknowledged = True
            _log.info("interrupted: saving what has been measured. Ctrl-C again gives that up.")
        if not isinstance(message, Progress):
            outcome = message
            continue
        if message.has_measured:
            interruption.defer(child.close_input)
        tell(message)
    return outcome


def start_worker(
    job: Job, guest: Guest | None, writable: Sequence[Path]
) -> tuple[Process, Channel]:
    """Starts a worker, and gives it the job."""
    if any(flow.uses_rxe for flow in job.flows):
        job = replace(job, library=preload.build(cache_folder()))
    if guest:
        # The guest's own bytecode would be slow to make, and thrown away.
        compileall.compile_dir(_PACKAGE, quiet=2)
        worker = guest.fork(_WORKER, (job.backend, job.has_synthetic), writable)
    else:
        job = replace(job, owner=Identity.of(os.getpid()))
        worker = LocalMachine().start(python_command(_WORKER))
    channel = Channel(worker.read, worker.write)
    channel.send(job)
    return worker, channel


def python_command(module: str) -> list[str]:
    """Returns a command that runs the module's `main` from this very package, in any folder."""
    load = f"gc.disable(); from {module} import main; gc.enable()"  # Imports make no garbage.
    code = f"import gc, sys; sys.path.append(sys.argv[1]); {load}; main()"
    return [sys.executable, "-P", "-c", code, str(_PACKAGE.parent)]

"""The sim backend with real programs, in a process of its own that `dispatch` starts."""

import contextlib
import os
import resource
import select
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import BinaryIO

from testbed.backends import sim
from testbed.backends.job import Job, Progress
from testbed.backends.modelled import Modelled, import_ahead, open_captures
from testbed.backends.users_class import flushing_users_files
from testbed.core.errors import CannotRun, Error
from testbed.core.measurement import Measurement
from testbed.system.channel import Channel
from testbed.system.files import PROGRAMS_FOLDER
from testbed.system.garbage_collector import collector_off
from testbed.system.temp_folders import locked_folder, parent_for_preloading
from testbed.verbs import isolation
from testbed.verbs.library import SHIM, SHIM_FILE
from testbed.verbs.machines import Folders, Machines
from testbed.verbs.scheduler import Scheduler
from testbed.verbs.session import Session
from testbed.verbs.timeline import Timeline
from testbed.verbs.wiring import Wiring

_NO_NAMESPACES = (
    "real programs: Namespaces cannot be had here, so the hosts share this machine's name and "
    "shared memory, and their addresses are on loopback."
)


def main() -> None:
    channel = Channel.to_parent()
    job: Job = channel.receive()
    with contextlib.ExitStack() as stack:
        # Only root may be able to open these.
        with sim.errors_named(job):
            captures = open_captures(job, stack)
        output = job.out / PROGRAMS_FOLDER
        output_fd = os.open(output, os.O_DIRECTORY | os.O_NOFOLLOW)
        shim = SHIM.read_bytes()
        import_ahead(job)
        if job.caller.uid != os.geteuid():
            job.caller.become()
        tempfile.tempdir = parent_for_preloading()
        scratch = stack.enter_context(locked_folder())
        if os.access(SHIM, os.R_OK):  # A link also works where the folder is mounted noexec.
            (scratch / SHIM_FILE).symlink_to(SHIM)
        else:
            (scratch / SHIM_FILE).write_bytes(shim)
        folders = Folders(scratch, job.folder, output, output_fd)
        status = isolation.supervise(partial(_answer, job, channel, folders, captures))
    os._exit(128 - status if status < 0 else status)  # Python's own exit is slow.


def _answer(
    job: Job,
    channel: Channel,
    folders: Folders,
    captures: Mapping[str, BinaryIO],
    has_namespaces: bool,
) -> None:
    try:
        with sim.errors_named(job), flushing_users_files(job.fabric):
            measurement = _simulate(job, channel, folders, captures, has_namespaces)
            for file in captures.values():
                file.flush()
        channel.send(sim.checked(measurement))
    except Error as error:
        channel.send(error)


@collector_off()
def _simulate(
    job: Job,
    channel: Channel,
    folders: Folders,
    captures: Mapping[str, BinaryIO],
    has_namespaces: bool,
) -> Measurement:
    flows = [flow for flow in job.flows if not flow.synthetic]
    if not has_namespaces and (mpi := next((f for f in flows if f.kind == "mpi"), None)):
        raise CannotRun(
            f"traffic.{mpi.group}: Open MPI needs hosts with names and addresses of their own, "
            "and this machine forbids the user, network, mount or PID namespaces for that: allow "
            "them, or use --backend kernel or hybrid"
        )
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    modelled = Modelled(job, sim.addresses_of(job), captures)
    clock, scratch = modelled.network.clock, Path(folders.scratch)
    names = list(dict.fromkeys(host for flow in flows for host in flow.hosts_used))
    timeline = Timeline(clock, job.duration_ps, scratch / "clock", len(flows))
    wiring = Wiring(modelled.network, modelled.workload, timeline)
    machines = Machines(Scheduler(timeline, scratch, names), wiring, names, folders, has_namespaces)

    def keep_going(delivered: int) -> bool:
        share = job.share_done(clock.now, delivered + modelled.workload.bytes_delivered())
        progress = Progress("simulating", share, predicts_end=not any(f.program for f in flows))
        channel.send(Progress("starting programs") if timeline.origin is None else progress)
        return not select.select([0], [], [], 0)[0]  # The command closes it to interrupt us.

    session = Session(machines, flows, keep_going)
    modelled.on_sample = session.sample
    measurement = Measurement(backend="sim", time_scale=None)
    measurement.partial = not session.run()
    modelled.read(measurement)
    session.read(measurement)
    measurement.approximations += [] if has_namespaces else [_NO_NAMESPACES]
    return measurement

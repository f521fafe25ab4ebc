"""The process that holds a lab and does its privileged work, on this machine or in the guest.

It receives a `Job`, sends `Progress`, and ends with a `Measurement` or an `Error`. The end of its
input asks it to end the run early, with what it has measured. A signal, or nobody left to answer
to, makes it give up. Either way it removes the lab.
"""

import contextlib
import gc
import importlib
import os
import resource
import signal
from dataclasses import replace

from testbed.backends import hybrid_time_scale, time_scale
from testbed.backends.job import Job, Progress, UpJob
from testbed.core.errors import Error, LabFailure
from testbed.core.measurement import Measurement
from testbed.core.units import SECOND
from testbed.lab.base import Lab
from testbed.lab.hybrid import lag_budget
from testbed.lab.load_monitor import idle_cpus_poll
from testbed.linux import probes
from testbed.linux.journal import Journal
from testbed.linux.layout import Layout, slots_to_avoid
from testbed.linux.loop import Loop
from testbed.linux.processes import mark_children
from testbed.system.channel import Channel

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_LONGEST_ON_THE_WALL_PS = 90 * 86400 * SECOND  # 64 bits hold 106 days.


class _Stopped(BaseException):
    pass


class _Parent:
    """The process at the other end of standard input and output."""

    def __init__(self, channel: Channel, loop: Loop) -> None:
        self.channel, self._loop, self._has_measured = channel, loop, False
        loop.watch(0, self._input_ended)

    def tell(self, progress: Progress) -> None:
        self._has_measured |= progress.has_measured
        if not self.channel.send(progress):
            _stop()

    def _input_ended(self) -> None:
        if not self._has_measured:
            _stop()
        self._loop.forget(0)
        self._loop.interrupted = True


def main() -> None:
    channel, loop = Channel.to_parent(), Loop()
    job: Job = channel.receive()
    channel.send(Progress("loading"))
    lab_class = preload(job.backend, job.has_synthetic)
    _raise_limits()
    mark_children()
    try:
        for number in _STOP_SIGNALS:
            signal.signal(number, _stop)
        channel.send(_perform(job, lab_class, loop, _Parent(channel, loop)))
    except _Stopped:
        channel.send(LabFailure("the worker was told to stop"))
    except Error as error:
        channel.send(error)
    except OSError as error:
        channel.send(LabFailure(f"the lab failed: {error}"))
        raise
    os._exit(0)  # Tidying up the interpreter takes an emulated CPU a second.


def _perform(job: Job, lab_class: type[Lab], loop: Loop, parent: _Parent) -> Measurement:
    scale = job.time_scale or _automatic_scale(job, lag_budget.of_job(job))
    if job.stays_up:
        job = replace(job, duration_ps=min(job.duration_ps, _LONGEST_ON_THE_WALL_PS // scale))
    lab = lab_class(job, _lay_out(job, scale), loop)
    measurement = None
    try:
        parent.tell(Progress("building the lab"))
        lab.build()
        if isinstance(job, UpJob):
            from testbed.lab.up.server import Server  # which a run does without

            Server(job, lab, parent.channel).serve(parent.tell)
        measurement = _run(lab, parent)
        parent.tell(Progress("removing the lab"))
    finally:
        _ignore_stops()
        try:
            lab.stop()
        except LabFailure as error:
            if measurement is None:
                raise
            measurement.leftovers.append(str(error))  # The figures are kept all the same.
    return measurement


def _run(lab: Lab, parent: _Parent) -> Measurement:
    lab.start(parent.tell)
    with contextlib.ExitStack() as watching:
        if lab.layout.ports_by_namespace:
            watching.enter_context(idle_cpus_poll())
            watching.enter_context(lab.load.noticing_stops())
        measurement = lab.measure(parent.tell)
    if not measurement.packets_sent and any(o.failure for o in measurement.flows.values()):
        measurement.doubts.clear()  # Nothing was timed, so the program alone is to blame.
    if discrepancy := measurement.unaccounted():
        measurement.doubts.append(discrepancy)
    if measurement.doubts:
        automatic = _automatic_scale(lab.job, lag_budget.of_job(lab.job))
        if 2 * lab.layout.time_scale > automatic:  # The lag budget was tried, so do without it.
            automatic = _automatic_scale(lab.job, 0)
        measurement.suggested_time_scale = time_scale.better_scale(
            lab.job.fabric, measurement, automatic, lab.tolerable_lag_ps
        )
    return measurement


def _automatic_scale(job: Job, lag_budget_ps: int) -> int:
    if job.backend == "kernel":
        return max(time_scale.automatic_scale(job.fabric, load) for load in job.loads)
    return max(hybrid_time_scale.automatic(job.fabric, load, lag_budget_ps) for load in job.loads)


def _lay_out(job: Job, scale: int) -> Layout:
    """Opens the lab's journal, which reserves its addresses."""
    rdma_hosts = frozenset(h for flow in job.flows if flow.uses_rxe for h in flow.hosts_used)
    # The kernel's own users of RDMA, such as NVMe-oF, work only in the machine's namespace.
    as_root = any(flow.program and flow.program.root for flow in job.flows)
    must_share = as_root or os.environ.get("TESTBED_RXE_NAMESPACES") == "0"
    apart = bool(rdma_hosts) and not must_share and probes.rxe_has_namespaces()
    modelled: frozenset[str] = frozenset()
    if job.backend == "hybrid":
        nodes = frozenset({*job.fabric.switches, *job.fabric.hosts})
        modelled = nodes - hybrid_time_scale.real_hosts(job.flows)
    journal = Journal.begin(job.owner, slots_to_avoid(bool(rdma_hosts) and not apart))
    return Layout(job.fabric, journal, scale, rdma_hosts, modelled, job.backend == "hybrid", apart)


def preload(backend: str, has_synthetic: bool) -> type[Lab]:
    """Imports only the backend that is needed, since each costs an emulated CPU seconds."""
    gc.disable()  # It would take a fifth of the import's time, and find nothing.
    try:
        if backend == "hybrid":
            from testbed.lab.hybrid.lab import HybridLab

            return HybridLab
        if has_synthetic:
            importlib.import_module("testbed.lab.synthetic_nics")
        from testbed.lab.kernel import KernelLab

        return KernelLab
    finally:
        gc.freeze()
        gc.enable()


def _raise_limits() -> None:
    """Every port takes descriptors, and every RDMA program locks memory."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY,) * 2)


def _ignore_stops() -> None:
    # A handler, because ignoring a signal would be inherited by the tools that we start.
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)


def _stop(*_: object) -> None:
    _ignore_stops()
    raise _Stopped

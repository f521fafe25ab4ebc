"""Runs one scenario: checks it, measures it on a backend, and saves its results."""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from testbed.backends.attempts import measure
from testbed.backends.choice import VmPolicy, choose, refusals, usage_of
from testbed.backends.janitor import janitor
from testbed.backends.job import Job, Progress
from testbed.backends.users_class import contain_on_sim
from testbed.core.errors import Error, LabFailure, SettingError
from testbed.core.flows import Flow
from testbed.core.measurement import Backend
from testbed.core.series import Sampling
from testbed.fabric.build import build_fabric
from testbed.fabric.captures import capture_files
from testbed.fabric.graph import Fabric
from testbed.report.page import run_page
from testbed.results.assemble import Circumstances, assemble, check_judgeable
from testbed.results.findings.evidence import Evidence
from testbed.results.folder import PAGE_FILE, RESULTS_FILE, SERIES_FILE, OutputFolder, claim_folder
from testbed.results.input_digests import input_digests
from testbed.results.saved import results_pieces
from testbed.results.series import plan_sampling, series_csv
from testbed.scenario.load import Loaded, Source, load
from testbed.scenario.saved_defaults import left_out
from testbed.scenario.support import approximations
from testbed.scenario.support.usage import Usage
from testbed.system.garbage_collector import collector_off, leave_to_collector
from testbed.system.signals import Interruption
from testbed.system.sudo_caller import Caller
from testbed.system.temp_folders import scratch_folder
from testbed.traffic.counts import count_ahead
from testbed.traffic.expand import expand
from testbed.traffic.jobs.plans import plan_jobs
from testbed.training.plan import JobPlan
from testbed.vm.guest import Guest

_log = logging.getLogger(__name__)

# A local page is 5 MB smaller, which matters where thousands of runs are made and few looked at.
Page = Literal["portable", "local"]


class Results(dict[str, Any]):
    """What results.json holds."""

    directory: Path

    @property
    def exit_status(self) -> int:
        return int(self["run"]["exit_status"])

    @property
    def passed(self) -> bool:
        return self.exit_status == 0


class Interrupted(KeyboardInterrupt):
    """Raised once what the run had measured has been saved."""

    def __init__(self, results: Results) -> None:
        super().__init__(f"what had been measured is in {results.directory / RESULTS_FILE}")
        self.results = results


@dataclass(frozen=True)
class Experiment:
    """A scenario that has passed every check that needs no machine."""

    loaded: Loaded
    fabric: Fabric
    flows: list[Flow]
    sampling: Sampling
    usage: Usage
    refused: dict[Backend, SettingError | None]  # by each backend that the scenario allows
    inputs: dict[str, str]  # taken now, since a file may be edited during the run
    jobs: dict[str, JobPlan]

    def warn_of_shadowed(self) -> None:
        for note in self.usage.shadowed:
            _log.warning("%s", note)

    def fabric_on(self, backend: Backend) -> Fabric:
        """Returns the fabric as this backend builds it.

        tc has no shared buffer, so `kernel` takes vendor text without its pools. That fabric cannot
        be the first one built, since the choice of backend needs a fabric.
        """
        if backend != "kernel" or not self.fabric.configs:
            return self.fabric
        with self.loaded.locating_errors():
            return build_fabric(self.loaded.scenario, self.loaded.folder, shared_buffer=False)


def run(
    scenario: Source,
    set: Mapping[str, Any] | None = None,
    backend: str | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    vm: VmPolicy = "auto",
    pcap: Sequence[str] = (),
    overwrite: bool = False,
) -> Results:
    """Runs a scenario: a file, a shipped scenario's name, saved results, or a dict.

    A failed expectation or an untrusted run shows in `Results.exit_status`. What gives no results
    raises `testbed.Error`. Without `out`, the run's files are removed when Python exits.
    Ctrl-C saves partial results, and then raises KeyboardInterrupt.
    """
    try:
        with Guest() as guest:
            experiment = prepare(scenario, set, backend)
            page: Page = "local" if out is None else "portable"
            return perform(experiment, guest, out, vm, pcap, overwrite, page=page)
    except Interrupted as interrupted:  # Python ends with status 130 only for the very class.
        raise KeyboardInterrupt(*interrupted.args) from None


def prepare(
    source: Source, changes: Mapping[str, Any] | None = None, backend: str | None = None
) -> Experiment:
    """Loads a scenario with its changes, and checks it."""
    chosen = {"backend": backend} if backend else {}
    return prepare_loaded(load(source, {**(changes or {}), **chosen}))


@collector_off()
def prepare_loaded(loaded: Loaded) -> Experiment:
    """Builds a loaded scenario's fabric and flows, and makes each check that needs no machine."""
    with loaded.locating_errors():
        count_ahead(loaded.scenario, loaded.folder)
        fabric = build_fabric(loaded.scenario, loaded.folder)
        jobs = plan_jobs(loaded.scenario, fabric, loaded.folder)
        flows = expand(loaded.scenario, fabric, loaded.folder, jobs)
        check_judgeable(loaded.scenario, fabric, flows, jobs)
        usage = replace(usage_of(loaded.scenario, fabric, flows), jobs=tuple(jobs))
        refused = refusals(usage, fabric)
        sampling = plan_sampling(loaded.scenario, fabric)
    inputs = input_digests(loaded.scenario, loaded.folder)
    return Experiment(loaded, fabric, flows, sampling, usage, refused, inputs, jobs)


@collector_off()
def perform(
    experiment: Experiment,
    guest: Guest,
    out: str | os.PathLike[str] | None,
    vm: VmPolicy,
    pcap: Sequence[str],
    overwrite: bool,
    tell: Callable[[Progress], None] = lambda _: None,
    *,
    page: Page | None = None,
    may_give_up_root: bool = False,
) -> Results:
    """Runs a prepared experiment and saves its results.

    Only a process that ends with this run may give up root, which it does for a user's class.
    """
    began, scenario, caller = time.monotonic(), experiment.loaded.scenario, Caller.current()
    if not scenario.traffic:
        remedy = "add an entry, or use 'testbed up' for a lab without traffic"
        raise experiment.loaded.document.error(("traffic",), f"a run needs traffic: {remedy}")
    captures = capture_files(pcap, experiment.fabric)
    choice = choose(experiment.refused, experiment.flows, vm, experiment.loaded.folder)
    fabric = experiment.fabric_on(choice.backend)
    experiment.warn_of_shadowed()
    if choice.backend == "sim":
        contain_on_sim(fabric, caller, may_give_up_root)
    path = scratch_folder() if out is None else Path(out)
    has_simulator = choice.backend == "sim" and not all(f.synthetic for f in experiment.flows)
    with (
        janitor() if has_simulator else contextlib.nullcontext(),
        Interruption() as interruption,
        claim_folder(path, caller, captures.values(), overwrite=overwrite) as folder,
    ):
        job = Job(
            choice.backend,
            fabric,
            experiment.flows,
            scenario.seed,
            scenario.duration,
            None if scenario.time_scale == "auto" else scenario.time_scale,
            {port: folder.draft / name for port, name in captures.items()},
            experiment.loaded.folder,
            folder.draft,
            caller,
            experiment.sampling,
            training=experiment.jobs,
        )
        measurement = measure(job, guest if choice.in_vm else None, folder, tell, interruption)
        measurement.approximations[:0] = approximations(job.backend, experiment.usage)
        evidence = Evidence(job.fabric, job.flows, measurement, experiment.jobs)
        series = series_csv(evidence)
        folder.write(SERIES_FILE, [series])
        how = Circumstances(
            choice.in_vm,
            time.monotonic() - began,
            str(job.folder),
            folder.files_of_run(),
            experiment.inputs,
            tuple(left_out(scenario.resolved(), experiment.loaded.document.data)),
        )
        results = Results(assemble(scenario, evidence, how))
        results.directory = folder.path
        folder.write(RESULTS_FILE, results_pieces(results))
        if page:
            _add_page(folder, results, series, page)
        with interruption.shielded():
            folder.commit()
    if may_give_up_root:
        leave_to_collector(experiment, evidence, results)
    if measurement.leftovers:
        raise LabFailure(f"{measurement.leftovers[0]}. The results are in {folder.path}")
    if interruption.asked:
        raise Interrupted(results)
    return results


def _add_page(folder: OutputFolder, results: Results, series: str, page: Page) -> None:
    """Writes report.html. A failure only warns, since the page can be drawn again later."""
    try:
        folder.write(PAGE_FILE, run_page(results, series, portable=page == "portable"))
    except Error as error:
        (folder.draft / PAGE_FILE).unlink(missing_ok=True)
        _log.warning("no %s ('testbed report' makes it): %s", PAGE_FILE, error.__context__ or error)

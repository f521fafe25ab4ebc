"""Runs a job on its backend, and again if the time scale proves too small."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

from testbed.backends.job import Job, Progress
from testbed.core.measurement import Measurement
from testbed.results.folder import OutputFolder
from testbed.system.signals import Interruption
from testbed.vm.guest import Guest

_log = logging.getLogger(__name__)

# A host's long stalls are rare, so the first attempts can all fall just short of one.
_ATTEMPTS, _BRIEF_ATTEMPTS = 3, 6
_BRIEF_S = 30


def measure(
    job: Job,
    guest: Guest | None,
    folder: OutputFolder,
    tell: Callable[[Progress], None],
    interruption: Interruption,
) -> Measurement:
    """Raises an automatic scale that proves too small, unless that reruns a user's command."""
    if job.backend == "sim" and all(flow.synthetic for flow in job.flows):
        from testbed.backends import sim  # once the compiled engine is known to be current

        def tell_and_defer(progress: Progress) -> None:
            interruption.defer()
            tell(progress)

        return sim.run(job, tell_and_defer, lambda: interruption.asked)
    from testbed.backends import dispatch
    from testbed.backends.forecast import warn_if_long

    if job.backend == "sim":
        measurement = dispatch.simulate_programs(job, tell, interruption)
        _point_to_saved_output(measurement, folder)
        return measurement
    warn_if_long(job)
    may_repeat = job.time_scale is None and not any(flow.program for flow in job.flows)
    for attempts in range(1, _BRIEF_ATTEMPTS + 1):
        began = time.monotonic()
        measurement = dispatch.execute(job, guest, tell, interruption)
        scale = _next_scale(measurement, attempts, time.monotonic() - began)
        if not may_repeat or not scale or interruption.asked or measurement.leftovers:
            break
        interruption.stop_deferring()
        _log.info("%s: running again at time_scale %d", measurement.doubts[0], scale)
        folder.discard_run()
        job = replace(job, time_scale=scale)
    interruption.defer()
    _point_to_saved_output(measurement, folder)
    return measurement


def _next_scale(last: Measurement, attempts: int, took_s: float) -> int | None:
    scale = last.suggested_time_scale
    if not scale or attempts < _ATTEMPTS:
        return scale
    growth = scale / (last.time_scale or 1)
    is_worth_it = attempts < _BRIEF_ATTEMPTS and growth > 1 and took_s * growth <= _BRIEF_S
    return scale if is_worth_it else None


def _point_to_saved_output(measurement: Measurement, folder: OutputFolder) -> None:
    for outcome in measurement.flows.values():
        for program in (outcome.client, outcome.server):
            if program:
                program.stdout = program.stdout.replace(str(folder.draft), str(folder.path), 1)
                program.stderr = program.stderr.replace(str(folder.draft), str(folder.path), 1)

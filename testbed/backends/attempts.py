"""Runs a job on its backend, and again if the time scale proves too small."""

import logging
from collections.abc import Callable
from dataclasses import replace

from testbed.backends.job import Job, Progress
from testbed.model.interruption import Interruption
from testbed.model.measurement import Measurement
from testbed.results.folder import OutputFolder
from testbed.vm.guest import Guest

_log = logging.getLogger(__name__)

_ATTEMPTS = 3


def measure(
    job: Job,
    guest: Guest | None,
    folder: OutputFolder,
    tell: Callable[[Progress], None],
    interruption: Interruption,
) -> Measurement:
    """Raises an automatic scale that proves too small, unless that reruns a user's command."""
    if job.backend == "sim":
        from testbed.backends import sim  # once the compiled engine is known to be current

        def tell_and_defer(progress: Progress) -> None:
            interruption.defer()
            tell(progress)

        return sim.run(job, tell_and_defer, lambda: interruption.asked)
    from testbed.backends import dispatch
    from testbed.backends.forecast import warn_if_long

    warn_if_long(job)
    may_repeat = job.time_scale is None and not any(flow.program for flow in job.flows)
    measurement = dispatch.execute(job, guest, tell, interruption)
    for _ in range(_ATTEMPTS - 1):
        must_stop = interruption.asked or measurement.leftovers
        if may_repeat and not must_stop and (scale := measurement.suggested_time_scale):
            interruption.stop_deferring()
            _log.info("%s: running again at time_scale %d", measurement.doubts[0], scale)
            folder.discard_run()
            measurement = dispatch.execute(
                replace(job, time_scale=scale), guest, tell, interruption
            )
    interruption.defer()
    _point_to_saved_output(measurement, folder)
    return measurement


def _point_to_saved_output(measurement: Measurement, folder: OutputFolder) -> None:
    for outcome in measurement.flows.values():
        for program in (outcome.client, outcome.server):
            if program:
                program.stdout = program.stdout.replace(str(folder.draft), str(folder.path), 1)
                program.stderr = program.stderr.replace(str(folder.draft), str(folder.path), 1)

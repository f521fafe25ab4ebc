"""Builds a lab and keeps it, until its input ends or the lab breaks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NoReturn

from testbed.backends import worker
from testbed.backends.job import Job, Progress
from testbed.backends.lifetime import lab_for
from testbed.labs.inside.desk import Desk
from testbed.labs.inside.readings import KeptFabric
from testbed.labs.job import LabJob
from testbed.linux.loop import Loop
from testbed.model.units import SECOND

_LONGEST_ON_THE_WALL_PS = 90 * 86400 * SECOND  # 64 bits hold 106 days.


def main() -> None:
    worker.main(_keeping)


def _keeping(job: Job) -> worker.Run:
    if job.backend == "hybrid":
        from testbed.labs.inside.hybrid import KeptHybrid

        return partial(_keep, KeptHybrid)
    from testbed.labs.inside.kernel import KeptKernel

    return partial(_keep, KeptKernel)


def _keep(
    kind: type[KeptFabric],
    job: Job,
    loop: Loop,
    tell: Callable[[Progress], None],
    guard: Callable[[], None],
) -> NoReturn:
    assert isinstance(job, LabJob)
    time_scale = kind.time_scale_for(job)
    job = replace(job, duration_ps=min(job.duration_ps, _LONGEST_ON_THE_WALL_PS // time_scale))
    modelled = frozenset(job.fabric.switches if job.backend == "hybrid" else ())
    with lab_for(job, time_scale, guard, modelled) as lab:
        tell(Progress("building the lab"))
        Desk(job, lab, kind(job, lab, loop), loop).serve(lambda: tell(Progress("starting traffic")))

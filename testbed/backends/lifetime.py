"""A job's lab, from its journal to its teardown."""

import contextlib
from collections.abc import Callable, Iterator

from testbed.backends.job import Job
from testbed.linux.blocks import slots_to_avoid
from testbed.linux.journal import Journal
from testbed.linux.lab import Lab
from testbed.linux.teardown import tear_down
from testbed.model.errors import LabFailure


@contextlib.contextmanager
def lab_for(
    job: Job,
    time_scale: int,
    guard: Callable[[], None],
    modelled: frozenset[str] = frozenset(),
    leftovers: list[str] | None = None,
) -> Iterator[Lab]:
    """Yet to be built. `guard` is called before the teardown, which must not be interrupted.

    If that fails after a run that did not, it says why in `leftovers`, so the figures are kept.
    """
    rdma_hosts = frozenset(host for flow in job.flows if flow.uses_rxe for host in flow.hosts)
    journal = Journal.begin(job.owner, slots_to_avoid(bool(rdma_hosts)))
    try:
        yield Lab(job.fabric, journal, time_scale, rdma_hosts, modelled)
    except BaseException:
        leftovers = None
        raise
    finally:
        guard()
        try:
            tear_down(journal)
        except LabFailure as error:
            if leftovers is None:
                raise
            leftovers.append(str(error))

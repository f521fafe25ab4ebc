"""A job's lab, from its journal to its teardown."""

import contextlib
from collections.abc import Callable, Iterator

from testbed.backends.job import Job
from testbed.linux.blocks import slots_to_avoid
from testbed.linux.journal import Journal
from testbed.linux.lab import Lab
from testbed.linux.teardown import tear_down


@contextlib.contextmanager
def lab_for(
    job: Job, time_scale: int, guard: Callable[[], None], modelled: frozenset[str] = frozenset()
) -> Iterator[Lab]:
    """Yet to be built. `guard` is called before the teardown, which must not be interrupted."""
    rdma_hosts = frozenset(host for flow in job.flows if flow.uses_rxe for host in flow.hosts)
    journal = Journal.begin(job.owner, slots_to_avoid(bool(rdma_hosts)))
    try:
        yield Lab(job.fabric, journal, time_scale, rdma_hosts, modelled)
    finally:
        guard()
        tear_down(journal)

"""The sim backend: the engine in virtual time. sim_programs.py runs it under real programs."""

import contextlib
from collections.abc import Callable, Iterator
from ipaddress import IPv4Address

from testbed.backends.job import Job, Progress
from testbed.backends.modelled import Modelled, open_captures
from testbed.backends.users_class import flushing_users_files
from testbed.core.errors import BEYOND_64_BITS, BadInput, LabFailure
from testbed.core.measurement import Measurement
from testbed.system.garbage_collector import collecting_afterwards

_FIRST_ADDRESS = int(IPv4Address("198.18.0.1"))
_EVENTS_A_STEP = 200_000  # Compiled code hears Ctrl-C only between steps.


@collecting_afterwards()  # The engine is full of cycles, and the results can reuse its memory.
def run(job: Job, tell: Callable[[Progress], None], interrupted: Callable[[], bool]) -> Measurement:
    measurement = Measurement(backend="sim", time_scale=None)
    with flushing_users_files(job.fabric):
        with errors_named(job), contextlib.ExitStack() as files:
            modelled = Modelled(job, addresses_of(job), open_captures(job, files))
            measurement.partial = not _simulate(job, modelled, tell, interrupted)
        modelled.read(measurement)
    return checked(measurement)


def addresses_of(job: Job) -> dict[str, int]:
    nics = job.fabric.nics
    return {name: _FIRST_ADDRESS + nics[nic.device].index for name, nic in nics.items()}


@contextlib.contextmanager
def errors_named(job: Job) -> Iterator[None]:
    """Turns what a run can raise into the errors that users see."""
    try:
        yield
    except OSError as error:
        if not job.captures:
            raise
        raise LabFailure(f"a capture could not be written in {job.out}: {error}") from None
    except OverflowError:
        raise BadInput(BEYOND_64_BITS) from None


def checked(measurement: Measurement) -> Measurement:
    if discrepancy := measurement.unaccounted():
        raise LabFailure(f"{discrepancy}: this is a fault in rdma-testbed, so please report it")
    return measurement


def _simulate(
    job: Job, modelled: Modelled, tell: Callable[[Progress], None], interrupted: Callable[[], bool]
) -> bool:
    """Whether it got to the end."""
    clock, workload = modelled.network.clock, modelled.workload
    workload.on_finished = clock.halt
    while clock.now < job.duration_ps and not workload.finished():
        if interrupted():
            return False
        tell(Progress("simulating", job.share_done(clock.now, workload.bytes_delivered())))
        clock.run_until(job.duration_ps, _EVENTS_A_STEP)
    return True

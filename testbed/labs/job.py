"""What a lab's worker is asked to keep."""

from dataclasses import dataclass

from testbed.backends.job import Job
from testbed.model.flows import Flow


@dataclass(frozen=True, kw_only=True)
class LabJob(Job):
    """Its `flows` are the `traffic`, and a stand-in on each host for whatever will be run there."""

    traffic: list[Flow]  # what is started
    load: list[Flow]  # what the time scale and the timeouts allow for, though it is never sent
    roce_dscp: int

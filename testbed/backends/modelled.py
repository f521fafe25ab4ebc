"""A job's fabric and synthetic traffic in the engine, with what is sampled and captured."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import BinaryIO

from testbed.backends.job import Job
from testbed.core.measurement import Measurement
from testbed.core.pcap import PcapWriter
from testbed.core.series import PortRecorder, Series
from testbed.engine.bonds import Failover
from testbed.engine.capture import tap_port
from testbed.engine.faults import schedule_faults
from testbed.engine.flow_readout import read_flow_keys
from testbed.engine.jobs.job import start_jobs
from testbed.engine.network import Network
from testbed.engine.packet import FlowKey
from testbed.engine.parts import extension_parts
from testbed.engine.progress import ProgressRecorder
from testbed.engine.readout import read_network
from testbed.engine.sampler import PortSampler, larger
from testbed.engine.workload import Workload
from testbed.system.files import create_file


def open_captures(job: Job, files: contextlib.ExitStack) -> dict[str, BinaryIO]:
    paths = job.captures.items()
    return {name: files.enter_context(create_file(path, job.caller)) for name, path in paths}


def import_ahead(job: Job) -> None:
    """Imports what is otherwise imported on demand. Only root may be able to read the package."""
    for preload in extension_parts().preloads:
        preload(job.fabric)


class Modelled:
    """Sets a job up in the engine. The caller runs `network.clock`, and then calls `read`."""

    def __init__(
        self, job: Job, addresses: Mapping[str, int], captures: Mapping[str, BinaryIO]
    ) -> None:
        synthetic = [flow for flow in job.flows if flow.synthetic]
        self.workload = Workload(job.fabric, synthetic, addresses, job.seed)
        self.network = network = Network(job.fabric, self.workload.nics, job.seed)
        failover = Failover(network, self.workload)
        network.on_reroute, self.workload.on_opened = failover.update, failover.place
        parts = extension_parts()
        self.switch_programs = [
            program
            for load in parts.switch_programs
            for program in load(network, job.flows, self.workload)
        ]
        for name, file in captures.items():
            if tap := parts.taps.get(job.fabric.ports[name].qos.flow_control):
                tap(network, name, file)
            else:
                tap_port(network.ports[name], PcapWriter(file))
        schedule_faults(network, job.flows)
        read = PortSampler([*network.ports.values()]).read
        self._recorder = PortRecorder(job.sampling, [*network.ports], read, larger)
        network.clock.call_at(self._recorder.next_at, self._sample)
        self._jobs = start_jobs(job.training, synthetic, self.workload, network)
        timed = [flow for flow in synthetic if not flow.in_job]
        self._progress = ProgressRecorder(timed, self.workload.connections, network.clock)
        self.on_sample: Callable[[int], None] = lambda _: None  # for curves of real programs
        self._sent_by: dict[int, dict[str, int]] = {}
        self._edges_ps = frozenset(job.sampling.edges_ps)
        for edge in job.sampling.edges_ps:
            network.clock.call_at(edge, partial(self._sample_edge, edge))

    def read(self, measurement: Measurement, others: Iterable[FlowKey] = ()) -> None:
        """Fills the measurement in, and ends the flows. `others` are the flows of real programs."""
        workload, now = self.workload, self.network.clock.now
        workload.packets.clear()
        measurement.series = self._series(now)  # early, since that frees most of the readings
        read_network(self.network, measurement)
        for program in self.switch_programs:
            program.read(measurement)
        measurement.hosts = workload.counters()
        measurement.jobs = {name: job.outcome() for name, job in self._jobs.items()}
        results = (key for program in self.switch_programs for key in program.results.values())
        more = [*results, *others]
        sprayed = sum(map(attrgetter("sprayed"), chain(workload.flow_keys, more)))
        flow_keys = chain(workload.take_apart(measurement.flows), more)
        read_flow_keys(self.network, flow_keys, sprayed, measurement)
        measurement.progress = self._progress.readings
        measurement.retransmitted_packets = sum(
            outcome.retransmitted_packets or 0 for outcome in measurement.flows.values()
        )

    def _series(self, now: int) -> Series:
        self._sample_flows(now, is_last=True)
        ports = self.network.ports.items()
        overflowed = {name for name, port in ports for lane in port.lanes if "buffer" in lane.drops}
        series = self._recorder.finish(now, overflowed)
        series.groups, series.flows = self.workload.group_curves, self.workload.flow_curves
        series.sent_by = self._sent_by
        return series

    def _sample_flows(self, now: int, is_last: bool = False) -> None:
        self.workload.sample(now, all_groups=is_last or now in self._edges_ps)
        self.on_sample(now)

    def _sample_edge(self, now: int) -> None:
        self._sample_flows(now)
        self._sent_by[now] = {name: port.tx_bytes for name, port in self.network.ports.items()}

    def _sample(self) -> None:
        self._sample_flows(self._recorder.next_at)
        self._recorder.record()
        self.network.clock.call_at(self._recorder.next_at, self._sample)

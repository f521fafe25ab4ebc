"""The process that runs a hybrid lab's modelled NICs and fabric."""

import contextlib
from dataclasses import dataclass

from testbed.backends.job import Job
from testbed.backends.modelled import Modelled
from testbed.linux import host_gate
from testbed.linux.agent.conversations import Conversations
from testbed.linux.lab import Lab
from testbed.linux.loop import Clock, Loop
from testbed.live.hybrid.edge import Edge
from testbed.live.hybrid.leeway import leeway_ps
from testbed.live.hybrid.pacer import Pacer
from testbed.live.lateness import Lateness
from testbed.model.measurement import Measurement


@dataclass
class Standing:
    now_ps: int
    ended: bool
    bytes_delivered: int
    lateness: Lateness
    lost_frames: int
    dry_ps: int


def leeway_of(job: Job) -> int:
    return leeway_ps(job.fabric, job.flows, job.duration_ps, job.sampling.edges_ps)


class HybridModel:
    def __init__(self, job: Job, lab: Lab, loop: Loop) -> None:
        addresses = {host: int(address) for host, address in lab.addresses.items()}
        self._journal, self._has_programs = lab.journal, bool(lab.ports_by_namespace)
        self._files = contextlib.ExitStack()
        self._modelled = modelled = Modelled(job, addresses, self._files)
        self._workload, self._virtual = modelled.workload, modelled.network.clock
        self._edge = Edge(lab, job.flows, modelled.network, modelled.workload, loop, leeway_of(job))
        for chip in modelled.chips:
            self._edge.switchboard.hand_over(chip.results_for_programs())
        self._pacer: Pacer

    def start(self, clock: Clock) -> None:
        self._pacer = self._edge.start(clock)
        if not self._has_programs:
            self.end_with_synthetic_flows(0)

    def end_with_synthetic_flows(self, earliest_ps: int) -> None:
        """The programs have finished, at `earliest_ps`."""
        self._workload.on_finished = lambda: self._pacer.end_at(earliest_ps)
        if self._workload.finished():
            self._pacer.end_at(earliest_ps)

    def standing(self) -> Standing:
        edge = self._edge
        edge.unstick()
        real = sum(conversation.bytes for conversation in edge.switchboard.watched.values())
        delivered = real + self._workload.bytes_delivered()
        ended = self._pacer.has_ended()
        return Standing(
            self._virtual.now,
            ended,
            delivered,
            edge.lateness,
            edge.lost_frames(),
            edge.longest_dry_ps(),
        )

    def read(self, measurement: Measurement) -> tuple[Measurement, Conversations]:
        self._pacer.stop()
        self._files.close()
        self._modelled.read(measurement, self._edge.switchboard.conversations)
        measurement.packets_in_flight -= self._edge.frames_yet_to_enter()
        return measurement, self._edge.switchboard.watched

    def abandon(self) -> None:
        """The worker has died. Leave no rxe packet held, in case its sender is killed next."""
        host_gate.remove_all(self._journal)

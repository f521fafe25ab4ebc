"""The `hybrid` backend's lab: real programs in namespaces, behind modelled NICs and switches."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from testbed.backends import hybrid_time_scale
from testbed.backends.job import Job, Progress
from testbed.backends.time_scale import MOST_LATE_SHARE, shortest_fct_ps
from testbed.backends.users_class import user_to_become
from testbed.core.crossings import CrossingTable
from testbed.core.faults import Fault
from testbed.core.measurement import Measurement
from testbed.lab.base import PROGRESS_NS, Counters, Lab, Tell
from testbed.lab.health import Health, Lag, in_us
from testbed.lab.hybrid import lag_budget
from testbed.lab.hybrid.model import RT_PRIORITY, HybridModel
from testbed.lab.programs import attribute
from testbed.linux import host_gate, namespaces, routing, rxe, wiring
from testbed.linux.helper import Helper
from testbed.linux.layout import Layout
from testbed.linux.loop import Loop, now_ns
from testbed.system.files import TC_FILE, create_file

_SEEN_BY_THE_NIC = ("np_", "rp_")  # The other counters are of what rxe does for itself.


class HybridLab(Lab):
    def __init__(self, job: Job, layout: Layout, loop: Loop) -> None:
        super().__init__(job, layout, loop)
        self.tolerable_lag_ps = hybrid_time_scale.tolerance_ps(job.fabric, job.flows)
        self._model: Helper[Any]  # of a HybridModel
        self._lag = Lag(0)  # of the model, in the time that `health` last judged

    def build(self) -> None:
        job, layout = self.job, self.layout
        expected = [flow for load in job.loads for flow in load]
        budget_ps = lag_budget.of_job(job)
        timing = hybrid_time_scale.timing(job.fabric, expected, layout.time_scale, budget_ps)
        wiring.make_namespaces(layout)
        wiring.make_edge(layout, timing.gso_segments)
        routing.route(layout, job.flows, job.seed)
        with create_file(job.out / TC_FILE, job.caller) as file:
            for namespace, ports in layout.ports_by_namespace.items():
                with namespaces.inside(namespace):
                    for port in ports:
                        stamps = layout.stamps(job.fabric.nic_at(port), job.flows)
                        script = host_gate.install(layout, port, stamps)
                        file.write(f"# {port.name} is {layout.veth(port)}\n{script}\n".encode())
        rxe.add_devices(layout)
        user = user_to_become(job.fabric, job.caller)
        self._model = Helper(
            "the modelled fabric",
            layout.journal,
            partial(HybridModel, job, layout, timing, user),
            RT_PRIORITY if layout.ports_by_namespace else 0,
            gives_up_root=bool(user),
            long_lived=job.stays_up,
        )

    def fault(self, fault: Fault) -> None:
        self._model.call(HybridModel.schedule_fault, fault)

    def counters(self) -> Counters:
        names = self.layout.fabric.ports
        states = {name: self._model.call(HybridModel.read_port, name) for name in names}
        ports = {name: state.counts for name, state in states.items()}
        return Counters(Measurement("hybrid", ports=ports), states)

    def forget_history(self) -> None:
        self._model.call(HybridModel.forget_history)

    def activity(self) -> int:
        return self._model.call(HybridModel.packets_sent)

    def traffic_finished(self) -> bool:
        return self._programs.finished() and self._model.call(HybridModel.flows_finished)

    def measure(self, tell: Tell) -> Measurement:
        whole = True
        if self.layout.ports_by_namespace:
            whole = self._wait_for(self._programs.finished, self._share_done, tell)
            self._model.call(HybridModel.end_with_flows, max(self.clock.scenario_ps(now_ns()), 0))
            self._programs.end()
        self.load.pause()
        self._wait_for_model(tell)
        has_ended, health = self._model_has_ended(), self.health()

        tell(Progress("reading counters"))
        measurement, trackers = self._model.call(HybridModel.read, self._blank_measurement())
        measurement.partial = not whole or (self.loop.interrupted and not has_ended)
        self._keep_what_the_nics_saw(measurement)
        self._programs.collect(self.clock, trackers, measurement)
        crossings = list(measurement.crossings)
        attribute((c for c in crossings if c.flow is None), self._programs.claims())
        measurement.crossings = CrossingTable.of(crossings)
        health.lost_frames += self._dropped_by_gates()
        measurement.worst_lag_ps = health.worst_lag_ps
        measurement.doubts = self._within_lag_budget(health, measurement).doubts()
        return measurement

    def _prepare_for(self, faults: Sequence[Fault]) -> None:
        """The model is ready for any fault."""

    def _add_faults(self, faults: Sequence[Fault]) -> None:
        self._model.call(HybridModel.add_faults, faults)

    def _end_faults(self, faults: Sequence[Fault]) -> None:
        self._model.call(HybridModel.end_faults, faults)

    def _start_clock(self) -> None:
        self._model.call(HybridModel.start, self.clock)

    def _take_packet_health(self) -> Health:
        lag, lost_frames, doubts = self._model.call(HybridModel.take_lag)
        self._lag, time_scale = lag, self.layout.time_scale
        lag_ps = lag.worst_ns * 1000 // time_scale
        health = Health(lag_ps, self.tolerable_lag_ps, lost_frames, doubts)
        usual_ps = lag.total_ns / max(lag.count, 1) * 1000 / time_scale
        fct_ps = shortest_fct_ps(self.job.fabric, [f for f in self.job.timed if not f.synthetic])
        if usual_ps > fct_ps * MOST_LATE_SHARE:
            health.others.append(
                f"frames reached the programs {in_us(usual_ps)} late on average, "
                f"where the shortest flow or round trip is {in_us(fct_ps)}"
            )
        return health

    def _within_lag_budget(self, health: Health, measurement: Measurement) -> Health:
        """Forgives lag and starvation that cannot have mattered, and says what they cost.

        It also doubts a run in which nothing was late, if timers may have left a NIC idle too long.
        """
        job, layout, edges_ps = self.job, self.layout, self.job.sampling.edges_ps
        if not lag_budget.was_calm(measurement):
            return health
        budget_ps = lag_budget.of_job(replace(job, duration_ps=measurement.end_ps))
        idle_ps = self._model.call(HybridModel.longest_nic_idle_ps)
        timers_lag = hybrid_time_scale.outruns_timers(job.fabric, job.flows, layout.time_scale)
        forgiven = replace(health, worst_lag_ps=0, starved_ps=0)
        if forgiven.doubts() == health.doubts():
            if timers_lag and 0 < budget_ps < idle_ps:
                doubt = f"the machine's timers may have left a NIC idle for {in_us(idle_ps)}"
                return replace(health, others=[*health.others, doubt])
            return health
        idle_ns = layout.wall_ns(idle_ps)
        lost_ns = lag_budget.most_lost_ns(self._lag, self._waits, idle_ns, timers_lag)
        lost_ns += layout.wall_ns(lag_budget.late_start_ps(job.flows, measurement, edges_ps))
        if lost_ns > layout.wall_ns(budget_ps):
            return health
        measurement.approximations.append(
            "time_scale: the machine was late at times, which can have cost a flow up to "
            f"{lost_ns / 1000 / layout.time_scale:,.1f} us."
        )
        return forgiven

    def _share_done(self) -> float:
        status = self._model.call(HybridModel.status)  # Also shows at once if the model has died.
        return self.job.share_done(status.now_ps, status.bytes_delivered)

    def _model_has_ended(self) -> bool:
        return self._model.call(HybridModel.status).ended

    def _wait_for_model(self, tell: Tell) -> None:
        """Waits for the model, which may have flows to finish and may be behind the clock."""
        self._wait_for(self._model_has_ended, self._share_done, tell)
        tolerable_ns = self.layout.wall_ns(max(self.tolerable_lag_ps, lag_budget.of_job(self.job)))
        while not (status := self._model.call(HybridModel.status)).ended:
            if self.loop.interrupted or status.worst_lag_ns > tolerable_ns:
                break  # The rest is not wanted, or could not be trusted either.
            tell(Progress("simulating", self._share_done()))
            self.loop.run_until(self._model_has_ended, now_ns() + PROGRESS_NS)

    def _keep_what_the_nics_saw(self, measurement: Measurement) -> None:
        synthetic = {host for flow in self.job.flows if flow.synthetic for host in flow.hosts}
        for host in measurement.hosts.keys() - synthetic:
            counters = measurement.hosts[host].items()
            measurement.hosts[host] = {n: v for n, v in counters if n.startswith(_SEEN_BY_THE_NIC)}

    def _dropped_by_gates(self) -> int:
        dropped = 0
        for namespace, ports in self.layout.ports_by_namespace.items():
            with namespaces.inside(namespace):
                dropped += host_gate.drops([self.layout.veth(port) for port in ports])
        return dropped

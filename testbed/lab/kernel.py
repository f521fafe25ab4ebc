"""The `kernel` backend's lab: Linux forwards and queues, and the pause agent supplies PFC."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

from testbed.backends.job import Job, Progress
from testbed.backends.time_scale import frame_ps
from testbed.backends.users_class import user_to_become
from testbed.core.crossings import CrossingTable
from testbed.core.faults import Fault, LinkDown, SlowReceiver
from testbed.core.measurement import Measurement
from testbed.lab.base import Counters, Lab, PortState, Tell
from testbed.lab.health import Health, in_us
from testbed.lab.programs import attribute
from testbed.linux import bonds, probes, rerouting, routing, rxe, wiring
from testbed.linux.agent.service import Agent, AgentReport
from testbed.linux.agent.trace import Playback
from testbed.linux.capture import Captures
from testbed.linux.counters import read_counters, wires_are_empty
from testbed.linux.helper import Helper
from testbed.linux.late_faults import LateFaults
from testbed.linux.layout import Layout
from testbed.linux.loop import Loop, now_ns
from testbed.linux.tc import install, limits, losses, rx_buffer
from testbed.system.files import TC_FILE, create_file

if TYPE_CHECKING:
    from testbed.lab.synthetic_nics import SyntheticNics

_AGENT_RT_PRIORITY, _NIC_RT_PRIORITY = 50, 40
_SETTLE_NS = 60 * 10**9
_MOST_BATCHES = 1000
_MOST_IDLE_SHARE, _MOST_FORWARDING_SHARE = 0.02, 0.1
_NO_PEEKING = (
    "switch.ecn: this kernel loses a packet when a qdisc peeks through RED, so a queue does not "
    "mark while it is paused. Linux 6.1.195 and 6.12.122 have the fix."
)


class KernelLab(Lab):
    def __init__(self, job: Job, layout: Layout, loop: Loop) -> None:
        super().__init__(job, layout, loop)
        self._synthetic = [flow for flow in job.started if flow.synthetic]
        self._tc: install.TcPlan
        self._late: LateFaults
        self._agent: Helper[Agent]
        self._nics: Helper[SyntheticNics] | None = None
        self._nic_class: type[SyntheticNics]
        self._captures: Helper[Captures] | None = None
        self._worst_lag_ps = 0  # since the start, as the counters are

    def build(self) -> None:
        job, layout, journal = self.job, self.layout, self.layout.journal
        reroutes = rerouting.plan(job.fabric, job.duration_ps)
        self._build_fabric(reroutes)
        self._late = LateFaults(layout, self._tc, job.seed)
        rerouted = rerouting.install(layout, reroutes)
        lag_ns = layout.wall_ns(self.tolerable_lag_ps)
        make_agent = partial(Agent, layout, self._tc, reroutes, rerouted, job.stays_up, lag_ns)
        self._agent = Helper(
            "the pause agent", journal, make_agent, _AGENT_RT_PRIORITY, long_lived=job.stays_up
        )
        if self._synthetic:
            from testbed.lab.synthetic_nics import SyntheticNics  # and with it the engine

            self._nic_class = SyntheticNics
            user = user_to_become(job.fabric, job.caller)
            make = partial(SyntheticNics, job, layout, reroutes, user)
            self._nics = Helper(
                "the synthetic NIC", journal, make, _NIC_RT_PRIORITY, gives_up_root=bool(user)
            )
        if job.captures:
            make_captures = partial(Captures, layout, job.captures, job.caller)
            self._captures = Helper("the capture", journal, make_captures)

    def fault(self, fault: Fault) -> None:
        self._agent.call(Agent.schedule_fault, fault)

    def restore_routes(self, node: str) -> None:
        super().restore_routes(node)
        if node in self.layout.fabric.switches:
            self._late.restore_tables(node)

    def counters(self) -> Counters:
        names = self.layout.fabric.ports
        states = {name: PortState(*self._agent.call(Agent.read_port, name)) for name in names}
        ports = {name: state.counts for name, state in states.items()}
        measurement = Measurement(ports=ports, worst_lag_ps=self._worst_lag_ps)
        measurement.peak_buffer_bytes = self._agent.call(Agent.peak_buffer_bytes)
        read_counters(self.layout, measurement, dict.fromkeys(ports, 0))
        return Counters(measurement, states)

    def forget_history(self) -> None:
        self._agent.call(Agent.forget_history)

    def activity(self) -> int:
        return self._agent.call(Agent.bytes_received)

    def traffic_finished(self) -> bool:
        if not self._programs.finished():
            return False
        return self._nics is None or self._nics.call(self._nic_class.finished)

    def measure(self, tell: Tell) -> Measurement:
        job, clock, measurement = self.job, self.clock, self._blank_measurement()
        playback = Playback(job.fabric, job.sampling, clock)
        share_done = partial(self._share_done, playback)
        measurement.partial = not self._wait_for(self.traffic_finished, share_done, tell)
        measurement.end_ps = min(max(clock.scenario_ps(now_ns()), 0), job.duration_ps)

        tell(Progress("reading counters"))
        self._programs.end()
        if self._nics:
            self._nics.call(self._nic_class.halt)
        self._agent.call(Agent.freeze)
        self.load.pause()
        self.loop.run_until(lambda: wires_are_empty(self.layout, self._tc), now_ns() + _SETTLE_NS)
        report = self._agent.call(Agent.report)
        measurement.ports = report.ports
        measurement.peak_buffer_bytes = self._agent.call(Agent.peak_buffer_bytes)
        self._fetch_notes(playback)
        measurement.series = playback.finish(measurement.end_ps)
        read_counters(self.layout, measurement, report.control_frames)
        self._collect_flows(report, measurement)
        if self._captures:
            measurement.capture_gaps = self._captures.call(Captures.finish)
        health = self.health()
        measurement.worst_lag_ps, measurement.doubts = health.worst_lag_ps, health.doubts()
        return measurement

    def _build_fabric(self, reroutes: list[rerouting.Reroute]) -> None:
        job, layout, fabric = self.job, self.layout, self.layout.fabric
        rx_buffer.check_rates(fabric, fabric.faults, layout.time_scale)
        limits.check_delays(fabric, layout.time_scale)
        marks_while_paused = any(p.qos.marking and p.qos.pfc_tx for p in fabric.ports.values())
        peek = marks_while_paused and probes.red_survives_peeking()
        if marks_while_paused and not peek:
            self.approximations.insert(0, _NO_PEEKING)
        self.approximations += [*losses.approximations(fabric), *limits.approximations(fabric)]
        wiring.make_namespaces(layout)
        wiring.make_links(layout)
        wiring.keep_frames_in_order(layout)
        bonding = bonds.make(layout, reroutes, job.seed)
        routing.route(layout, job.flows, job.seed)
        self._tc = install.plan(layout, job.flows, peek)
        with create_file(job.out / TC_FILE, job.caller) as file:
            for namespace, ports in layout.ports_by_namespace.items():
                legend = "".join(f"# {port.name} is {layout.veth(port)}\n" for port in ports)
                file.write(f"{legend}{self._tc.script(namespace)}\n".encode())
            file.write(bonding.encode())
        install.install(self._tc)
        rxe.add_devices(layout)

    def _prepare_for(self, faults: Sequence[Fault]) -> None:
        for fault in faults:
            self._late.drop_filters(fault)
            if isinstance(fault, SlowReceiver):
                self._late.add_rx_buffer(fault)
        if any(isinstance(fault, LinkDown) for fault in faults):
            self._late.reroutes([*self.faults, *faults])

    def _add_faults(self, faults: Sequence[Fault]) -> None:
        for fault in faults:
            self._agent.call(Agent.equip, fault, self._late.drop_filters(fault))
            self.fault(fault)
        self._replan_routes(faults)

    def _end_faults(self, faults: Sequence[Fault]) -> None:
        for fault in faults:
            self._agent.call(Agent.end_fault, fault)
        self._replan_routes(faults)

    def _replan_routes(self, changed: Sequence[Fault]) -> None:
        if any(isinstance(fault, LinkDown) for fault in changed):
            reroutes = self._late.reroutes(self.faults)
            self._agent.call(Agent.replace_reroutes, reroutes)
            if self._nics:
                detours = [
                    (r.time_ps, bonds.members_to_avoid(self.layout, r.down)) for r in reroutes
                ]
                self._nics.call(self._nic_class.follow, detours)

    def _start_clock(self) -> None:
        self._agent.call(Agent.start, self.clock)
        if self._captures:
            self._captures.call(Captures.start, self.clock)
        if self._nics:
            self._nics.call(self._nic_class.start, self.clock)

    def _take_packet_health(self) -> Health:
        lag, time_scale = self._agent.call(Agent.take_lag), self.layout.time_scale
        nic_ns, nic_lost = self._nics.call(self._nic_class.take_lag) if self._nics else (0, 0)
        lag_ps = max(lag.worst_lag_ns, nic_ns) * 1000 // time_scale
        self._worst_lag_ps = max(self._worst_lag_ps, lag_ps)
        health = Health(lag_ps, self.tolerable_lag_ps, lag.lost_frames + nic_lost)
        if (idle := lag.worst_idle_share) > _MOST_IDLE_SHARE:
            health.others.append(f"a link with packets waiting lost {idle:.0%} of its time")
        added_ps = lag.forwarding_ns / max(lag.forwarded, 1) * 1000 / time_scale
        hop_ps = min(port.delay_ps + frame_ps(port) for port in self.layout.fabric.ports.values())
        if added_ps > hop_ps * _MOST_FORWARDING_SHARE:
            health.others.append(f"Linux added {in_us(added_ps)} to each hop of {in_us(hop_ps)}")
        return health

    def _collect_flows(self, agent: AgentReport, measurement: Measurement) -> None:
        """Adds the flows to a measurement that has its end, and the times of its series."""
        if self._nics:
            report = self._nics.call(self._nic_class.report, measurement.end_ps)
            measurement.series.groups |= report.group_curves
            measurement.series.flows |= report.flow_curves
            measurement.flows, measurement.hosts = report.flows, report.counters
        measurement.retransmitted_packets = sum(
            outcome.retransmitted_packets or 0 for outcome in measurement.flows.values()
        )
        self._programs.collect(self.clock, agent.trackers, measurement)
        claims, fabric = self._programs.claims(), self.job.fabric
        if self._synthetic:
            from testbed.engine.workload import first_queue_pairs

            firsts = first_queue_pairs(self._synthetic)
            for flow in self._synthetic:
                nics = (nic.name for host in flow.hosts for nic in fabric.hosts[host].nics)
                numbers = range(firsts[flow.index], firsts[flow.index] + 2 * flow.qps)
                claims.append((flow, list(product(nics, numbers))))
        bonds.name_members(fabric, agent.crossings)
        attribute(agent.crossings, claims)
        measurement.crossings = CrossingTable.of(agent.crossings)

    def _share_done(self, playback: Playback) -> float:
        """Also fetches the notes for the series, and so shows at once if the agent has died."""
        self._fetch_notes(playback)
        delivered = self._agent.call(Agent.bytes_received, by_hosts=True)
        return self.job.share_done(self.clock.scenario_ps(now_ns()), delivered)

    def _fetch_notes(self, playback: Playback) -> None:
        for _ in range(_MOST_BATCHES):
            if not playback.add(self._agent.call(Agent.take_notes)):
                return

"""Names the rank or the link that held a job up, from the chain of tasks that set its time."""

import statistics
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from testbed.core.faults import LinkDown
from testbed.core.finding import Finding, explain
from testbed.core.flows import Flow
from testbed.core.job_outcome import JobOutcome
from testbed.core.units import about_size, format_rate
from testbed.fabric.graph import Port
from testbed.fabric.nic_choice import planes_of, usual_rate_bps
from testbed.results.findings import waits
from testbed.results.findings.evidence import Evidence
from testbed.results.findings.pause_trees import Trees
from testbed.results.findings.phrases import about_time, counted, link_ends, listed
from testbed.training.plan import JobPlan

_LEAST_STRETCH, _LEAST_HARM = 0.01, 0.05  # of the job's time
_FOREIGN = 0.1  # of the bytes on a link, from which other traffic counts
_MOST_FLOWS = 32  # that are looked into


class _Cause(NamedTuple):
    kind: str
    where: tuple[str, ...]
    text: str
    remedy: str


def stragglers(evidence: Evidence) -> Iterator[Finding]:
    """Reports the ranks whose compute the rest of a job waited for."""
    for name, plan, outcome, time_ps in _jobs(evidence):
        totals = [rank.computing.total_ps for rank in outcome.ranks]
        usual_ps = statistics.median_low(totals)
        stretched, on_path = Counter[int](), Counter[int]()
        for step in outcome.critical_path:
            if step.transfer is None:
                stretched[step.rank] += step.stretch_ps
                on_path[step.rank] += step.end_ps - step.start_ps
        late = Counter[int]()
        for one in outcome.collectives:
            late[one.last_rank] += one.late_ps
        uneven = Counter({r: min(ps, late[r], totals[r] - usual_ps) for r, ps in on_path.items()})
        by_fault = stretched.total() > _LEAST_STRETCH * time_ps
        harm = +stretched if by_fault else +uneven
        if not by_fault and harm.total() < _LEAST_HARM * time_ps:
            continue
        ranks = [rank for rank, _ in harm.most_common()]
        # The path passes only one of several ranks that are as slow, and curing it gains nothing.
        as_slow_ps = max(totals[ranks[0]] - _LEAST_STRETCH * time_ps, usual_ps * (not by_fault))
        suspects = sorted(plan.slowdowns) if by_fault else range(len(totals))
        ranks += [rank for rank in suspects if rank not in harm and totals[rank] > as_slow_ps]
        places = [plan.rank_name(rank) for rank in ranks]
        who, them = (f"With {listed(places[1:])}, it", "them") if places[1:] else ("It", "it")
        why = ", under a slow_rank fault" if by_fault else ""
        remedy = f"Give {them} less work"
        if by_fault:
            remedy = f"Replace {them}, or leave {them} out of 'from'"
        message = explain(
            f"Rank {ranks[0]} of '{name}', at {places[0]}, computed for "
            f"{about_time(totals[ranks[0]])}{why}. The median rank took {about_time(usual_ps)}",
            f"{who} held the job up for about {about_time(harm.total())} of its "
            f"{about_time(time_ps)}",
            remedy,
        )
        yield Finding("straggler", "warning", places, message)


def job_bottlenecks(evidence: Evidence) -> Iterator[Finding]:
    """Reports the links on which the transfers that a job waited for lost their time."""
    for name, _, outcome, time_ps in _jobs(evidence):
        lost = Counter[int]()  # by flow
        for step in outcome.critical_path:
            if step.transfer and step.transfer.slowest_flow is not None:
                took_ps = step.end_ps - step.start_ps
                lost[step.transfer.slowest_flow] += min(step.transfer.lost_ps, took_ps)
        if lost.total() < _LEAST_HARM * time_ps:
            continue
        judge, harm = _Judge(evidence, name), Counter[_Cause]()
        for index, lost_ps in lost.most_common(_MOST_FLOWS):
            if cause := judge.cause(evidence.flows[index]):
                harm[cause] += lost_ps
        for kind in dict.fromkeys(cause.kind for cause, _ in harm.most_common()):
            alike = [cause for cause, _ in harm.most_common() if cause.kind == kind]
            if (lost_ps := sum(harm[cause] for cause in alike)) >= _LEAST_HARM * time_ps:
                others = [cause.where[0] for cause in alike[1:]]
                more = f" The same goes for {listed(others)}." if others else ""
                message = explain(
                    f"{alike[0].text}.{more}",
                    f"The transfers that '{name}' waited for lost about {about_time(lost_ps)} of "
                    f"its {about_time(time_ps)}",
                    alike[0].remedy,
                )
                yield Finding("job_bottleneck", "warning", [*alike[0].where, *others], message)


def _jobs(evidence: Evidence) -> Iterator[tuple[str, JobPlan, JobOutcome, int]]:
    for name, outcome in evidence.measurement.jobs.items():
        plan = evidence.jobs[name]
        if (time_ps := (outcome.finish_ps or evidence.measurement.end_ps) - plan.start_ps) > 0:
            yield name, plan, outcome, time_ps


class _Judge:
    """Finds why a flow of one job was slow. Sharing a NIC with the job's own flows is no fault."""

    def __init__(self, evidence: Evidence, job: str) -> None:
        self._evidence, self._job, self._trees = evidence, job, Trees(evidence)
        flows, fabric = evidence.groups[job], evidence.fabric
        own = {fabric.nics[name].port.name for f in flows for pair in f.nic_pairs for name in pair}
        start_ps = evidence.jobs[job].start_ps
        end_ps = evidence.measurement.jobs[job].finish_ps or evidence.measurement.end_ps
        self._start_ps, self._end_ps = start_ps, end_ps
        self._failed = {
            end
            for fault in fabric.faults
            if isinstance(fault, LinkDown)
            and fault.start_ps < end_ps
            and (fault.stop_ps or end_ps) > start_ps
            for end in (fault.port, fabric.ports[fault.port].peer_port)
        }
        self._failed_nics = own & self._failed
        self._rate_bps = usual_rate_bps(fabric, flows)

    def cause(self, flow: Flow) -> _Cause | None:
        evidence, ports = self._evidence, self._evidence.fabric.ports
        crossings = [c for c in evidence.onward(flow) if c.egress]
        senders = [nics[0].port for nics in evidence.nic_pairs(flow)]
        path = [*senders, *(ports[c.egress] for c in crossings if c.egress)]
        if failure := self._failure(path):
            return failure
        dropped = waits.lost_packets(evidence, flow)
        if dropped and evidence.outcome(flow).retransmitted_packets:
            count, port, why = dropped
            text = f"{port} dropped {counted(count, 'packet')} ({why}), which had to be sent again"
            return _Cause("drops", (port,), text, f"Cure those drops: see the finding at {port}")
        queued = Counter[str]()
        for c in crossings:
            queued[c.egress or ""] += c.waited_ps - c.held_ps
        for queue in waits.queues_of(evidence, flow):
            if queue in evidence.pauses and ports[queue[0]] in path:
                # A pause holds up all that the flow has, where a queue holds up each packet.
                held = sum(c.held_ps for c in crossings if c.egress == queue[0])
                held = held or evidence.pauses[queue].total_ps
                for root, share in self._trees.roots(queue).items():
                    queued[root] += round(share * held)
        suspects = [ports[name] for name, waited in queued.most_common(1) if waited]
        slow = [port for port in path if port.rate_bps < self._rate_bps]
        found = (self._at(port) for port in (*suspects, *senders, *slow, path[-1]))
        return next(filter(None, found), None)

    def _failure(self, path: list[Port]) -> _Cause | None:
        """A failed NIC also slows the flows of the NIC that takes its own over."""
        fabric = self._evidence.fabric
        switches = {port.peer for port in path} & fabric.switches.keys()
        near = {
            p.name for s in switches for p in fabric.switches[s].ports if p.peer not in fabric.hosts
        }
        failed = self._failed_nics or near & self._failed
        if not failed:
            return None
        names = [name for name in fabric.ports if name in failed]
        ends = [end for name in names for end in (name, fabric.ports[name].peer_port)]
        what = f"The link between {link_ends(fabric.ports[names[0]])} was down"
        if names[1:]:
            what = f"The links of {listed(names)} were down"
        if self._failed_nics and (plane := self._plane_of(names)):
            what = f"Plane {plane} was down, at {listed(names)}"
        text = f"{what}. The links that were left carried more, and what was lost was sent again"
        remedy = "Repair that. A shorter 'reroute' and nic.timeout limit the harm"
        return _Cause("failure", tuple(ends), text, remedy)

    def _plane_of(self, names: list[str]) -> int | None:
        """Numbers the plane, from 1, if several NICs failed and all are in one."""
        fabric = self._evidence.fabric
        nics = [fabric.nic_at(fabric.ports[name]) for name in names]
        planes = {planes_of(fabric, nic).index(nic) + 1 for nic in nics}
        is_one_of_several = len(planes) == 1 and planes_of(fabric, nics[0])[1:]
        return planes.pop() if is_one_of_several and len({n.port.peer for n in nics}) > 1 else None

    def _at(self, port: Port) -> _Cause | None:
        evidence, name = self._evidence, port.name
        if evidence.faces_host(name) and evidence.counts(name).paused_ps:
            paused = about_time(evidence.counts(name).paused_ps)
            text = f"{port.peer_port} took data in too slowly, and stopped {name} for {paused}"
            return _Cause("host", (name, port.peer_port), text, f"Repair {port.peer}")
        if port.rate_bps < self._rate_bps:
            rates = format_rate(port.rate_bps), format_rate(self._rate_bps)
            text = f"{name} runs at {rates[0]}, and the job's NICs at {rates[1]}"
            return _Cause("rate", (name, port.peer_port), text, "Repair it, or use a faster link")
        data, by_group = [], Counter[str]()
        table, rows = evidence.rows_sent_by(port)
        for c in map(table.crossing, rows):
            if c.flow is not None and evidence.is_data(c):
                first_ps, last_ps = evidence.life(flow := evidence.flows[c.flow])
                if first_ps < self._end_ps and last_ps > self._start_ps:
                    data.append(c)
                    by_group[flow.group] += c.bytes
        if by_group.total() - by_group[self._job] > _FOREIGN * by_group.total():
            others = (item for item in by_group.most_common() if item[0] != self._job)
            shares = listed(f"{about_size(size)} of '{group}'" for group, size in others)
            remedy = "Place them under different leaves or on different NICs, or add capacity there"
            return _Cause("shared", (name,), f"{name} also carried {shares}", remedy)
        if evidence.faces_host(name) or port.node in evidence.fabric.hosts:
            return None
        remedy = "Add uplinks, or keep the ranks that exchange most under one leaf"
        if not any(c.sprayed for c in data):
            remedy += (
                ". If ECMP left parallel links idle, raise 'qps', or set 'switch.load_balancing: "
                "spray'"
            )
        nics = counted(len({c.src_nic or c.src for c in data}), "NIC")
        text = f"Packets queued at {name}, which carried {about_size(by_group.total())} from {nics}"
        return _Cause("trunk", (name,), text, remedy)

"""From a scenario's traffic entries to flows."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from testbed import extensions
from testbed.core.cc_settings import HpccSettings
from testbed.core.errors import SettingError
from testbed.core.flows import Flow, UserProgram
from testbed.core.units import SECOND
from testbed.core.wire import (
    ETHERNET_HEADER,
    RETH,
    ROCE_HEADERS,
    ROCE_PAYLOADS,
    TELEMETRY,
    roce_payload,
)
from testbed.fabric.graph import Fabric
from testbed.scenario.schema import Scenario
from testbed.scenario.traffic import Entry, Exec, Iperf3, Mpi, Ping, Roce, Rxe
from testbed.traffic.collectives import slice_bytes
from testbed.traffic.counts import transfers_by_group
from testbed.traffic.jobs.plans import plan_jobs
from testbed.traffic.kinds import TrafficKind
from testbed.traffic.nics import FlowNics, check_roce, choose_nics, mpi_ranks
from testbed.traffic.patterns import Transfer
from testbed.training.plan import JobPlan

_TCP_HEADERS = 52
_ICMP_HEADERS = 28
_HPCC_HEADERS = ROCE_HEADERS - ETHERNET_HEADER + RETH + TELEMETRY
_LATENCY_EXCHANGES = 20
_LATENCY_MESSAGE = 64
_KINDS: dict[str, type[TrafficKind]] = dict(ChainMap(*extensions.hooks("traffic")))


def expand(
    scenario: Scenario, fabric: Fabric, folder: Path, jobs: Mapping[str, JobPlan] | None = None
) -> list[Flow]:
    """Files that the entries name are found from `folder`."""
    jobs = plan_jobs(scenario, fabric, folder) if jobs is None else jobs
    groups = transfers_by_group(scenario, fabric, folder, jobs)
    kinds = {name: make(scenario, fabric) for name, make in _KINDS.items()}
    nics = choose_nics(scenario, fabric, groups)
    sort_of = _sorts_of_nics(fabric)
    flows: list[Flow] = []
    for group, transfers in groups.items():
        kind = kinds.get(scenario.traffic[group].kind) or TrafficKind(scenario, fabric)
        own = kind.flows(group, transfers, len(flows))
        usual = _flows(
            kind, group, transfers, nics.get(group), sort_of, len(flows), jobs.get(group)
        )
        flows += usual if own is None else own
    _check_stamps(flows)
    return flows


def _sorts_of_nics(fabric: Fabric) -> dict[str, int]:
    """Numbers the sorts of NIC. Flows over the same sorts differ only in ends, size and start."""
    sorts: dict[tuple[object, ...], int] = {}
    return {
        name: sorts.setdefault((nic.port.mtu, nic.settings), len(sorts))
        for name, nic in fabric.nics.items()
    }


def _flows(
    kind: TrafficKind,
    group: str,
    transfers: list[Transfer],
    chosen: list[FlowNics] | None,
    sort_of: Mapping[str, int],
    first_index: int,
    job: JobPlan | None,
) -> Iterator[Flow]:
    fabric, entry = kind.fabric, kind.scenario.traffic[group]
    models: dict[tuple[int, ...], Flow] = {}
    for index, (src, dst, size, start, dscp, step, stop) in enumerate(transfers, first_index):
        if nics := chosen[index - first_index] if chosen else ():
            names = [name for pair in nics for name in pair]
            src, dst = fabric.nics[names[0]].host, dst and fabric.nics[names[1]].host
            sort = tuple([sort_of[name] for name in names])
        else:
            sort = sort_of[src], sort_of[dst or src]
        like = models.get(sort)
        if like is None:
            bare = Flow(0, group, entry.kind, src, dst, 0, nics=nics)
            like = models[sort] = _model(kind, bare)
        dscp = like.dscp if dscp is None else dscp
        timeout_ps = kind.timeout_ps(nics or [(src, dst)], dscp) if dst else None
        yield Flow(
            index,
            group,
            like.kind,
            src,
            dst,
            dscp,
            start,
            like.stop_ps if stop is None else stop,
            size,
            like.verb,
            size if size and size < like.qps else like.qps,
            like.rate_bps,
            slice_bytes(step, like.qps, like.payload, like.message) if step else like.message,
            like.gap_ps,
            like.exchanges,
            like.payload,
            timeout_ps or like.timeout_ps,
            like.program,
            like.arrives_until_deadline,
            like.delivery,
            step,
            nics,
            job is not None,
            job is not None and job.has_ranks,
        )


def _model(kind: TrafficKind, flow: Flow) -> Flow:
    """Fills in what follows from the entry and from the NICs, and refuses NICs that disagree."""
    scenario, fabric = kind.scenario, kind.fabric
    entry, nics = scenario.traffic[flow.group], fabric.nics_of(flow)
    pairs = [[fabric.nics[name] for name in pair] for pair in flow.nic_pairs]
    mtu = min(nic.port.mtu for pair in pairs for nic in pair)
    flow = _mpi(flow, entry, fabric) if isinstance(entry, Mpi) else _described(flow, entry, mtu)
    requester = nics[-1] if flow.verb == "read" else nics[0]
    flow = replace(flow, timeout_ps=requester.settings.first_timeout_ps)
    is_roce, usual = flow.kind == "roce" or flow.uses_rxe, nics[0].settings.dscp
    if is_roce and usual is not None and not entry.gives_dscp:
        flow = replace(flow, dscp=usual)
    for pair in pairs:
        if flow.dst and is_roce:
            check_roce(flow, *pair)
        elif flow.dst:
            kind.check(flow, *pair)
    flow = kind.complete(flow, mtu)
    if isinstance(entry, Roce):
        controls = (pair[0].settings.congestion_control for pair in pairs)
        if is_roce and any(isinstance(control, HpccSettings) for control in controls):
            flow = replace(flow, payload=_payload_with_telemetry(flow, mtu))
        if entry.pattern == "poisson":
            endless = entry.stop is None or entry.stop >= scenario.duration
            flow = replace(flow, stop_ps=None, arrives_until_deadline=endless)
    return flow


def _described(flow: Flow, entry: Entry, mtu: int) -> Flow:
    flow = replace(flow, dscp=entry.effective_dscp)
    if isinstance(entry, Exec):
        ready = entry.ready
        program = UserProgram(
            entry.command,
            entry.server,
            ready.port if ready else None,
            ready.output if ready else None,
            entry.rdma,
            entry.raw_sockets,
            entry.timeout / SECOND,
            root=entry.root,
        )
        return replace(flow, program=program, payload=roce_payload(mtu))
    if isinstance(entry, Ping):
        if entry.message + _ICMP_HEADERS > mtu:
            limit = f"give at most {mtu - _ICMP_HEADERS}"
            raise SettingError(
                ("traffic", flow.group, "message"), f"exceeds the hosts' MTU: {limit}"
            )
        size = entry.message
        return replace(flow, exchanges=entry.count, gap_ps=entry.gap, message=size, payload=size)
    assert isinstance(entry, Iperf3 | Roce | Rxe)
    flow = replace(flow, stop_ps=entry.stop)
    if isinstance(entry, Iperf3):
        return replace(flow, rate_bps=entry.rate, payload=mtu - _TCP_HEADERS)
    flow = replace(flow, verb=entry.verb, qps=entry.qps, payload=roce_payload(mtu))
    if isinstance(entry, Roce):
        return replace(flow, rate_bps=entry.rate, message=entry.message, gap_ps=entry.gap)
    return _perftest(flow, entry)


def _mpi(flow: Flow, entry: Mpi, fabric: Fabric) -> Flow:
    ranks = mpi_ranks(flow, entry.sources or (), fabric)
    program = UserProgram(
        entry.command, None, None, None, True, False, entry.timeout / SECOND, ranks
    )
    payload = roce_payload(min(fabric.nics[rank.nic].port.mtu for rank in ranks))
    return replace(flow, dscp=entry.effective_dscp, program=program, payload=payload)


def _perftest(flow: Flow, entry: Rxe) -> Flow:
    if entry.test == "latency":
        count, message = entry.count or _LATENCY_EXCHANGES, entry.message or _LATENCY_MESSAGE
        return replace(flow, exchanges=count, message=message)
    return replace(flow, message=entry.message)


def _payload_with_telemetry(flow: Flow, mtu: int) -> int:
    fitting = [size for size in ROCE_PAYLOADS if size + _HPCC_HEADERS <= mtu]
    if not fitting:
        least = ROCE_PAYLOADS[-1] + _HPCC_HEADERS
        message = f"hpcc's telemetry does not fit an MTU of {mtu}: give at least {least}"
        raise SettingError(("traffic", flow.group), message)
    return min(flow.payload, fitting[0])


def _check_stamps(flows: list[Flow]) -> None:
    # An exec entry's DSCP is stamped on all unmarked packets between its hosts.
    for flow in (f for f in flows if f.program and f.dscp):
        for other in flows:
            unmarked = other.dscp != flow.dscp and (other.program or not other.dscp)
            one, two = sorted((set(flow.hosts_used), set(other.hosts_used)), key=len)
            if unmarked and one <= two:
                raise SettingError(
                    ("traffic", flow.group, "dscp"),
                    f"would also mark the packets of '{other.group}' at {min(one)}: "
                    "give both one DSCP, or use other hosts",
                )

"""From a scenario's traffic entries to flows."""

from dataclasses import replace

from testbed.fabric.graph import Fabric
from testbed.model.errors import SettingError
from testbed.model.flows import Flow, UserProgram
from testbed.model.units import SECOND, format_time
from testbed.model.wire import roce_payload
from testbed.scenario.schema import Scenario
from testbed.scenario.traffic import Entry, Exec, Iperf3, Ping, Roce, Rxe
from testbed.traffic.hosts import MAX_FLOWS, pairs_of
from testbed.traffic.timeouts import Timeouts

_TCP_HEADERS = 52
_ICMP_HEADERS = 28
_LATENCY_EXCHANGES = 20
_LATENCY_MESSAGE = 64


def expand(scenario: Scenario, fabric: Fabric) -> list[Flow]:
    flows: list[Flow] = []
    for group, entry in scenario.traffic.items():
        if entry.start >= scenario.duration:
            deadline = f"the deadline ({format_time(scenario.duration)})"
            raise SettingError(
                ("traffic", group, "start"), f"is not before {deadline}: raise duration"
            )
        for src, dst in pairs_of(entry, fabric.hosts, ("traffic", group)):
            flow = Flow(len(flows), group, entry.kind, src, dst, 0, entry.start)
            mtu = min(fabric.hosts[host].port.mtu for host in flow.hosts)
            flows.append(_described(flow, entry, mtu))
        if len(flows) > MAX_FLOWS:
            raise SettingError(("traffic", group), f"is beyond the limit of {MAX_FLOWS:,} flows")
    for flow in flows:
        _check_congestion_control(flow, fabric)
    _check_stamps(flows)
    timeouts = Timeouts(fabric, flows)
    return [replace(flow, timeout_ps=timeouts.of(flow)) for flow in flows]


def _described(flow: Flow, entry: Entry, mtu: int) -> Flow:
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
        )
        return replace(flow, dscp=entry.effective_dscp, program=program, payload=roce_payload(mtu))
    flow = replace(flow, dscp=entry.dscp)
    if isinstance(entry, Ping):
        if entry.message + _ICMP_HEADERS > mtu:
            limit = f"give at most {mtu - _ICMP_HEADERS}"
            raise SettingError(
                ("traffic", flow.group, "message"), f"exceeds the hosts' MTU: {limit}"
            )
        size = entry.message
        return replace(flow, exchanges=entry.count, gap_ps=entry.gap, message=size, payload=size)
    flow = replace(flow, size=entry.size, stop_ps=entry.stop)
    if isinstance(entry, Iperf3):
        return replace(flow, rate_bps=entry.rate, payload=mtu - _TCP_HEADERS)
    flow = replace(flow, verb=entry.verb, qps=entry.qps, payload=roce_payload(mtu))
    if isinstance(entry, Roce):
        return replace(flow, rate_bps=entry.rate, message=entry.message, gap_ps=entry.gap)
    return _perftest(flow, entry)


def _perftest(flow: Flow, entry: Rxe) -> Flow:
    if entry.test == "latency":
        count, message = entry.count or _LATENCY_EXCHANGES, entry.message or _LATENCY_MESSAGE
        return replace(flow, exchanges=count, message=message)
    return replace(flow, message=entry.message)


def _check_congestion_control(flow: Flow, fabric: Fabric) -> None:
    if not fabric.hosts[flow.src].nic.congestion_control:
        return
    if flow.uses_rxe:
        raise SettingError(
            ("traffic", flow.group, "kind"),
            f"rxe has no congestion control, so the kernel backend refuses "
            f"nic.congestion_control for {flow.src}: use 'kind: roce', or override it to none",
        )
    if flow.kind == "roce" and not fabric.hosts[flow.hosts[1]].nic.congestion_control:
        raise SettingError(
            ("traffic", flow.group, "to"),
            f"{flow.src} runs DCQCN, but {flow.dst} would send it no CNPs: "
            f"set 'congestion_control: dcqcn' on {flow.dst} too",
        )


def _check_stamps(flows: list[Flow]) -> None:
    # An exec entry's DSCP is stamped on all unmarked packets between its hosts.
    for flow in (f for f in flows if f.program and f.dscp):
        for other in flows:
            unmarked = other.dscp != flow.dscp and (other.program or not other.dscp)
            one, two = sorted((set(flow.hosts), set(other.hosts)), key=len)
            if unmarked and one <= two:
                raise SettingError(
                    ("traffic", flow.group, "dscp"),
                    f"would also mark the packets of '{other.group}' at {min(one)}: "
                    "give both one DSCP, or use other hosts",
                )

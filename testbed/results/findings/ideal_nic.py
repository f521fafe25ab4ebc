"""Finds results that rest on the ideal NIC doing what none of the measured NICs does."""

from collections.abc import Iterable, Iterator

from testbed.core.finding import Finding, explain, setting
from testbed.core.flows import Flow
from testbed.core.nic_models import NIC_MODELS
from testbed.core.units import MICROSECOND, SECOND
from testbed.fabric.graph import Nic
from testbed.results.findings.evidence import Evidence, grouped
from testbed.results.findings.phrases import about_time, counted, listed

_REAL = [model for model in NIC_MODELS.values() if model.sources]
_MOST_MESSAGES = max(model.message_rate or 0 for model in _REAL)
_LEAST_LATENCY_PS = min(model.post_ps + model.ack_ps for model in _REAL)
_QUICKEST_REPAIR_PS = min(model.nak_ps + model.repair_ps for model in _REAL)

_TOO_FAST = 1.5  # times the measured rate, which also depends on the thread that posts
_FEWEST_MESSAGES = 100
_SHARE_FOR_REPAIRS = 0.25  # of a sender's time, below which their delay changes little
_ADVICE = "Set nic.model, as in 'nic.model: connectx6dx'"


def unreal_message_rates(evidence: Evidence) -> Iterator[Finding]:
    rates = {
        (flow, nic.host): rate
        for flow in evidence.flows
        if flow.message or not flow.synthetic
        for nic, rate in _message_rates(evidence, flow)
        if rate > _TOO_FAST * _MOST_MESSAGES and not nic.settings.model.message_rate
    }
    if not rates:
        return
    flows, hosts = [flow for flow, _ in rates], [host for _, host in rates]
    limit = f"{_MOST_MESSAGES / 1e6:g}"
    advice = "Set" if evidence.fabric.is_infiniband else f"{_ADVICE}, or"
    message = explain(
        f"The ideal NIC has no limit on messages. A queue pair of {_groups(flows)} posted "
        f"{max(rates.values()) / 1e6:.1f} million messages a second, where an mlx5 NIC was "
        f"measured at {limit} million",
        "The goodput is higher than hardware would reach",
        f"{advice} 'nic.message_rate: {limit}M'",
    )
    yield Finding(
        "ideal_nic", "warning", hosts, message, fix=setting({"nic.message_rate": f"{limit}M"})
    )


def unreal_latencies(evidence: Evidence) -> Iterator[Finding]:
    quick = (
        flow
        for flow, (start_ps, stop_ps) in zip(evidence.flows, evidence.lives, strict=True)
        if flow.exchanges or stop_ps - start_ps < _LEAST_LATENCY_PS
        if _round_trip_ps(evidence, flow) < _LEAST_LATENCY_PS
    )
    flows = [flow for flow in _ideal(evidence, quick) if evidence.outcome(flow).completed]
    if flows:
        message = explain(
            "The ideal NIC takes no time to post a message or to acknowledge it",
            f"{counted(len(flows), 'flow')} of {_groups(flows)} completed a transfer in under "
            f"{about_time(_LEAST_LATENCY_PS)}, which real hosts take without any network",
            _ADVICE,
        )
        yield Finding("ideal_nic", "note", [flow.src for flow in flows], message)


def unreal_repairs(evidence: Evidence) -> Iterator[Finding]:
    counts = {
        host: own.get("packet_seq_err", 0) for host, own in evidence.measurement.hosts.items()
    }
    naks, repairing = {}, (flow for flow in evidence.flows if counts.get(flow.src))
    for host, flows in grouped(_ideal(evidence, repairing), lambda flow: flow.src).items():
        count, settings = counts[host], evidence.source(flows[0]).settings
        if not settings.selective and not settings.reorder_window:
            busy_ps = sum(flow.qps * _life_ps(evidence, flow) for flow in flows)
            if count * _QUICKEST_REPAIR_PS > _SHARE_FOR_REPAIRS * busy_ps:
                naks[host] = count
    if naks:
        message = explain(
            f"The ideal NIC of {listed(naks)} sent packets again after "
            f"{counted(sum(naks.values()), 'NAK')} without delay, where a real NIC takes at least "
            f"{about_time(_QUICKEST_REPAIR_PS)} for each",
            f"Hardware would take over {_SHARE_FOR_REPAIRS:.0%} longer",
            _ADVICE,
        )
        yield Finding("ideal_nic", "note", list(naks), message)


def _ideal(evidence: Evidence, flows: Iterable[Flow]) -> Iterator[Flow]:
    """Yields the RoCE flows, synthetic or perftest's on sim, that an ideal NIC posts."""
    roce = (flow for flow in flows if flow.kind in ("roce", "rxe"))
    flows = filter(evidence.follows_nic_model, roce)
    return (flow for flow in flows if not evidence.requester(flow).settings.model.sources)


def _message_rates(evidence: Evidence, flow: Flow) -> Iterator[tuple[Nic, float]]:
    """Yields each NIC that posted enough messages to tell, with one queue pair's rate."""
    outcome = evidence.outcome(flow)
    for name, rate in (outcome.message_rates or {}).items():
        yield evidence.fabric.nics[name], rate
    if flow.kind in ("roce", "ib") and flow.message:
        messages = (outcome.bytes_delivered or 0) / flow.message / flow.qps
        if messages >= _FEWEST_MESSAGES:
            yield evidence.requester(flow), messages * SECOND / (_life_ps(evidence, flow) or 1)


def _round_trip_ps(evidence: Evidence, flow: Flow) -> float:
    """Returns a flow's time, or one exchange's. perftest halves that, except for READ."""
    latencies_us = evidence.outcome(flow).latencies_us
    if not latencies_us or (latency_us := latencies_us.get("min")) is None:
        return _life_ps(evidence, flow)
    return latency_us * MICROSECOND * (1 if flow.verb == "read" else 2)


def _life_ps(evidence: Evidence, flow: Flow) -> int:
    start_ps, stop_ps = evidence.life(flow)
    return stop_ps - start_ps


def _groups(flows: list[Flow]) -> str:
    return listed(f"'{flow.group}'" for flow in flows)

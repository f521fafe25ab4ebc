"""Counts a scenario's flows before any is made, so that too many cost no time or memory."""

from collections.abc import Mapping
from pathlib import Path

from testbed.core import limits
from testbed.core.errors import SettingError
from testbed.fabric.graph import Fabric
from testbed.scenario.schema import Scenario
from testbed.scenario.size import check_size, counts_of, host_names
from testbed.scenario.support.usage import LIVE
from testbed.scenario.traffic import Roce, ToSwitch
from testbed.traffic.jobs.forms import form_of
from testbed.traffic.patterns import Pattern, Plan, Transfer
from testbed.training.plan import JobPlan

_LINKS_BUILT_QUICKLY = 4096


def transfers_by_group(
    scenario: Scenario, fabric: Fabric, folder: Path, jobs: Mapping[str, JobPlan]
) -> dict[str, list[Transfer]]:
    rates = {name: sum(n.port.rate_bps for n in host.nics) for name, host in fabric.hosts.items()}
    of_jobs = {group: _of_job(job) for group, job in jobs.items() if job.has_ranks}
    plans = _counted(scenario, rates, folder, fabric, of_jobs)
    return {group: list(plan.transfers) for group, plan in plans.items()}


def count_ahead(scenario: Scenario, folder: Path) -> None:
    """A large fabric is not built only to find that it, or its flows, are too much."""
    check_size(scenario)
    if counts_of(scenario.topology).links > _LINKS_BUILT_QUICKLY:
        rates = dict.fromkeys(host_names(scenario.topology), _least_host_rate(scenario))
        jobs = (g for g, entry in scenario.traffic.items() if form_of(scenario, entry, folder))
        _counted(scenario, rates, folder, None, dict.fromkeys(jobs, Plan(0, ())))


def _of_job(job: JobPlan) -> Plan:
    connections = job.connections.items()
    transfers = (Transfer(*own.nics, size, job.start_ps) for own, size in connections)
    return Plan(len(connections), transfers, "use fewer ranks")


def _least_host_rate(scenario: Scenario) -> int:
    """Slower hosts start fewer flows, so a count that goes by this is never too high."""
    topology, overrides = scenario.topology, scenario.overrides.values()
    if scenario.has_vendor_text:
        return limits.SLOWEST_BPS  # Vendor text may give any speed.
    changes = (*overrides, *(link[2] for link in topology.links or ()))
    return min([topology.link.rate, *(c.rate for c in changes if "rate" in c.model_fields_set)])


def _counted(
    scenario: Scenario,
    rates: Mapping[str, int],
    folder: Path,
    fabric: Fabric | None,
    of_jobs: Mapping[str, Plan],
) -> dict[str, Plan]:
    """Plans each traffic entry, and refuses flows and queue pairs beyond the limits."""
    plans: dict[str, Plan] = {}
    flows = queue_pairs = programs = 0.0
    for group, entry in scenario.traffic.items():
        plan = plans[group] = (
            of_jobs.get(group) or Pattern(scenario, rates, fabric, folder, group).plan()
        )
        flows += plan.flows
        if isinstance(entry, Roce):
            queue_pairs += plan.flows * entry.qps
        elif not isinstance(entry, ToSwitch):
            programs += plan.flows
        _check(group, programs, "flows of real programs", limits.LIVE_FLOWS, plan.fewer)
        _check(group, flows, "flows", limits.FLOWS, plan.fewer)
        _check(group, queue_pairs, "queue pairs", limits.QUEUE_PAIRS, "lower 'qps'")
    if plans and (scenario.backend in LIVE or programs):
        largest = max(plans, key=lambda group: plans[group].flows)
        _check(largest, flows, "flows in a live lab", limits.LIVE_FLOWS, "use fewer, or sim")
    return plans


def _check(group: str, count: float, what: str, most: int, remedy: str) -> None:
    if round(count) > most:
        message = f"brings the run to {count:,.0f} {what}, beyond the limit of {most:,}"
        raise SettingError(("traffic", group), f"{message}: {remedy}")

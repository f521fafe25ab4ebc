"""Judges whether the machine kept up with a live run. Each doubt makes the run untrusted."""

import os
from collections.abc import Mapping, Sequence

from testbed.fabric.graph import Fabric
from testbed.linux.accounts import TURN_NS
from testbed.linux.agent.timeliness import Timeliness
from testbed.linux.programs.crowding import Tally, Watched
from testbed.live import pace
from testbed.live.lateness import Lateness
from testbed.model.flows import Flow
from testbed.model.measurement import Measurement
from testbed.model.units import MICROSECOND

_MOST_IDLE_SHARE = 0.02
_MOST_FORWARDING_SHARE = 0.1
_SHORTEST_SPELL_NS = 10**8  # Over less, one hiccup would look like a busy machine.


def doubts(
    fabric: Fabric, flows: Sequence[Flow], time_scale: int, timeliness: Timeliness
) -> list[str]:
    def microseconds(wall_ns: float) -> float:
        return wall_ns / 1000 / time_scale

    lag_ps = timeliness.worst_lag_ns * 1000 / time_scale
    found = doubts_of_lag(lag_ps, pace.tolerance_ps(fabric.ports.values()))
    if timeliness.missed_sightings:
        found.append(f"the agent or the NIC lost track of {timeliness.missed_sightings} frames")
    if timeliness.worst_idle_share > _MOST_IDLE_SHARE:
        found.append(
            f"a link with packets waiting lost {timeliness.worst_idle_share:.0%} of its time"
        )
    forwarding = microseconds(timeliness.forwarding_ns / max(timeliness.forwarded, 1))
    hop = min(port.delay_ps + pace.frame_ps(port) for port in fabric.ports.values()) / MICROSECOND
    if forwarding > hop * _MOST_FORWARDING_SHARE:
        found.append(f"Linux added {forwarding:.3g} us to each hop of {hop:.3g} us")
    return found + doubts_of_hosts(fabric, flows, time_scale)


def doubts_of_lag(lag_ps: float, tolerable_ps: int) -> list[str]:
    if lag_ps <= tolerable_ps:
        return []
    lag, tolerance = lag_ps / MICROSECOND, tolerable_ps / MICROSECOND
    return [f"the machine fell {lag:.3g} us behind, where {tolerance:.3g} us is tolerable"]


def doubts_of_waits(
    fabric: Fabric, flows: Sequence[Flow], measurement: Measurement, waits: Lateness
) -> list[str]:
    """`waits` are those of an ordinary process for a CPU."""
    real = [flow for flow in flows if not flow.synthetic]
    figure_ps = min(pace.shortest_figure_ps(fabric, real), measurement.end_ps)
    waited_ps = waits.stalled_ns * 1000 / (measurement.time_scale or 1)
    if waited_ps <= figure_ps * pace.MOST_LATE_SHARE:
        return []
    return [f"the machine was too busy to run the programs for {waited_ps / MICROSECOND:.3g} us"]


def doubts_of_turns(fabric: Fabric, time_scale: int, waits_ns: Mapping[Flow, int]) -> list[str]:
    """`waits_ns` are for a CPU, of all real flows. Some of that is for the run's own pollers."""
    pollers = 2 * sum(flow.uses_rxe for flow in waits_ns)
    expected_ns = (pollers - 1) // len(os.sched_getaffinity(0)) * TURN_NS
    for flow, wait_ns in waits_ns.items():
        extra_ps = (wait_ns - expected_ns) * 1000 / time_scale
        if wait_ns and extra_ps > pace.shortest_figure_ps(fabric, [flow]) * pace.MOST_HOST_SHARE:
            waited = f"{extra_ps / MICROSECOND:.3g} us"
            return [f"the latency test of traffic.{flow.group} waited {waited} at a time for a CPU"]
    return []


def doubts_of_crowding(
    fabric: Fabric, time_scale: int, commands: Mapping[Flow, Sequence[Watched]]
) -> list[str]:
    """`commands` are users' clients, each with its server if it has one."""
    for flow, programs in commands.items():
        tallies = [tally for program in programs if (tally := program.in_traffic)]
        if not tallies:
            continue
        # Sleepers lose all that they wait, and pollers at most a wait in each round trip.
        share = sum(tally.waited_ns / max(tally.spell_ns, _SHORTEST_SPELL_NS) for tally in tallies)
        turn_ns = sum(tally.waited_ns / max(tally.turns, 1) for tally in tallies)
        trip_ns = pace.alone_ps(fabric, flow) * time_scale / 1000
        client = programs[0].whole
        is_slow_to_start = client.waited_ns > client.ran_ns + _SHORTEST_SPELL_NS
        if min(share, turn_ns / trip_ns) > pace.MOST_HOST_SHARE or (
            is_slow_to_start and _is_lengthened(client)
        ):
            waited = sum(program.whole.waited_ns for program in programs) / 1000 / time_scale
            return [f"traffic.{flow.group} waited {waited:,.1f} us for CPUs that other work held"]
    return []


def notes_of_crowding(time_scale: int, commands: Mapping[Flow, Sequence[Watched]]) -> list[str]:
    """Of the waits that are no worse than a slower machine, but show in a client's lifetime."""
    worst_ns: dict[str, float] = {}
    for flow, programs in commands.items():
        if programs and _is_lengthened(client := programs[0].whole):
            worst_ns[flow.group] = max(worst_ns.get(flow.group, 0), client.waited_ns)
    return [
        f"traffic.{group}: fct_us includes up to {ns / 1000 / time_scale:,.1f} us of waiting for "
        "CPUs that other work held."
        for group, ns in worst_ns.items()
    ]


def _is_lengthened(client: Tally) -> bool:
    return client.waited_ns > client.spell_ns * pace.MOST_HOST_SHARE


def doubts_of_hosts(fabric: Fabric, flows: Sequence[Flow], time_scale: int) -> list[str]:
    share = pace.host_delay_ps() / time_scale / pace.shortest_figure_ps(fabric, flows)
    if share <= pace.MOST_HOST_SHARE:
        return []
    return [f"the hosts' own delay is about {share:.0%} of the shortest flow or round trip"]

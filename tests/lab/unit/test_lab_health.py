"""Choosing a live run's time scale, and judging its lateness."""

from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import flow, one_switch

from testbed.api import prepare
from testbed.backends import hybrid_time_scale, time_scale
from testbed.backends.job import Job
from testbed.core.measurement import FlowOutcome, Measurement, PortCounts
from testbed.core.units import MICROSECOND
from testbed.lab import health
from testbed.lab.hybrid import lag_budget
from testbed.lab.hybrid.lab import HybridLab
from testbed.linux.programs import runqueue_delay
from testbed.linux.programs.runqueue_delay import CpuTimes, Schedstat

LONE = one_switch(3, {"a": flow(kind="iperf3", size="125MB")}, backend="hybrid", duration="1s")


def lag_budget_us(changes):
    made = prepare(LONE, changes)
    job = SimpleNamespace(**vars(made), duration_ps=made.loaded.scenario.duration)
    return lag_budget.of_job(job) // MICROSECOND


@pytest.mark.parametrize(
    ("changes", "microseconds"),
    [
        ({}, 500),
        ({"duration": "2ms"}, 100),
        ({"traffic.a.stop": "1ms"}, 50),
        ({"measure.windows": {"w": ["1ms", "1.2ms"]}}, 10),
        ({"traffic.b": flow(src="h3", dst="h1")}, 500),
        ({"traffic.b": flow(src="h3")}, 0),
        ({"traffic.b": flow(kind="ping", src="h3", dst="h1")}, 0),
        ({"traffic.b": {"kind": "exec", "from": "h3", "command": ["true"]}}, 0),
        ({"overrides.h2.rate": "25G"}, 0),
        ({"faults": [{"kind": "pause_storm", "at": "h2"}]}, 0),
        ({"traffic.a.kind": "rxe"}, 500),
        ({"traffic.a.kind": "rxe", "nic.congestion_control": "timely"}, 0),
    ],
)
def test_only_a_transfer_with_its_links_to_itself_has_lag_budget(changes, microseconds):
    assert lag_budget_us(changes) == microseconds


def test_lag_budget_makes_the_automatic_scale_smaller(monkeypatch):
    monkeypatch.setattr(time_scale, "seconds_per_hop", lambda: 1e-6)
    made = prepare(LONE)
    strict, lenient = (
        hybrid_time_scale.automatic(made.fabric, made.flows, ps) for ps in (0, 5 * 10**8)
    )
    assert lenient < strict / 2


@pytest.mark.parametrize("signal", [{"drops": {"buffer": 1}}, {"ecn_marks": 1}, {"pause_tx": 1}])
def test_lateness_is_not_forgiven_where_it_may_have_caused_congestion(signal):
    assert lag_budget.was_calm(Measurement(ports={"s:h": PortCounts()}))
    assert not lag_budget.was_calm(Measurement(ports={"s:h": PortCounts(**signal)}))
    assert not lag_budget.was_calm(Measurement(retransmitted_packets=1))


@pytest.mark.parametrize(
    ("size", "window", "microseconds"),
    [(None, ["0us", "1ms"], 70), (None, ["1ms", "2ms"], 0), ("1GB", ["1ms", "2ms"], 70)],
)
def test_a_late_start_counts_where_a_window_could_show_it(size, window, microseconds):
    made = prepare(LONE, {"traffic.a.size": size, "measure.windows": {"w": window}})
    measurement = Measurement(flows={0: FlowOutcome(start_ps=70 * MICROSECOND)})
    late_ps = lag_budget.late_start_ps(made.flows, measurement, made.sampling.edges_ps)
    assert late_ps == microseconds * MICROSECOND
    assert lag_budget.late_start_ps(made.flows, measurement, ()) == 0


def longest_wait_ms(monkeypatch, periods, others_share=1):
    """Each period of 20 ms has what the program ran and waited, as the scheduler booked it."""
    now_ms = 0
    monkeypatch.setattr(runqueue_delay, "now_ns", lambda: now_ms * 10**6)
    monkeypatch.setattr(runqueue_delay, "threads_under", lambda _: [1])
    monkeypatch.setattr(runqueue_delay, "sleeps_of", lambda _: 0)
    delay = runqueue_delay.ProgramDelay(0, [])
    for ran_ms, waited_ms in periods:
        now_ms += 20
        delay.add({1: Schedstat(ran_ms * 10**6, waited_ms * 10**6)}, others_share)
    return delay.longest_wait_ns / 10**6


@given(st.integers(30, 400), st.integers(0, 40))
def test_a_pollers_one_long_wait_is_seen_wherever_it_falls(wait_ms, from_ms):
    def booked(now_ms):
        lost_ms = min(max(now_ms - from_ms, 0), wait_ms)
        return now_ms - lost_ms, wait_ms * (lost_ms == wait_ms)

    periods = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(map(booked, range(0, 600, 20)))]
    with pytest.MonkeyPatch.context() as patch:
        assert wait_ms - 25 <= longest_wait_ms(patch, periods) <= wait_ms


@pytest.mark.parametrize(
    ("wait_ms", "others_share", "doubted"), [(4, 1, False), (19, 1, True), (19, 0.05, False)]
)
def test_a_latency_test_may_wait_only_for_the_runs_own_pollers(
    monkeypatch, wait_ms, others_share, doubted
):
    made = prepare(one_switch(2, {"a": flow(kind="rxe", test="latency")}))  # A trip is 160 ms.
    wait_ns = longest_wait_ms(monkeypatch, [(20 - wait_ms, wait_ms)] * 3, others_share) * 10**6
    delays = {made.flows[0]: [SimpleNamespace(longest_wait_ns=wait_ns, whole=CpuTimes())]}
    assert bool(health.doubts_of_runqueue_delay(made.fabric, 40_000, delays)) == doubted


def command(traffic_ms=None, waited_ms=0, turns=100, start_up_ms=0):
    """One that ran for 100 ms and lived a second. It waited in its traffic, or before."""
    waited_ns = waited_ms * 10**6
    whole = CpuTimes(10**9, 10**8, waited_ns + start_up_ms * 10**6, turns)
    in_traffic = traffic_ms and CpuTimes(traffic_ms * 10**6, 0, waited_ns, turns)
    return SimpleNamespace(whole=whole, in_traffic=in_traffic)


@pytest.mark.parametrize(
    ("programs", "doubted", "noted"),
    [
        ([command(500, 20, turns=2)], False, False),
        ([command(500, 60, turns=20)], True, False),
        ([command(500, 60, turns=200)], False, False),  # each wait is slight beside a round trip
        ([command(500, 30, turns=30), command(500, 30, turns=30)], True, False),
        ([command(40, 8, turns=1)], False, False),
        ([command(500, start_up_ms=150)], False, True),
        ([command(500, start_up_ms=250)], True, True),
        ([command(None, start_up_ms=250)], False, True),
        ([], False, False),
    ],
)
def test_a_users_command_may_wait_a_little_for_other_work(programs, doubted, noted):
    made = prepare(one_switch(2, {"a": flow(kind="exec", command=["true"])}))
    commands = {made.flows[0]: programs}  # A round trip is 16 ms.
    assert bool(health.doubts_of_runqueue_delay(made.fabric, 4000, commands)) == doubted
    assert bool(health.notes_of_runqueue_delay(4000, commands)) == noted


@pytest.mark.parametrize(
    ("waits_ms", "lost_ms"),
    [
        ([[10], [0], [20]], 30),
        ([[0], [0], [110]], 110),  # one long wait, which ends in the last period
        ([[0] * 8, [0] * 8, [30] * 8], 40),
        ([[40, 0], [0, 80], [80, 0]], 120),
    ],
)
def test_threads_that_wait_side_by_side_lose_the_time_once(monkeypatch, waits_ms, lost_ms):
    now_ms = 0
    monkeypatch.setattr(runqueue_delay, "now_ns", lambda: now_ms * 10**6)
    monkeypatch.setattr(runqueue_delay, "threads_under", lambda _: range(8))
    monkeypatch.setattr(runqueue_delay, "sleeps_of", lambda _: 0)
    watched = runqueue_delay.ProgramDelay(0, [])
    for period in waits_ms:
        now_ms += 40
        watched.add({thread: Schedstat(0, ms * 10**6) for thread, ms in enumerate(period)}, 0.5)
    assert watched.whole.waited_ns == pytest.approx(lost_ms * 10**6 * 0.5)


def test_pauses_lower_the_scale_that_an_incast_needs(monkeypatch):
    monkeypatch.setattr(time_scale, "seconds_per_hop", lambda: 1e-3)
    scenario = one_switch(9, {"a": flow(src="h1-h8", dst="h9", size="1MB")})
    paused, lossy = (prepare(scenario, {"switch.flow_control": c}) for c in ("pfc", "none"))
    scales = [time_scale.automatic_scale(made.fabric, made.flows) for made in (paused, lossy)]
    assert scales[0] < scales[1]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 40))))
def test_no_moment_of_a_stall_is_counted_twice(steps):
    record, now, overdue = health.Lag(tolerable_ns=10), 100, set()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(health, "now_ns", lambda: now)
        due = 0
        for wait, late in steps:
            now += wait
            due = max(due, now - late)
            record.note(due)
            overdue |= set(range(due, now)) if now - due > 10 else set()
    assert record.stalled_ns == len(overdue)


@pytest.mark.parametrize(
    ("budget_us", "scale", "segments"), [(0, 100, 1), (30, 100, 8), (500, 100, 32), (500, 5000, 1)]
)
def test_tcp_sends_bursts_only_in_long_transfers_and_within_half_a_gate(budget_us, scale, segments):
    made = prepare(LONE)
    timing = hybrid_time_scale.timing(made.fabric, made.flows, scale, budget_us * MICROSECOND)
    assert timing.gso_segments == segments


@pytest.mark.parametrize(
    ("scale", "keys", "lost_ns"), [(200, {}, 500), (2000, {}, 20), (200, {"rate": "10G"}, 20)]
)
def test_an_idle_nic_counts_in_full_where_timers_may_hold_tcp_back(scale, keys, lost_ns):
    made = prepare(one_switch(2, {"a": flow(kind="iperf3", **keys)}), backend="hybrid")
    timers_lag = hybrid_time_scale.outruns_timers(made.fabric, made.flows, scale)
    model, programs = health.Lag(0, stalled_ns=20), health.Lag(0)
    assert lag_budget.most_lost_ns(model, programs, 500, timers_lag) == lost_ns


@pytest.mark.parametrize(
    ("scale", "idle_us", "is_trusted"), [(200, 600, False), (200, 400, True), (2000, 600, True)]
)
def test_a_nic_that_timers_left_idle_is_a_doubt_though_nothing_was_late(scale, idle_us, is_trusted):
    made = prepare(LONE)
    job = Job("hybrid", made.fabric, made.flows, 1, 10**12, scale, {}, *[None] * 3, made.sampling)
    lab = HybridLab.__new__(HybridLab)
    lab.job, lab.layout = job, SimpleNamespace(time_scale=scale)
    lab._model = SimpleNamespace(call=lambda _: idle_us * MICROSECOND)
    judged = lab._within_lag_budget(health.Health(0, MICROSECOND, 0), Measurement(end_ps=10**10))
    assert (not judged.doubts()) == is_trusted

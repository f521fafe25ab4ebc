"""A step of the wall clock is no measurement of the fabric."""

import time

import pytest

from testbed.labs.inside.lapses import Lapses
from testbed.live import clock_watch


@pytest.mark.parametrize("step_ns", [-60 * 10**9, 60 * 10**9])
def test_a_step_either_way_is_noticed(monkeypatch, step_ns):
    watch = clock_watch.ClockWatch()
    assert not any(watch.doubts() for _ in range(1000))
    monkeypatch.setattr(clock_watch, "now_ns", lambda: time.time_ns() + step_ns)
    [doubt] = watch.doubts()
    assert "clock jumped" in doubt


def test_a_lab_that_stays_up_has_one_lapse_for_it(monkeypatch):
    lapses = Lapses()
    lapses.note([])
    assert lapses.report()["lapses"] == 0
    monkeypatch.setattr(clock_watch, "now_ns", lambda: time.time_ns() - 10**9)
    lapses.note([])
    assert "clock jumped" in lapses.report()["last_lapse"]["why"]
    monkeypatch.setattr("testbed.labs.inside.lapses.now_ns", lambda: time.time_ns() + 60 * 10**9)
    lapses.note([])
    assert (lapses.report()["lapses"], lapses.report()["keeping_up"]) == (1, True)

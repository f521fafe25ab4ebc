"""The short cuts for runs with many flows must give what the long way gives."""

import gc

import pytest

import testbed
from testbed.backends import sim
from testbed.core.crossings import Crossing, CrossingTable
from testbed.engine.transport.connection import Connection
from testbed.results.paths import PlainPaths

SHAPE = {"leaf_spine": {"spines": 2, "leaves": 3, "hosts_per_leaf": 2}}
ALL_TO_ALL = {"from": "all", "pattern": "all_to_all", "size": "120KB"}


@pytest.mark.parametrize(
    "sections",
    [
        {},
        {"overrides": {"h1": {"rate": "25G"}, "h4": {"delay": "3us"}, "spine1": {"rate": "50G"}}},
        {"overrides": {"h2": {"model": "connectx6dx"}, "h3": {"mtu": 1500}}},
        {"topology": {"leaf_spine": {**SHAPE["leaf_spine"], "leaves": 4, "dual_homed": True}}},
    ],
    ids=["alike", "links", "NICs", "bonds"],
)
def test_flows_that_are_alike_share_only_what_is_the_same(sections, monkeypatch):
    traffic = {"writes": ALL_TO_ALL, "reads": {**ALL_TO_ALL, "verb": "read", "message": "8KB"}}
    scenario = {"topology": SHAPE, "traffic": traffic, **sections}
    found, plain_of = [], PlainPaths.of
    monkeypatch.setattr(PlainPaths, "of", lambda *own: found.append(plain_of(*own)) or found[-1])
    quick = testbed.run(scenario, backend="sim")["flows"]
    assert found
    assert all(found)
    monkeypatch.setattr(PlainPaths, "of", lambda *_: None)
    assert quick == testbed.run(scenario, backend="sim")["flows"]


def test_a_table_gives_its_crossings_back():
    crossings = [
        Crossing("h1", "h2", "s:h1", "s:h2", 3, 26, True, True, 7, 0, 1, 2, 3, 2**70, 5, 6, True),
        Crossing(None, "h1", "s:h2", None, 0, 0, False, False, 65535, src_nic="a", dst_nic="b"),
    ]
    assert list(CrossingTable.of(crossings)) == crossings


@pytest.mark.parametrize("kind", ["roce", "uet"])
def test_flows_that_have_been_read_are_freed_without_the_collector(kind, monkeypatch):
    left = []

    def count_connections(measurement):
        left.append(sum(type(one) is Connection for one in gc.get_objects()))
        return measurement

    monkeypatch.setattr(sim, "checked", count_connections)
    traffic = {"a": {**ALL_TO_ALL, "kind": kind}}
    results = testbed.run({"topology": SHAPE, "traffic": traffic}, backend="sim")
    assert results["groups"]["a"]["completed"] == 30
    assert left == [0]

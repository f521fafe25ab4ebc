"""Whether a user's program really used the fabric, judged from what crossed it."""

import pytest
from support import flow, one_switch

from testbed.api import prepare
from testbed.core.crossings import Crossing, CrossingTable
from testbed.core.measurement import FlowOutcome, Measurement, PortCounts
from testbed.results.findings.diagnose import diagnose
from testbed.results.findings.evidence import Evidence

PROGRAM = flow(kind="exec", rdma=True, command=["client"], server=["server"])


def both_ways(packets, size, connection, roce=True):
    return [
        Crossing(
            *(src, dst, f"leaf1:{src}", f"leaf1:{dst}", 3, 26, False, roce, connection),
            flow=0,
            packets=packets,
            bytes=packets * size,
        )
        for src, dst in (("h1", "h2"), ("h2", "h1"))
    ]


def severities(entry, outcome, crossings=(), **measured):
    experiment = prepare(one_switch(2, {"a": entry}))
    measurement = Measurement(
        end_ps=10**9, flows={0: outcome}, crossings=CrossingTable.of(crossings), **measured
    )
    found = diagnose(Evidence(experiment.fabric, experiment.flows, measurement))
    return {finding.code: finding.severity for finding in found}


@pytest.mark.parametrize(
    ("crossings", "reliable_bytes", "missed"),
    [
        ([], 0, True),
        (both_ways(5000, 1500, 13337, roce=False), 0, True),
        (both_ways(50, 322, 1), 0, True),
        (both_ways(25, 90, 13337, roce=False) + both_ways(7, 115, 19), 0, True),
        (both_ways(1, 62, 17), 1, False),
        (both_ways(1, 1090, 17), 0, False),
        (both_ways(100, 68, 17), 0, False),
    ],
    ids=["nothing", "TCP", "rdma_cm", "UCX's greeting", "one byte", "a datagram", "many datagrams"],
)
def test_an_rdma_program_must_send_data_across_the_fabric(crossings, reliable_bytes, missed):
    outcome = FlowOutcome(0, 10**8, True, reliable_bytes=reliable_bytes)
    expected = {"fabric_unused": "error"} if missed else {}
    assert severities(PROGRAM, outcome, crossings=crossings) == expected


def test_a_silent_client_without_rdma_is_a_warning():
    entry, outcome = PROGRAM | {"rdma": False}, FlowOutcome(0, 10**8, True)
    assert severities(entry, outcome) == {"fabric_unused": "warning"}
    assert severities(entry, outcome, crossings=both_ways(3, 66, 80, roce=False)) == {}


@pytest.mark.parametrize("deaths", [0, 1])
def test_a_program_that_hides_a_dead_queue_pair_fails(deaths):
    found = severities(
        PROGRAM,
        FlowOutcome(0, 10**8, True, reliable_bytes=100),
        hosts={"h1": {"retry_exceeded_err": deaths}},
        ports={"h1:leaf1": PortCounts(drops={"loss": 8})},
    )
    assert found.get("incomplete") == ("error" if deaths else None)


@pytest.mark.parametrize(("replies", "severity"), [(0, "error"), (1, "warning")])
def test_a_ping_without_any_reply_fails(replies, severity):
    outcome = FlowOutcome(bytes_delivered=56 * replies)
    assert severities(flow(kind="ping"), outcome) == {"incomplete": severity}

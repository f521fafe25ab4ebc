"""Real ib_write_bw over a fabric that sprays."""

from support import findings, flow, report_text

SPRAYED = {
    "backend": "hybrid",
    "duration": "2ms",
    "topology": {"leaf_spine": {"spines": 2, "leaves": 2, "hosts_per_leaf": 1}},
    "switch": {"load_balancing": "spray"},
    "overrides": {"leaf1:spine1": {"delay": "2us"}},
    "traffic": {"write": flow(kind="rxe", size="80KB", message="16KB")},
}


def test_rxe_sees_the_reordering_unless_its_nic_restores_the_order(testbed):
    plain = testbed.run(SPRAYED, {"duration": "40us"})  # Its timeouts would take long.
    assert plain["hosts"]["h2"]["out_of_seq_request"] > 0, report_text(plain)
    assert findings(plain, "reordering")

    ordered = testbed.run(SPRAYED, {"nic.recovery": "out_of_order"})
    assert ordered.passed, report_text(ordered)
    assert ordered["hosts"]["h2"]["reordered_packets"] > 0
    assert ordered["hosts"]["h2"]["out_of_seq_request"] == 0
    assert ordered["totals"]["retransmitted_packets"] == 0

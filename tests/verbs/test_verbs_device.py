"""The device is as strict as a NIC, and its messages are the engine's packets."""

import pytest
from real_programs import (
    TWO_NICS,
    command,
    messages,
    on_sim,
    pair,
    printed,
    run_device_case,
    run_one,
)
from support import tshark

import testbed
from testbed.verbs import abi

FLUSHED, INVALID, BUSY = "Work Request Flushed Error", "Invalid argument", "Device or resource busy"
DENIED = "remote access error"
CASES = {
    "states": [INVALID, INVALID, INVALID, BUSY, BUSY, "success"],
    "registration": [INVALID, "Bad address", "Bad address"],
    "rkey": [DENIED, FLUSHED, FLUSHED, "local access violation work queue error", FLUSHED, FLUSHED],
    "bounds": [DENIED],
    "lkey": ["success", "local protection error"],
    "length": ["remote invalid request error", "local length error"],
    "mtu": ["remote invalid request error"],
    "no_reads": ["remote invalid request error"],
    "remapped_elsewhere": ["success"],
    "bounded_polls": ["0 us"],
    "shortened": ["success"],
    "shortened_within_a_page": ["success"],
    "another_deregistered_midway": ["success"],
    "extremes": [f"{2**64 - 1:x} {2**64 - 2:x} {2**63 + 1:x}", "0", *["success"] * 4, DENIED],
    "registered_again": ["success"],
    "swap": ["1 9", "9 9"],
    "rnr": ["RNR retry counter exceeded", "250 us"],  # two waits of 120 us, and three round trips
    "late_receive": ["success"],
    "overflow": ["CQ error", "local work queue catastrophic error"],
    "unsignalled": ["63"],
    "srq": ["success", "SRQ limit reached", "last WQE reached"],
    "solicited": ["-1", "0"],
    "datagrams": ["success", "success", "local length error", "110"],
}
TIMEOUT_US = 4.096 * 2**8


@pytest.mark.parametrize("case", CASES)
def test_a_program_gets_what_a_nic_would_give(case):
    results = run_device_case(case)
    assert printed(results).splitlines() == CASES[case], messages(results)
    assert results["run"]["trusted"]


@pytest.mark.parametrize("loss", [None, "1%", "10%"])
def test_every_verb_moves_its_data_intact(loss):
    ports = ("h1:eth0", "h1:eth1") if loss else ()
    results = run_device_case(
        "mixed", faults=[{"kind": "loss", "at": p, "rate": loss} for p in ports]
    )
    assert (printed(results), results.passed) == ("0 wrong\n", True), messages(results)
    assert (results["totals"]["retransmitted_packets"] > 0) == bool(loss)


@pytest.mark.parametrize("control", ["timely", "hpcc"])
def test_every_verb_works_under_congestion_control(control):
    results = run_device_case("mixed", nic={"congestion_control": control})
    assert printed(results) == "0 wrong\n", messages(results)


def test_an_rnr_nak_is_heard_while_the_message_rate_holds_the_nic_back():
    results = run_device_case("busy_rnr", nic={"message_rate": 1_000_000})
    assert float(printed(results)) == pytest.approx(120 + 2 * 4, abs=2)


def test_a_pulled_cable_ends_in_retry_exceeded_on_time():
    results = run_device_case(
        "outage", faults=[{"kind": "link_down", "at": "h1:eth0", "start": "1ms"}]
    )
    status, waited_us, event = printed(results).splitlines()
    assert (status, event) == ("transport retry counter exceeded", "port error")
    assert float(waited_us) == pytest.approx(8 * TIMEOUT_US, abs=15)
    assert results["hosts"]["h1"]["local_ack_timeout_err"] == 8
    assert not results.passed


def test_a_connection_survives_an_outage_of_1_ms():
    outage = {"kind": "link_down", "at": "h1:eth0", "start": "1ms", "stop": "2ms"}
    results = run_device_case("outage", faults=[outage])
    status, _, *events = printed(results).splitlines()
    assert (status, events) == ("success", ["port error", "port active"])
    assert results["hosts"]["h1"]["local_ack_timeout_err"] == 1


def test_a_capture_has_the_programs_class_key_and_bytes():
    results = run_device_case("class", pcap=["h1:eth0"])
    [capture] = results.directory.glob("*.pcap")
    fields = "ip.dsfield.dscp", "infiniband.reth.r_key", "infiniband.bth.psn", "data.data"
    [[dscp, key, psn, data]] = tshark(capture, "infiniband.bth.opcode == 10", *fields)
    assert (dscp, int(key, 16), int(psn)) == ("10", int(printed(results).split()[1]), 0xFFFFF0)
    assert bytes.fromhex(data).startswith(b"our bytes")


def test_a_path_mtu_above_the_ports_is_the_programs_to_mend():
    topology = TWO_NICS | {"link": {"mtu": 1500}}
    results = testbed.run(on_sim({"a": command("./device large_mtu")}) | {"topology": topology})
    assert "path_mtu of at most its port's active_mtu" in messages(results)


@pytest.mark.parametrize(
    "case",
    [
        *("remapped", "mapped_over", "moved_onto", "moved_away", "discarded", "detached"),
        *("freed", "reallocated", "trimmed", "unmapped", "discarded_by_one_byte"),
        *(f"replaced_midway {verb} {end}" for verb in ("write", "read", "send") for end in "ab"),
    ],
)
def test_memory_that_a_nic_would_have_pinned_makes_the_run_untrusted(case):
    results = run_device_case(case)
    assert not results["run"]["trusted"]
    assert "still registered" in messages(results)
    assert (printed(results) == "success\n") == (case != "unmapped")  # The others could hide.


@pytest.mark.parametrize(
    ("verb", "end", "status"),
    [
        *((verb, "a", "local protection error") for verb in ("write", "read", "send")),
        ("write", "b", DENIED),
        ("read", "b", DENIED),
        ("send", "b", "remote operation error"),
    ],
)
def test_a_message_fails_if_its_memory_is_deregistered_on_the_way(verb, end, status):
    results = run_device_case(f"deregistered_midway {verb} {end}")
    assert (printed(results).strip(), results["run"]["trusted"]) == (status, True)


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("ibv_rc_pingpong", "h2's device refused an address: RoCE needs is_global"),
        ("ibv_uc_pingpong -g 1", "refused a queue pair that is neither RC nor UD"),
    ],
)
def test_a_failed_program_is_told_what_the_device_refused(line, says):
    assert says in messages(run_one(pair(line)))


def test_rnr_timer_codes_are_those_of_the_specification():
    codes = {1: 0.01, 2: 0.02, 3: 0.03, 5: 0.06, 12: 0.64, 17: 3.84, 31: 491.52, 0: 655.36}
    assert {code: abi.rnr_delay_ps(code) / 1e9 for code in codes} == codes

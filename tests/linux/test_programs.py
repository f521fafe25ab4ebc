"""Reading real programs: what they print, and what they put on the wire."""

import contextlib
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, flow, one_switch

from testbed import api
from testbed.core import opcodes
from testbed.core.crossings import Crossing
from testbed.engine import codec
from testbed.engine import packet as engine
from testbed.engine.packet import Packet
from testbed.lab.curves import curve_of
from testbed.lab.programs import attribute
from testbed.linux.agent.flow_trackers import FlowKey, RoceTracker, TcpTracker
from testbed.linux.programs import outputs
from testbed.linux.programs.iperf3 import Iperf3
from testbed.linux.programs.perftest_command import split_evenly


def sample(name):
    return (ROOT / "tests/samples" / name).read_text()


@pytest.mark.parametrize("release", ["4.5", "26"])
def test_perftest_bandwidth_reads_alike_in_old_and_new_releases(release):
    text = sample(f"ib_write_bw-{release}.txt")
    row = outputs.perftest_result(text)
    assert (row["#bytes"], row["#iterations"]) == (62500, 16)
    assert row["BW average"] > 1
    assert len(outputs.perftest_queue_pairs(text)) == 1


@pytest.mark.parametrize("release", ["4.5", "26"])
def test_perftest_latency_reads_alike_in_old_and_new_releases(release):
    text = sample(f"ib_read_lat-{release}.txt")
    found = outputs.perftest_latencies_us(text)
    assert 40_000 < found["min"] <= found["p50"] <= found["p99"] <= found["max"] < 60_000
    assert found["max"] > outputs.perftest_result(text)["t_max"]  # which is the second worst


def test_a_missing_or_senseless_result_is_an_error_and_not_a_zero():
    text = sample("ib_read_lat-4.5.txt")
    header, row = text[: text.rindex("]") + 1], "\n 64 10 {0} {0} {0} {0} {0} {0} {0}\n"
    for broken in ("", header, header + "\n 64 10 1.0\n", header + row.format("inf")):
        with pytest.raises(outputs.UnreadableOutput):
            outputs.perftest_latencies_us(broken)


@given(st.integers(-600, 0), st.integers(0, 40), st.text(" \n[]#.0x9", max_size=6))
def test_damaged_output_is_read_or_refused(at, cut, damage):
    text = sample("ib_read_lat-4.5.txt")
    with contextlib.suppress(outputs.UnreadableOutput):
        damaged = text[:at] + damage + text[len(text) + at + cut :]
        assert min(outputs.perftest_latencies_us(damaged).values()) > 0


def test_ping_replies():
    replies = outputs.ping_replies(sample("ping.txt"), 5)
    assert outputs.ping_replies(sample("ping.txt"), 3) == replies[:3]
    assert len(replies) == 5
    assert sorted(round_trip for _, round_trip in replies)[2] == pytest.approx(33_800)


def test_a_lost_ping_is_not_made_up_for_once_its_numbers_wrap():
    line = sample("ping.txt").splitlines(keepends=True)[1]
    answered = [30_000, 60_000, 65_535, 65_537, 65_536, 70_000, 70_001]
    text = "".join(line.replace("seq=1 ", f"seq={number % 65536} ") for number in answered)
    assert len(outputs.ping_replies(text, 70_000)) == 6


def test_tcp_finishes_with_its_own_last_byte_though_iperf3_sends_on():
    tracker = TcpTracker()
    for at, acknowledged in enumerate([0, 3000, 6000, 9000], 1):
        tracker.delivered(struct.pack("!42xIBB", acknowledged, 0x50, 0x10), at)
    assert [tracker.reached_ns(size) for size in (6000, 6001)] == [3, 4]


def test_flows_between_the_same_hosts_each_get_their_own_packets():
    traffic = {
        "there": flow(kind="rxe"),
        "back": flow(kind="rxe", src="h2", dst="h1"),
        "ping": flow(kind="ping"),
        "urgent": flow(kind="ping", dscp=46),
    }
    there, back, ping, urgent = api.prepare(one_switch(2, traffic), {"backend": "hybrid"}).flows
    # Each rxe device numbers its queue pairs from 17.
    claims = [(there, [("h2", 17), ("h1", 18)]), (back, [("h1", 17), ("h2", 18)])]
    claims += [(each, [("h1", 0), ("h2", 0)]) for each in (ping, urgent)]
    seen = [("h1", "h2", 26, 17), ("h2", "h1", 26, 18), ("h2", "h1", 26, 17), ("h1", "h2", 26, 18)]
    seen += [("h1", "h2", 0, 0), ("h2", "h1", 46, 0)]
    crossings = [Crossing(a, b, "", None, 0, dscp, False, True, n) for a, b, dscp, n in seen]
    attribute(crossings, claims)
    assert [crossing.flow for crossing in crossings] == [0, 0, 1, 1, 2, 3]


@given(st.integers(1, 10**10))
def test_an_even_split_is_never_short_and_barely_over(size):
    count, piece = split_evenly(size, 65536, 5)
    assert count >= 5
    assert piece <= 65536
    assert size <= count * piece < size + count


def test_a_conversation_counts_bytes_in_order_and_repeats_across_the_psn_wrap():
    def frame(number):
        packet = Packet(
            engine.FlowKey(1, 2, 0xC000, 26, 17), opcodes.WRITE.only, (0xFFFFFE + number) & 0xFFFFFF
        )
        packet.load(1001)
        return codec.encode(packet, bytes(12), 1)[:60]

    tracker = RoceTracker()
    for at, (number, arrives) in enumerate([(0, 1), (1, 0), (2, 1), (1, 1), (2, 1), (2, 1)], 1):
        tracker.sent(frame(number), at)
        if arrives:
            tracker.delivered(frame(number), at)
    assert (tracker.bytes, tracker.retransmitted) == (3003, 3)
    assert (tracker.first_sent_ns, tracker.last_progress_ns) == (1, 5)


@given(st.lists(st.tuples(st.integers(0, 120), st.integers(1, 9000))), st.sets(st.integers(0, 99)))
def test_a_curve_holds_what_was_delivered_by_each_time(steps, times):
    curve = curve_of(steps, [*sorted(times), 120], total=20_000)
    for at, size in curve:
        assert size == min(sum(more for when, more in steps if when <= at), 20_000)


def test_a_long_conversation_keeps_few_steps_and_all_its_bytes():
    tracker, count = TcpTracker(), 400_000
    for number in range(count + 1):
        frame = struct.pack("!42xIBB", 1000 * number, 0x50, 0x10)
        tracker.delivered(frame, 10**18 + 1000 * number)
    steps = list(tracker.steps())
    assert len(steps) < 0.6 * count
    assert sum(size for _, size in steps) == tracker.bytes == 1000 * count
    half = sum(size for at, size in steps if at <= 10**18 + 500 * count)
    assert half == pytest.approx(500 * count, rel=1e-4)


def test_iperf3s_control_connection_is_none_of_the_traffic():
    driver = object.__new__(Iperf3)
    driver._src, driver._dst, driver._port, driver._data_port = "h1", "h2", 5000, 6000
    control = [FlowKey("h2", "h1", 7000, 5000), FlowKey("h1", "h2", 5000, 7000)]
    others = [
        FlowKey("h1", "h2", 5000, 6000),
        FlowKey("h3", "h2", 5000, 7000),
        FlowKey("h2", "h1", 0, 5000),
    ]
    assert [driver.is_overhead(key) for key in control + others] == [True] * 2 + [False] * 3

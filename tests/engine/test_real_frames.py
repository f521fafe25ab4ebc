"""What the modelled NIC does with the frames of real programs."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scapy.contrib.roce import AETH, BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from support import flow, one_switch

from testbed.api import prepare
from testbed.core import opcodes
from testbed.core.errors import BadInput
from testbed.core.units import MICROSECOND
from testbed.engine import codec, frames
from testbed.engine.network import Network
from testbed.engine.real.cable import Cable
from testbed.engine.real.watch import TcpWatch, Timebase, Watch
from testbed.engine.workload import Workload
from testbed.lab.hybrid.flow_table import FlowTable
from testbed.linux.agent import flow_trackers

MACS = bytes(range(12))
RECORDER = """
import testbed

class Mine(testbed.CongestionControl):
    def __init__(self):
        self.window_bytes = 2000

    def on_ack(self, now_us, acked_bytes, rtt_us, ecn):
        print("ack", acked_bytes, round(rtt_us))

    def on_loss(self, now_us):
        print("loss")
"""


def datagram(**ip):
    return Ether(MACS + b"\x08\x00") / IP(src="198.18.0.1", dst="198.18.0.2", **ip) / UDP() / b"x"


@given(st.integers(0, 255), st.integers(9, 255), st.integers(0, 0xFFFF), st.integers(1, 8))
def test_a_forwarded_frame_has_its_mark_and_a_right_checksum(tos, ttl, ip_id, hops):
    forwarded = frames.forwarded(bytes(datagram(tos=tos, ttl=ttl, id=ip_id)), MACS, 3, hops)
    assert forwarded == bytes(datagram(tos=tos | 3, ttl=ttl - hops, id=ip_id))


@given(st.integers(0, 3), st.integers(1, 63), st.integers(0, 0xFFFF))
def test_a_stamp_keeps_the_ecn_bits_and_the_checksum(ecn, dscp, ip_id):
    stamped = frames.stamped(bytes(datagram(tos=ecn, id=ip_id)), dscp, roce=False)
    assert stamped == bytes(datagram(tos=dscp << 2 | ecn, id=ip_id))


@given(st.binary(min_size=70, max_size=70), st.integers(0, 69), st.integers(1, 255), st.booleans())
def test_frames_with_one_signature_have_one_heading(noise, place, flip, as_roce):
    one = (bytes(datagram())[:36] + (b"\x12\xb7" if as_roce else b"") + noise)[:70]
    other = bytearray(one)
    other[place] ^= flip
    assert frames.signature_of(one)
    if signature := frames.signature_of(bytes(other)):
        same_heading = frames.heading_of(one) == frames.heading_of(bytes(other))
        assert (frames.signature_of(one) == signature) == same_heading


class Bench:
    def __init__(self, topology=None, **nic):
        scenario = one_switch(2, {"a": flow(kind="rxe")}, backend="hybrid", nic=nic)
        fabric = prepare(scenario | {"topology": topology or scenario["topology"]}).fabric
        workload = Workload(fabric, [], {n: int(n[1]) for n in fabric.nics}, 1)
        self.network = Network(fabric, workload.nics, 1)
        devices = {host: fabric.hosts[host].nics[0].device for host in ("h1", "h2")}
        ports = {host: self.network.nics[device] for host, device in devices.items()}
        self.hosts = {
            host: Cable(port, fabric.opposite(port.plan).mac, 100_000, 0)
            for host, port in ports.items()
        }
        cables = {devices[host]: cable for host, cable in self.hosts.items()}
        stamps = {device: {} for device in cables}
        self.table = FlowTable(self.network, workload, cables, stamps, Timebase(1000))

    def take(self, sender, frame):
        self.table.take(self.hosts[f"h{sender}"], [(0, 0, len(frame), None, frame)])

    def send(self, sender, transport, source_port=0xC000):
        host, ends = (
            self.hosts[f"h{sender}"],
            {"src": f"0.0.0.{sender}", "dst": f"0.0.0.{3 - sender}"},
        )
        link = Ether(host.gateway_mac + bytes(6) + b"\x08\x00")
        frame = link / IP(tos=106, **ends) / UDP(sport=source_port, dport=4791) / transport
        self.take(sender, bytes(frame))

    def write(self, psns, queue_pair=7, source_port=0xC000):
        for psn in psns:
            request = BTH(opcode=opcodes.WRITE.middle, dqpn=queue_pair, psn=psn) / bytes(1000)
            self.send(1, request, source_port)

    def answer(self, psn, syndrome=opcodes.ACK_SYNDROME, source_port=0xC000):
        ack = BTH(opcode=opcodes.ACKNOWLEDGE, dqpn=17, psn=psn) / AETH(syndrome=syndrome)
        self.send(2, ack, source_port)

    def arrivals(self):
        """In the next 10 us: the queue pair, the PSN, and whether it asks for an ACK."""
        self.network.clock.run_until(self.network.clock.now + 10 * MICROSECOND)
        received = [bytes(frame) for frame in self.hosts["h2"].outbox]
        self.hosts["h2"].outbox.clear()
        assert all(map(codec.icrc_is_right, received))
        return [(p.flow_key.dest_qp, p.psn, p.ack_request) for p in map(codec.decode, received)]


@pytest.fixture
def windowed(tmp_path):
    (tmp_path / "cc.py").write_text(RECORDER)
    return Bench(congestion_control={"name": f"{tmp_path}/cc.py:Mine"})


@given(st.binary(max_size=70), st.booleans())
def test_any_frame_is_delivered_or_dropped_with_a_cause(tail, as_roce):
    bench = Bench(congestion_control="hpcc")
    host = bench.hosts["h1"]
    head = host.gateway_mac + bytes(6) + b"\x08\x00"
    if as_roce:
        head += bytes(IP(src="0.0.0.1", dst="0.0.0.2") / UDP(dport=4791))
    bench.take(1, head + tail)
    bench.network.clock.run_until(10 * MICROSECOND)
    dropped = sum(lane.drops.get("no_route", 0) for lane in host.port.peer.lanes)
    assert (len(bench.hosts["h2"].outbox), dropped) == ((1, 0) if as_roce else (0, 1))


ROCE_FRAMES = st.tuples(
    st.sampled_from([1, 2]),
    st.integers(0, 0x17) | st.integers(0, 255),  # the opcode
    st.sampled_from([0, 1, 2, 2**23, 2**24 - 1]),  # the PSN
    st.booleans(),
    st.binary(max_size=24),
)


@given(
    st.sampled_from(["none", "dcqcn", "timely", "hpcc"]),
    st.sampled_from(["go_back_n", "out_of_order"]),
    st.lists(ROCE_FRAMES, min_size=1, max_size=12),
)
def test_any_talk_between_queue_pairs_gets_through_and_none_twice(control, recovery, talk):
    bench = Bench(congestion_control=control, recovery=recovery)
    clock = bench.network.clock
    for sender, opcode, psn, asks, rest in talk:
        host = bench.hosts[f"h{sender}"]
        ip = struct.pack("!BBH4xBBHII", 0x45, 107, 40 + len(rest), 64, 17, 0, sender, 3 - sender)
        udp_and_bth = struct.pack("!HH4xB3xII", 0xC000, 4791, opcode, 7, asks << 31 | psn)
        link = host.gateway_mac + bytes(6) + b"\x08\x00"
        bench.take(sender, link + ip + udp_and_bth + rest)
        clock.run_until(clock.now + 3 * MICROSECOND)
    clock.run_until(clock.now + 1000 * MICROSECOND)
    assert 0 < sum(len(host.outbox) for host in bench.hosts.values()) <= len(talk)


@given(st.binary(min_size=flow_trackers.HEADERS, max_size=flow_trackers.HEADERS), st.booleans())
def test_the_agent_and_the_model_agree_on_a_frames_ports_and_queue_pair(noise, as_roce):
    frame = bytearray(noise)
    frame[12:15] = b"\x08\x00\x45"
    if as_roce:
        frame[20:24], frame[36:38] = b"\0\0\x40\x11", (4791).to_bytes(2)
    heading, (ports, queue_pair) = (
        frames.heading_of(bytes(frame)),
        flow_trackers.ends_of(bytes(frame)),
    )
    assert int.from_bytes(ports) == heading.source_port << 16 | heading.dest_port
    assert heading.queue_pair == (int.from_bytes(queue_pair) if queue_pair else None)


@given(
    st.integers(0, 2**32 - 1),
    st.lists(
        st.tuples(
            st.sampled_from(
                [0, 0, 0, 0, -1460, -5000, 700, 2**29]
            ),  # from where the last one ended
            st.sampled_from([1460, 1460, 100, 0]),
            st.sampled_from([0, 0, 1, 1460, -1460]),  # from the last ACK
            st.sampled_from([0x10, 0x10, 0x02]),
        )
    ),
)
def test_a_tcp_tracker_counts_the_same_without_the_frames_that_it_is_spared(first, segments):
    def counts(kind):
        tracker, sequence, acknowledged = flow_trackers.TcpTracker(), first, first
        watch = kind(tracker, Timebase(1000))
        for now, (jump, size, more, flags) in enumerate(segments, 1):
            sequence, acknowledged = (sequence + jump) % 2**32, (acknowledged + more) % 2**32
            frame = struct.pack("!16xH20xIIBB", 40 + size, sequence, acknowledged, 0x50, flags)
            watch.sent(frame, now)
            watch.delivered(frame, now)
            sequence += size
        return tracker.first_sent_ns, tracker.retransmitted, tracker.bytes, list(tracker.steps())

    assert counts(TcpWatch) == counts(Watch)


def test_a_resent_segment_is_counted_after_gigabytes_that_the_tracker_was_spared():
    tracker, shown = flow_trackers.TcpTracker(), []
    tracker.sent = lambda *seen, sent=tracker.sent: (shown.append(seen), sent(*seen))
    watch, starts = TcpWatch(tracker, Timebase(1000)), range(0, 3 * 10**9, 60_000)
    for sequence in (*starts, starts[-2]):
        watch.sent(struct.pack("!16xH20xIIBB", 60_040, sequence, 0, 0x50, 0x10), 1)
    assert tracker.retransmitted == 1
    assert len(shown) < 10


def test_a_full_window_asks_for_the_ack_that_opens_it_across_the_psn_wrap(windowed, capsys):
    windowed.write([0xFFFFFE, 0xFFFFFF, 0, 1, 2])
    assert windowed.arrivals() == [(7, 0xFFFFFE, False), (7, 0xFFFFFF, True)]
    windowed.answer(0xFFFFFF)
    assert windowed.arrivals() == [(7, 0, False), (7, 1, True)]
    assert capsys.readouterr().out == "ack 2000 12\n"


@pytest.mark.parametrize("nak", [True, False])
def test_going_back_is_one_loss_and_replaces_what_has_not_left(windowed, capsys, nak):
    windowed.write(range(10, 20))
    windowed.arrivals()
    if nak:
        windowed.answer(10, opcodes.SEQUENCE_NAK)
        windowed.arrivals()
    windowed.write(range(10, 20))
    assert windowed.arrivals() == [(7, 10, False), (7, 11, True)]
    assert capsys.readouterr().out == "loss\n"


def test_queue_pairs_with_the_same_psns_are_told_apart_by_their_source_port(windowed):
    windowed.write(range(4), queue_pair=7, source_port=0xC001)
    windowed.write(range(4), queue_pair=8, source_port=0xC002)
    windowed.arrivals()
    windowed.answer(1, source_port=0xC002)
    assert windowed.arrivals() == [(8, 2, False), (8, 3, True)]


@pytest.mark.parametrize("control", ["none", "dcqcn"])
@pytest.mark.parametrize(("bonded", "packets", "is_open"), [(1, 128, 1), (1, 140, 0), (0, 128, 0)])
def test_one_queue_pairs_window_does_not_close_a_bonds_gate(control, bonded, packets, is_open):
    links = [["h1:a", "leaf:1"], ["h1:b", "leaf:2"], ["h2:a", "leaf:3"]]
    topology = {"hosts": ["h1", "h2"], "links": links, "bonds": {"h1": ["a", "b"]}}
    bench = Bench(topology if bonded else None, congestion_control=control)
    bench.write(range(packets))
    bench.network.clock.run_until(MICROSECOND // 10)
    assert bench.hosts["h1"].gates_to_refill(True) == [3] * is_open


def test_selective_repeat_is_refused_for_rxe():
    scenario = one_switch(2, {"a": flow(kind="rxe")}, backend="hybrid")
    with pytest.raises(BadInput, match="rxe has only go-back-N"):
        prepare(scenario, {"nic.recovery": "selective"})

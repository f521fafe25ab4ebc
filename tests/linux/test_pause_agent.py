"""The pause agent on one switch, with a pretended kernel and clock. It needs no root."""

import heapq
import itertools
import struct
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import flow, one_switch

from testbed.api import prepare
from testbed.core.pause import Pause
from testbed.linux.agent import gate, ingress, switch
from testbed.linux.agent.context import AgentContext
from testbed.linux.layout import Layout
from testbed.linux.netlink import QueueState, plug_request
from testbed.linux.tc import install
from testbed.linux.tc.elements import plug_number

SIZE, XOFF, XON = 1000, 5000, 2000
QUANTA, QUANTUM_NS = 1000, 5120  # at 100G and a time scale of 1,000
LOSSLESS, LOSSY = 26, 0


class Bench:
    """Stands for the loop, the netlink socket, the tap and the packet sockets of one switch."""

    def __init__(self, patch, **changes):
        pfc = {"xoff": XOFF, "xon": XON, "quanta": QUANTA}
        traffic = {"a": flow(src="h1-h2", dst="h3")}
        made = prepare(one_switch(3, traffic, switch={"pfc": pfc, **changes}), backend="kernel")
        self.fabric, self.now, self.timers, self.order = made.fabric, 0, [], itertools.count()
        self.layout = Layout(made.fabric, SimpleNamespace(id="0", slot=0), 1000, frozenset())
        self.pauses, self.requests, self.captured, self.kernel_packets = [], [], [], 1
        self.indexes, self.numbers = {}, itertools.count()
        for module in (gate, ingress, switch):
            patch.setattr(module, "now_ns", lambda: self.now)
        patch.setattr("socket.if_nametoindex", self.index_of)
        patch.setattr(ingress, "frame_sender", self.sender)
        patch.setattr(switch, "Tap", lambda *_: self)
        patch.setattr(switch, "namespaces", MagicMock())
        context = AgentContext(
            self.layout, self, dict.fromkeys(self.layout.ports_by_namespace, self)
        )
        self.lag = context.lag
        self.gates = {
            name: gate.Gate(context, queues)
            for name, queues in install.plan(self.layout, made.flows, peek=True).queues.items()
        }
        leaf = self.fabric.switches["leaf1"]
        self.monitor = switch.SwitchMonitor(context, leaf, self.gates, {})

    def index_of(self, device):
        return self.indexes.setdefault(device, len(self.indexes) + 1)

    def sender(self, device):
        [name] = (n for n, port in self.fabric.ports.items() if self.layout.veth(port) == device)
        return MagicMock(send=lambda frame: self.pauses.append((name, Pause.decode(frame).quanta)))

    def at(self, wall_ns, handler):
        heapq.heappush(self.timers, (wall_ns, next(self.order), handler))

    def wait(self, nanoseconds):
        until = self.now + nanoseconds
        while self.timers and self.timers[0][0] <= until:
            due, _, handler = heapq.heappop(self.timers)
            self.now = max(self.now, due)
            handler()
        self.now = until

    def watch(self, _, handler):
        self.on_readable = handler

    def fileno(self):
        return 0

    def read(self):
        while self.captured:
            yield self.captured.pop(0)

    read_all = read

    def has_frames(self):
        return bool(self.captured)

    def rest_until(self, _):
        pass

    def ask(self, request):
        self.requests.append(request)

    def queue(self, *_):
        return QueueState(0, self.kernel_packets, 0)

    def egress_of(self, *_):
        return self.gates["leaf1:h3"].ifindex

    def arrive(self, host="h1", dscp=LOSSLESS, ttl=64):
        port, addresses = self.fabric.ports[f"leaf1:{host}"], self.layout.addresses
        header = struct.pack("!BBHHHBBH", 0x45, dscp << 2, SIZE, next(self.numbers), 0, ttl, 17, 0)
        ends = addresses[host].packed + addresses["h3"].packed + bytes([0, 1, 0, 2])
        frame = port.mac + bytes(6) + b"\x08\x00" + header + ends
        self._show(self.layout.wire(port), frame)
        return frame

    def depart(self, frame):
        self._show(self.layout.veth(self.fabric.ports["leaf1:h3"]), frame)

    def pause_host(self, quanta, priority=3):
        frame = Pause(True, {priority: quanta}).encode(bytes(6))
        self.gates["h1:leaf1"].on_frame(frame, self.now)

    def host_is_blocked(self):
        ifindex = self.gates["h1:leaf1"].ifindex
        return self.requests[-1:] == [plug_request(ifindex, plug_number(3), block=True)]

    def crossings(self):
        self.monitor.freeze()
        return self.monitor.finish()

    def _show(self, device, frame):
        self.captured.append((self.now, self.index_of(device), SIZE, None, frame))
        self.on_readable()


@pytest.fixture
def bench(monkeypatch):
    return Bench(monkeypatch)


def test_xoff_goes_above_its_threshold_and_xon_at_its_own(bench):
    frames = [bench.arrive() for _ in range(XOFF // SIZE)]
    assert bench.pauses == []
    frames.append(bench.arrive())
    assert bench.pauses == [("leaf1:h1", {3: QUANTA})]
    for frame in frames[:3]:
        bench.depart(frame)
    assert len(bench.pauses) == 1
    bench.depart(frames[3])
    assert bench.pauses[1:] == [("leaf1:h1", {3: 0})]


def test_each_ingress_port_is_counted_apart_and_a_lossy_priority_never_pauses(bench):
    for _ in range(XOFF // SIZE):
        for host, dscp in itertools.product(("h1", "h2"), (LOSSLESS, LOSSY, LOSSY)):
            bench.arrive(host, dscp)
    assert bench.pauses == []
    bench.arrive("h2")
    assert bench.pauses == [("leaf1:h2", {3: QUANTA})]


@given(st.lists(st.booleans(), max_size=60))
def test_the_sender_is_paused_from_above_xoff_until_xon(arrivals):
    with pytest.MonkeyPatch.context() as patch:
        bench, queued, paused = Bench(patch), [], False
        for arrives in arrivals:
            if arrives or not queued:
                queued.append(bench.arrive())
            else:
                bench.depart(queued.pop(0))
            paused = len(queued) * SIZE > (XON if paused else XOFF)
            assert (bench.pauses[-1:] == [("leaf1:h1", {3: QUANTA})]) == paused
            assert bench.monitor.buffer.bytes == len(queued) * SIZE


def test_a_lasting_pause_is_repeated_at_half_its_time(bench):
    for _ in range(6):
        bench.arrive()
    bench.wait(2 * QUANTA * QUANTUM_NS)
    assert bench.pauses == [("leaf1:h1", {3: QUANTA})] * 5


@pytest.mark.parametrize(("kernel_packets", "last_quanta"), [(0, 0), (6, QUANTA)])
def test_packets_that_tc_dropped_unseen_do_not_hold_xoff(bench, kernel_packets, last_quanta):
    for _ in range(6):
        bench.arrive()
    bench.kernel_packets = kernel_packets
    bench.wait(10**9)
    assert bench.pauses[-1] == ("leaf1:h1", {3: last_quanta})
    assert sum(crossing.dropped for crossing in bench.crossings()) == 6 - kernel_packets


def test_what_overflows_the_buffer_or_has_no_time_to_live_is_dropped_and_not_held(monkeypatch):
    bench = Bench(monkeypatch, flow_control="none", buffer=20 * SIZE)
    for ttl in [64] * 23 + [1]:
        bench.arrive(ttl=ttl)
    [crossing] = bench.crossings()
    assert (crossing.dropped, bench.monitor.buffer.peak, bench.pauses) == (4, 20 * SIZE, [])
    assert bench.gates["leaf1:h1"].counts.drops == {"no_route": 1}


def test_a_departure_with_no_arrival_is_a_lost_frame(bench):
    bench.depart(frame := bench.arrive())
    assert bench.lag.lost_frames == 0
    bench.depart(frame)
    assert bench.lag.lost_frames == 1


def test_a_packet_that_another_ports_has_overtaken_is_neither_dropped_nor_lost(bench):
    frames = [bench.arrive(host) for host in ("h1", "h2", "h2", "h1")]
    for number in (0, 3, 1, 2):
        bench.depart(frames[number])
    assert (bench.lag.lost_frames, bench.monitor.buffer.bytes) == (0, 0)
    assert [crossing.dropped for crossing in bench.crossings()] == [0, 0]


@pytest.mark.parametrize(("host", "later_ns"), [("h1", 0), ("h2", 10**9)])
def test_a_packet_that_cannot_have_been_overtaken_was_dropped(bench, host, later_ns):
    bench.arrive("h1")
    bench.wait(later_ns)
    bench.depart(bench.arrive(host))
    assert bench.monitor.buffer.bytes == 0
    assert sum(crossing.dropped for crossing in bench.crossings()) == 1


def test_a_port_obeys_after_its_response_time_and_resumes_when_the_quanta_run_out(bench):
    response_ns = bench.layout.wall_ns(bench.fabric.ports["h1:leaf1"].qos.pause_response_ps)
    bench.pause_host(QUANTA * 10)
    bench.wait(response_ns // 2)
    assert not bench.host_is_blocked()
    bench.wait(response_ns // 2 + 9 * QUANTA * QUANTUM_NS)
    assert bench.host_is_blocked()
    bench.wait(QUANTA * QUANTUM_NS)
    assert not bench.host_is_blocked()
    paused_ps = bench.gates["h1:leaf1"].counts.priorities[3].paused_ps
    assert paused_ps == 10 * QUANTA * QUANTUM_NS


def test_xon_or_a_dead_link_ends_a_pause_and_a_lossy_priority_ignores_one(bench):
    bench.pause_host(65535, priority=0)
    bench.wait(10**7)
    assert bench.requests == []
    for end in (lambda: bench.pause_host(0), lambda: bench.gates["h1:leaf1"].set_link(down=True)):
        bench.pause_host(65535)
        bench.wait(10**7)
        assert bench.host_is_blocked()
        end()
        bench.wait(10**7)
        assert not bench.host_is_blocked()


def test_a_pause_that_is_obeyed_late_shows_as_lag(bench):
    bench.pause_host(QUANTA)
    bench.now = bench.timers[0][0] + 777
    bench.wait(0)
    assert bench.lag.take().worst_lag_ns == 777
    assert bench.lag.worst_lag_ns == 0

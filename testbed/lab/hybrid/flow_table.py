"""Gives each frame from a real host its flow in the model."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from ipaddress import IPv4Address, IPv4Network
from typing import NamedTuple

from testbed.core import pause
from testbed.core.wire import ROCE_PORT
from testbed.engine import frames
from testbed.engine.frames import FrameHeaders
from testbed.engine.network import Network
from testbed.engine.packet import FlowKey, Packet
from testbed.engine.pausing import pausing_of
from testbed.engine.real.backlog import Backlog
from testbed.engine.real.cable import Cable
from testbed.engine.real.demux import Demux
from testbed.engine.real.stream import Exit, Stream
from testbed.engine.real.watch import TcpWatch, Timebase, Watch
from testbed.engine.transport.notifier import Notifier
from testbed.engine.workload import Workload
from testbed.fabric.graph import Nic
from testbed.fabric.nic_choice import NicPair, failed_over
from testbed.fabric.routing import Reachability
from testbed.lab.hybrid.rate_limiter import CongestionPolicy, RateLimiter
from testbed.lab.hybrid.resequencer import Resequencer
from testbed.linux.agent import flow_trackers
from testbed.linux.tap import CapturedFrame

_CONTROL = pause.ETHERTYPE.to_bytes(2)
_MOST_REMEMBERED = 500


_Key = tuple[str, FrameHeaders, int]  # the sending NIC or bond, the headers and the PCP


class _BondedStream(NamedTuple):
    home: NicPair  # the members that it uses while they have a path
    members: NicPair
    limiter: RateLimiter | None


class FlowTable:
    def __init__(
        self,
        network: Network,
        workload: Workload,
        cables: Mapping[str, Cable],
        stamps: Mapping[str, Mapping[str, int]],
        timebase: Timebase,
    ) -> None:
        """Both maps are by NIC or bond. `stamps` has the DSCP for unmarked packets, by prefix."""
        self.trackers: flow_trackers.FlowTrackers = {}
        self.flow_keys: list[FlowKey] = []
        self.streams: list[Stream] = []  # with those that have failed over
        self._watches: dict[flow_trackers.FlowTracker, Watch] = {}
        self._current: dict[_Key, Stream] = {}
        self._bonded: dict[_Key, _BondedStream] = {}
        self._network, self._workload, self._cables = network, workload, cables
        self._stamps, self._timebase = stamps, timebase
        self._names = {nic.address.to_bytes(4): nic.plan.device for nic in workload.nics.values()}
        self._unanswered: dict[tuple[str, str], list[RateLimiter]] = defaultdict(list)
        self._sorters = self._new_sorters()
        self._members = dict(cables)  # also has a cable for each other member of a bond
        for name, cable in cables.items():
            for member in network.fabric.nics[name].bond[1:]:
                self._members[member] = cable.for_bond_member(network.nics[member])
        self._intact = self._reachability = Reachability(network.fabric)
        self._move_synthetic, network.on_reroute = network.on_reroute, self._fail_over

    def take(self, cable: Cable, captured: Iterable[CapturedFrame]) -> None:
        """Puts the frames that a host has sent into its modelled NIC."""
        self._sorters[cable].take(captured)

    def _stream_for(self, src: str, frame: bytes, pcp: int, at: int) -> Stream | None:
        """Returns None for a control frame, which the NIC sends by itself if it is a pause."""
        if frame[12:14] == _CONTROL:
            if asked := pause.Pause.decode(frame):
                send = partial(pausing_of(self._cables[src].port).send, asked)
                self._network.clock.call_at(at, send)
            return None
        heading = frames.heading_of(frame)
        if heading.is_ipv4 and not heading.dscp:
            heading = heading._replace(dscp=self._stamp(src, IPv4Address(heading.dst)))
        if (key := (src, heading, pcp)) not in self._current:
            self._current[key] = self._connect(key, frame)
            self.streams.append(self._current[key])
        return self._current[key]

    def hand_over(self, flow_keys: Mapping[str, FlowKey]) -> None:
        """Delivers flows that begin inside the model to real programs, by host."""
        for name, flow_key in flow_keys.items():
            device = self._network.fabric.hosts[name].nics[0].device
            flow_key.receiver = Exit(self._cables[device], None)

    def trim(self) -> None:
        """Forgets connections when there are many. One in use is found again by its next frame."""
        if len(self.flow_keys) > _MOST_REMEMBERED:
            # A queue pair's stream holds its congestion control, and the others hold only counts.
            self._current = {key: s for key, s in self._current.items() if s.flow_key.roce}
            self._bonded = {key: b for key, b in self._bonded.items() if key in self._current}
            self.streams = list(self._current.values())
            self.flow_keys.clear()
            self.trackers.clear()
            self._watches.clear()
            self._sorters = self._new_sorters()

    def _new_sorters(self) -> dict[Cable, Demux]:
        return {
            cable: Demux(self._timebase, partial(self._stream_for, name))
            for name, cable in self._cables.items()
        }

    def _stamp(self, src: str, dst: IPv4Address) -> int:
        stamps = self._stamps[src].items()
        return next((dscp for prefix, dscp in stamps if dst in IPv4Network(prefix)), 0)

    def _fail_over(self, reachability: Reachability) -> None:
        """Forgets the streams that must change members, so that their next frames start anew."""
        self._move_synthetic(reachability)
        self._reachability = reachability
        for key, bonded in list(self._bonded.items()):
            if self._live_members(key, bonded.home) != bonded.members:
                del self._bonded[key], self._current[key]
                if bonded.limiter:
                    bonded.limiter.retire()
        self._sorters = self._new_sorters()

    def _connect(self, key: _Key, first: bytes) -> Stream:
        src, heading, _ = key
        roce = heading.queue_pair is not None
        connection = heading.dest_port if heading.queue_pair is None else heading.queue_pair
        flow_key = FlowKey(heading.src, heading.dst, heading.source_port, heading.dscp, connection)
        flow_key.roce = roce
        self.flow_keys.append(flow_key)
        if not (home := self._home_members(key)):
            return Stream(flow_key, self._cables[src], Exit(None, None))
        sender, receiver = members = self._live_members(key, home)
        flow_key.route(sender, receiver, heading.dest_port)
        way_out = Exit(self._cables.get(receiver.device), self._watch_for(first))
        stream = Stream(flow_key, self._members[sender.name], way_out)
        limiter = self._limit_rate(stream, sender, receiver, way_out) if roce else None
        if sender.bond or receiver.bond:
            self._bonded[key] = _BondedStream(home, members, limiter)
        return stream

    def _watch_for(self, first: bytes) -> Watch | None:
        """Returns the one watch of a frame's connection, which may have had other streams."""
        first = first.ljust(flow_trackers.HEADERS, b"\0")
        ends = flow_trackers.ends_of(first)
        tracker = flow_trackers.tracker_for(self.trackers, self._names, first, *ends)
        if tracker is None:
            return None
        kind = TcpWatch if isinstance(tracker, flow_trackers.TcpTracker) else Watch
        return self._watches.setdefault(tracker, kind(tracker, self._timebase))

    def _home_members(self, key: _Key) -> NicPair | None:
        """Hashes a stream to its NICs, or returns None if no switch would forward it there."""
        (src, heading, _), fabric, paths = key, self._network.fabric, self._intact
        dst = self._names.get(heading.dst.to_bytes(4))
        if dst is None or heading.mac != self._cables[src].gateway_mac:
            return None
        senders, receivers = (fabric.bond_of(fabric.nics[name]) for name in (src, dst))
        pairs = [(one, other) for one in senders for other in paths.nearest(one, receivers)]
        if not pairs:
            return None
        pair = random.Random(self._hash_key(key)).choice(pairs) if pairs[1:] else pairs[0]
        return pair if heading.ttl >= (paths.distance(*pair) or 0) else None

    def _live_members(self, key: _Key, home: NicPair) -> NicPair:
        return failed_over(self._network.fabric, home, self._reachability, self._hash_key(key))

    def _hash_key(self, key: _Key) -> str:
        src, heading, _ = key
        dst = self._names[heading.dst.to_bytes(4)]
        return f"{self._network.seed} {src} {dst} {heading.source_port} {heading.dest_port}"

    def _limit_rate(self, stream: Stream, src: Nic, dst: Nic, way_out: Exit) -> RateLimiter:
        hand_over: Callable[[Packet, int], None] = way_out.receive
        if dst.settings.reorder_window:
            hand_over = Resequencer(dst.settings, self._network.clock, hand_over).receive
        policy = CongestionPolicy(
            partial(self._workload.controls.make, src) if src.settings.congestion_control else None,
            partial(self._notifier, stream.flow_key, src, dst),
            self._unanswered[src.device, dst.device],
            self._unanswered[dst.device, src.device],
        )
        return RateLimiter(stream, self._workload.nics[src.name], policy, hand_over)

    def _notifier(self, data: FlowKey, src: Nic, dst: Nic, sender: Backlog) -> Notifier:
        port, cnps = self._network.nics[dst.name], None
        if dst.settings.cnp_interval_ps is not None:
            cnps = FlowKey(
                data.dst, data.src, data.source_port, dst.settings.cnp_dscp, data.dest_qp
            )
            cnps.route(dst, src, ROCE_PORT)
            cnps.receiver = sender
            self.flow_keys.append(cnps)
        notifier = Notifier(port.nic, cnps)
        port.attend()
        return notifier

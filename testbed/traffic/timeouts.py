"""The retransmission timeout of `nic.timeout: auto`."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from operator import attrgetter

from testbed.fabric.graph import Fabric
from testbed.model.faults import LinkDown, PauseStorm, SlowReceiver
from testbed.model.flows import Flow
from testbed.model.units import NEVER, SECOND
from testbed.model.wire import transmission_ps
from testbed.scenario.traffic import Entry, Roce, Rxe, Stream
from testbed.traffic.patterns import Transfer
from testbed.traffic.ways import Way, Ways

_RXE_PACKETS_PER_ACK = 64
_OWN_LOWEST_BPS = 10**6  # taken as the floor of a control that states none, as mlx5's DCQCN has
# Turns for this many make a timeout of about hardware's 67 ms at 100 Gb/s.
_MOST_DISTANT_RIVALS = 4096
_HARDWARES_PS = 4_096_000 << 14
_LONGEST_PS = 10**18


class Timeouts:
    """Twice the longest that a sender should wait for an ACK when nothing is lost.

    That is the round trip, a full buffer at the slowest link, and a turn for each rival, who may
    send a burst for one ACK and overrun XOFF by its headroom. Hardware's usual 67 ms would make
    a single lost tail last for minutes in a slowed lab.
    """

    def __init__(
        self, fabric: Fabric, entries: Mapping[str, Entry], groups: Mapping[str, list[Transfer]]
    ) -> None:
        self._hosts = fabric.hosts
        between = Ways(fabric).between
        self.ways = {
            group: [between(t.src, t.dst) if t.dst else None for t in transfers]
            for group, transfers in groups.items()
        }
        in_use = {way for ways in self.ways.values() for way in ways if way}
        self._slowest_in_use = min((way.rate_bps for way in in_use), default=0)
        slow = [fault for fault in fabric.faults if isinstance(fault, SlowReceiver)]
        self._slowest_receiver = min((fault.rate_bps for fault in slow), default=NEVER)
        self._outage_ps = _longest_outage_ps(fabric)
        self._queue_pairs: Counter[str] = Counter()
        self._all_queue_pairs = 0
        for group, transfers in groups.items():
            self._count_rivals(fabric, entries[group], transfers)

    def of(self, src: str, dst: str | None, way: Way | None, like: Flow) -> int:
        """`like` gives the verb, the payload and the kind."""
        nic, payload, rxe = self._hosts[src].nic, like.payload, like.uses_rxe
        reads = like.verb == "read"
        timing = self._hosts[dst].nic if dst and reads else nic
        if timing.timeout_ps or dst is None or way is None:
            return timing.timeout_ps or 0
        rate, rivals = way.rate_bps, self._queue_pairs[src] + self._queue_pairs[dst]
        if way.lossless:
            # Pauses spread, so any flow can be held up behind any other.
            rate = self._slowest_in_use
            rivals = max(rivals, min(self._all_queue_pairs, _MOST_DISTANT_RIVALS))
        rate = min(rate, self._slowest_receiver)
        burst = payload * (_RXE_PACKETS_PER_ACK if rxe else nic.ack_every)
        waiting = transmission_ps(way.buffer + rivals * (burst + way.overrun), rate)
        if (rxe or reads) and (control := nic.congestion_control):
            # These timers also run while the congestion control holds packets back.
            lowest = getattr(control, "min_rate_bps", _OWN_LOWEST_BPS)
            waiting += transmission_ps(payload * nic.ack_every, lowest)
        outlasting = min(2 * self._outage_ps // (timing.retries + 1), _HARDWARES_PS)
        return min(max(2 * (2 * way.crossing_ps + waiting), outlasting), _LONGEST_PS)

    def _count_rivals(self, fabric: Fabric, entry: Entry, transfers: list[Transfer]) -> None:
        qps = entry.qps if isinstance(entry, Roce | Rxe) else 1
        ends = Counter(t.src for t in transfers) + Counter(t.dst for t in transfers if t.dst)
        at_once = len(transfers)
        if isinstance(entry, Stream) and (entry.file or entry.pattern == "poisson"):
            at_once = _most_at_once(fabric, transfers)
        self._queue_pairs.update({host: min(count, at_once) * qps for host, count in ends.items()})
        self._all_queue_pairs += min(ends.total(), 2 * at_once) * qps


def _longest_outage_ps(fabric: Fabric) -> int:
    """Of those that end, with the time that a watchdog then goes on dropping."""
    lengths = [0]
    for fault in fabric.faults:
        if isinstance(fault, LinkDown | PauseStorm) and fault.stop_ps:
            watchdog = fabric.opposite(fabric.ports[fault.port]).qos.watchdog
            lengths.append(
                fault.stop_ps - fault.start_ps + (watchdog.restore_ps if watchdog else 0)
            )
    return max(lengths)


def _most_at_once(fabric: Fabric, transfers: Sequence[Transfer]) -> int:
    """If each host sent, and received, one flow after another at its link's rate."""
    per_byte = {name: 8 * SECOND / host.port.rate_bps for name, host in fabric.hosts.items()}
    sending, receiving = dict.fromkeys(per_byte, 0.0), dict.fromkeys(per_byte, 0.0)
    starts, finishes = [], []
    for src, dst, size, start, *_ in sorted(transfers, key=attrgetter("start_ps")):
        starts.append(start)
        if size and dst:
            sent = sending[src] = max(sending[src], start) + size * per_byte[src]
            received = receiving[dst] = max(receiving[dst], start) + size * per_byte[dst]
            finishes.append(max(sent, received))
    finishes.sort()
    return max(1, *(n - bisect_right(finishes, start) for n, start in enumerate(starts, 1)))

"""Computes a flow's ideal completion time: alone on its paths, without congestion control."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

from testbed.core.flows import Flow, Verb
from testbed.core.nic_models import NicModel
from testbed.core.opcodes import MOST_READS
from testbed.core.units import SECOND
from testbed.core.wire import AETH, FRAME_OVERHEAD, RETH, ROCE_HEADERS, TELEMETRY
from testbed.extensions.infiniband import model as infiniband
from testbed.extensions.uet.model import ACK_FRAME, REQUEST_HEADERS
from testbed.results.paths import FlowPaths, Hop, Path

_TCP_HEADERS = 66
_LARGEST_MESSAGE = 2**30

# When a frame is ready and its bytes on the wire, then the bytes and frames that directly follow.
_Train = tuple[float, int, int, int]


class _Framing(NamedTuple):
    payload: int
    every: int  # header bytes
    first: int  # more of them, in a message's first frame
    last: int  # and in its last, unless that is also the first
    reply: int  # an ACK, or a READ's request
    interval_ps: int = 0  # the least from one message to the next
    answer_ps: int = 0  # from a READ's request to its response


def ideal_fct_ps(
    flow: Flow, size: int, taken: FlowPaths, with_telemetry: bool, nics: Sequence[NicModel]
) -> float:
    """Returns the time from the flow's start to the last ACK, or for READ to the last data.

    `nics` are those of the data's sender and receiver.
    """
    requester, responder = reversed(nics) if flow.verb == "read" else nics
    framing = _framing(
        flow.kind,
        flow.verb,
        flow.payload,
        with_telemetry,
        requester.message_interval_ps,
        responder.ack_ps,
    )
    return requester.post_ps + responder.ack_ps + _on_the_wire_ps(flow, size, taken, framing)


def _on_the_wire_ps(flow: Flow, size: int, taken: FlowPaths, framing: _Framing) -> float:
    request = [(0.0, framing.reply, 0, 0)]
    if flow.qps == 1 and flow.verb != "read":  # Most flows are, and this is quicker.
        trains = _trains(flow, size, framing, taken.busiest, taken.back[0])
        return _arrival(trains, taken.busiest) + _arrival(request, taken.back[0])
    count = min(flow.qps, size)
    onward, back = ((paths * count)[:count] for paths in (taken.onward, taken.back))
    shares = [_trains(flow, (size + n) // count, framing, onward[n], back[n]) for n in range(count)]
    starts = _arrivals([request] * count, back) if flow.verb == "read" else [0.0] * count
    if flow.rate_bps or flow.gap_ps:  # Paced queue pairs keep the distance of their first frames.
        free_at: dict[Hop, float] = {}  # by the sender's NIC
        for n, (nic, *_) in enumerate(onward):
            starts[n] = max(starts[n], free_at.get(nic, 0.0))
            free_at[nic] = starts[n] + shares[n][0][1] * nic.ps_per_byte
    shares = [[(at + t[0], *t[1:]) for t in s] for at, s in zip(starts, shares, strict=True)]
    if flow.verb == "read":
        return max(_arrivals(shares, onward))
    acks = [[(at, framing.reply, 0, 0)] for at in _arrivals(shares, onward)]
    return max(_arrivals(acks, back))


@cache
def _framing(
    kind: str, verb: Verb, payload: int, with_telemetry: bool, interval_ps: int, answer_ps: int
) -> _Framing:
    if kind == "iperf3":
        headers = FRAME_OVERHEAD + _TCP_HEADERS
        return _Framing(payload, headers, 0, 0, headers)
    if kind == "uet":
        return _Framing(payload, FRAME_OVERHEAD + REQUEST_HEADERS, 0, 0, FRAME_OVERHEAD + ACK_FRAME)
    headers = FRAME_OVERHEAD + ROCE_HEADERS + with_telemetry * TELEMETRY
    if kind == "ib":
        headers = infiniband.HEADERS
    if verb == "read":
        return _Framing(payload, headers, AETH, AETH, headers + RETH, interval_ps, answer_ps)
    return _Framing(payload, headers, RETH * (verb == "write"), 0, headers + AETH, interval_ps)


def _pace(flow: Flow) -> float:
    """Returns the picoseconds for a byte that `rate` leaves each queue pair."""
    return 8 * SECOND * flow.qps / flow.rate_bps if flow.rate_bps else 0.0


def _trains(flow: Flow, size: int, framing: _Framing, onward: Path, back: Path) -> list[_Train]:
    """Lists one queue pair's frames. Only a few can set the time; the rest keep links busy."""
    message, line = flow.message or _LARGEST_MESSAGE, onward[0].ps_per_byte
    pace = max(_pace(flow), line)
    if size <= message:
        return _message(size, framing, pace)
    earlier, rest = divmod(size - 1, message)
    whole, final = _message(message, framing, pace), _message(rest + 1, framing, pace)
    last_at, last_bytes, _, _ = whole[-1]
    period = last_at + max(last_bytes * pace, last_bytes * line + flow.gap_ps)
    period = max(period, framing.interval_ps)
    at_once = 1 if flow.gap_ps else MOST_READS
    read_ps = 0.0  # for one whole READ, from its request on
    if flow.verb == "read" and flow.message:
        response = _message(message, framing, _pace(flow))
        read_ps = _arrival([(0.0, framing.reply, 0, 0)], back) + _arrival(response, onward)
        read_ps += framing.answer_ps
    cycle = max(read_ps + flow.gap_ps, at_once * period)
    wire = sum(head + following for _, head, following, _ in whole)
    frames = sum(1 + following for _, _, _, following in whole)
    trains: list[_Train] = []
    firsts = sorted({0, earlier - earlier % at_once, earlier - 1, earlier, earlier + 1})
    for first, end in pairwise(firsts):
        start = first // at_once * cycle + first % at_once * period
        if end - first > 1:
            head = whole[0][1]
            trains.append((start, head, wire * (end - first) - head, frames * (end - first) - 1))
        else:
            part = final if first == earlier else whole
            trains += [(start + at, head, more, number) for at, head, more, number in part]
    return trains


def _message(size: int, framing: _Framing, ps_per_byte: float) -> list[_Train]:
    payload, every, first, last = framing[:4]
    full_frames, rest = divmod(size - 1, payload)
    full, end = payload + every, (rest + 4) // 4 * 4 + every  # Payloads are padded to words.
    if not full_frames:
        return [(0, end + first, 0, 0)]
    before_end = first + full_frames * full
    ending = (before_end * ps_per_byte, end + last, 0, 0)
    if full_frames == 1:
        return [(0, full + first, 0, 0), ending]
    middle = full_frames - 2
    last_full = ((before_end - full) * ps_per_byte, full, 0, 0)
    return [(0, full + first, middle * full, middle), last_full, ending]


def _arrivals(shares: list[list[_Train]], paths: list[Path]) -> list[float]:
    """Returns when each queue pair's last frame has crossed its path, stored and forwarded."""
    if len(paths) == 1:
        return [_arrival(shares[0], paths[0])]
    times = [[train[0] for train in trains] for trains in shares]
    # Frames that are ready together go by their place, as the host serves queue pairs in turn.
    places = [list(accumulate((1 + train[3] for train in trains), initial=0)) for trains in shares]
    for step in range(max(map(len, paths))):
        queues: dict[Hop, list[tuple[float, int, int, int]]] = {}
        for pair, path in enumerate(paths):
            if step < len(path):
                own = ((at, places[pair][n], pair, n) for n, at in enumerate(times[pair]))
                queues.setdefault(path[step], []).extend(own)
        for hop, queue in queues.items():
            free = 0.0
            for _, turn in groupby(sorted(queue), key=itemgetter(1)):
                behind = 0
                for at, _, pair, number in turn:
                    _, head, following, frames = shares[pair][number]
                    free = max(at, free) + (head + hop.tag_bytes) * hop.ps_per_byte
                    times[pair][number] = free + hop.delay_ps
                    behind += following + frames * hop.tag_bytes
                free += behind * hop.ps_per_byte
    return [own[-1] for own in times]


def _arrival(trains: list[_Train], path: Path) -> float:
    """Returns the same as `_arrivals` for one queue pair, several times as fast."""
    free = [0.0] * len(path)
    for at, head, following, frames in trains:
        for step, (_, per_byte, delay, tag, _, _) in enumerate(path):
            at = (at if at > free[step] else free[step]) + (head + tag) * per_byte
            free[step] = at + (following + frames * tag) * per_byte
            at += delay
    return at

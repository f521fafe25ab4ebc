"""How long a flow would take alone on its paths, without congestion control."""

from itertools import accumulate, groupby
from operator import itemgetter
from typing import NamedTuple

from testbed.model.flows import Flow
from testbed.model.units import SECOND
from testbed.model.wire import AETH, FRAME_OVERHEAD, RETH, ROCE_HEADERS, TELEMETRY
from testbed.results.paths import Hop, Path, Taken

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


def alone_ps(flow: Flow, size: int, taken: Taken, with_telemetry: bool) -> float:
    """From the first bit sent to the last one received, which is an ACK's except for READ."""
    framing = _framing(flow, with_telemetry)
    count = min(flow.qps, size)
    line = taken.busiest[0].ps_per_byte
    shares = [_trains(flow, (size + n) // count, framing, line) for n in range(count)]
    onward, back = ((paths * count)[:count] for paths in (taken.onward, taken.back))
    if flow.verb == "read":
        asked = _arrivals([[(0, framing.reply, 0, 0)]] * count, back)
        shares = [[(at + t[0], *t[1:]) for t in s] for at, s in zip(asked, shares, strict=True)]
        return max(_arrivals(shares, onward))
    acks = [[(at, framing.reply, 0, 0)] for at in _arrivals(shares, onward)]
    return max(_arrivals(acks, back))


def _framing(flow: Flow, with_telemetry: bool) -> _Framing:
    if flow.kind == "iperf3":
        headers = FRAME_OVERHEAD + _TCP_HEADERS
        return _Framing(flow.payload, headers, 0, 0, headers)
    headers = FRAME_OVERHEAD + ROCE_HEADERS + with_telemetry * TELEMETRY
    if flow.verb == "read":
        return _Framing(flow.payload, headers, AETH, AETH, headers + RETH)
    return _Framing(flow.payload, headers, RETH * (flow.verb == "write"), 0, headers + AETH)


def _trains(flow: Flow, size: int, framing: _Framing, line_ps_per_byte: float) -> list[_Train]:
    """One queue pair's frames. Only a few can set the time; the rest just keep links busy."""
    message = flow.message or _LARGEST_MESSAGE
    earlier, rest = divmod(size - 1, message)
    pace = 8 * SECOND * flow.qps / flow.rate_bps if flow.rate_bps else 0.0
    # Between gaps, the queue pairs take turns.
    turn = max(pace, line_ps_per_byte * flow.qps) if flow.gap_ps else pace
    final = _message(rest + 1, framing, turn)
    if not earlier:
        return final
    whole = _message(message, framing, turn)
    last_at, last_bytes, _, _ = whole[-1]
    period = last_at + max(last_bytes * pace, last_bytes * line_ps_per_byte + flow.gap_ps)
    trains = []
    if earlier > 1:
        wire = sum(head + following for _, head, following, _ in whole)
        frames = sum(1 + following for _, _, _, following in whole)
        head = whole[0][1]
        trains.append((0.0, head, wire * (earlier - 1) - head, frames * (earlier - 1) - 1))
    for number, part in ((earlier - 1, whole), (earlier, final)):
        trains += [(number * period + at, head, more, n) for at, head, more, n in part]
    return trains


def _message(size: int, framing: _Framing, ps_per_byte: float) -> list[_Train]:
    payload, every, first, last, _ = framing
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
    """When each queue pair's last frame has crossed its path, stored and forwarded in order."""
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
    """The same for one queue pair, several times as fast."""
    free = [0.0] * len(path)
    for at, head, following, frames in trains:
        for step, (_, per_byte, delay, tag, _, _) in enumerate(path):
            at = (at if at > free[step] else free[step]) + (head + tag) * per_byte
            free[step] = at + (following + frames * tag) * per_byte
            at += delay
    return at

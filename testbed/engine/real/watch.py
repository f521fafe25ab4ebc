"""Shows a real connection's frames to the tracker that follows it."""

from typing import Protocol

from testbed.core.units import NEVER

_WATCHED_BYTES = 60
# Offsets in a frame of TCP over IPv4.
_IP_LENGTH, _SEQUENCE, _ACKNOWLEDGED, _TCP_LENGTH, _TCP_FLAGS = 16, 38, 42, 46, 47
_IP_HEADER, _ACK_FLAG, _SEQUENCE_NUMBERS = 20, 0x10, 2**32


class Tracker(Protocol):
    """Follows a connection from its frames. Times are wall-clock nanoseconds."""

    retransmitted: int

    def sent(self, frame: bytes, at_ns: int) -> None: ...

    def delivered(self, frame: bytes, at_ns: int) -> None: ...


class Timebase:
    """Converts between the model's time and the wall clock, once that has been set."""

    def __init__(self, time_scale: int) -> None:
        self.epoch_ns = 0
        self._time_scale = time_scale

    def wall_ns(self, scenario_ps: int) -> int:
        return self.epoch_ns + (scenario_ps * self._time_scale + 999) // 1000

    def scenario_ps(self, wall_ns: int) -> int:
        return (wall_ns - self.epoch_ns) * 1000 // self._time_scale


class Watch:
    """Shows its tracker every frame."""

    def __init__(self, tracker: Tracker, timebase: Timebase) -> None:
        self._tracker, self._timebase = tracker, timebase

    def sent(self, frame: bytes, now: int) -> None:
        self._tracker.sent(_padded(frame), self._timebase.wall_ns(now))

    def delivered(self, frame: bytes, now: int) -> None:
        self._tracker.delivered(_padded(frame), self._timebase.wall_ns(now))


class TcpWatch(Watch):
    """Spares its tracker, which is interpreted, the frames that would change none of its counts."""

    def __init__(self, tracker: Tracker, timebase: Timebase) -> None:
        super().__init__(tracker, timebase)
        self._new_from = self._last_ack = NEVER
        self._unshown: bytes | None = None  # the last of a run of new data

    def sent(self, frame: bytes, now: int) -> None:
        frame = _padded(frame)
        headers = _IP_HEADER + (frame[_TCP_LENGTH] >> 4) * 4
        sequence = _word(frame, _SEQUENCE)
        end = sequence + (_word(frame, _IP_LENGTH) >> 16) - headers
        if end <= sequence:
            return
        # The tracker must see a frame in each quarter of the numbers, to tell ahead from behind.
        if sequence == self._new_from and sequence >> 30 == end >> 30:
            self._new_from, self._unshown = end, frame
            return
        if self._unshown is not None:
            Watch.sent(self, self._unshown, now)
            self._unshown = None
        resent = self._tracker.retransmitted
        Watch.sent(self, frame, now)
        if self._tracker.retransmitted == resent:
            self._new_from = end % _SEQUENCE_NUMBERS

    def delivered(self, frame: bytes, now: int) -> None:
        frame = _padded(frame)
        acknowledged = _word(frame, _ACKNOWLEDGED)
        if frame[_TCP_FLAGS] & _ACK_FLAG and acknowledged != self._last_ack:
            self._last_ack = acknowledged
            Watch.delivered(self, frame, now)


def _word(frame: bytes, at: int) -> int:
    word = 0
    for index in range(at, at + 4):
        word = word << 8 | frame[index]
    return word


def _padded(frame: bytes) -> bytes:
    return frame if len(frame) >= _WATCHED_BYTES else frame.ljust(_WATCHED_BYTES, b"\0")

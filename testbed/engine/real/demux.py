"""Hands each frame that a real host has sent to its stream."""

from collections.abc import Callable, Iterable

from testbed.core.wire import UNTAGGED
from testbed.engine.frames import signature_of
from testbed.engine.real.stream import Stream
from testbed.engine.real.watch import Timebase

_TAGGED_HEADER = 18


class Demux:
    def __init__(
        self, timebase: Timebase, look_up: Callable[[bytes, int, int], Stream | None]
    ) -> None:
        """`look_up` is the slow way, from a frame, its tag's priority and its time.

        It gives None for a frame that it has dealt with by itself.
        """
        self._timebase, self._look_up = timebase, look_up
        self._known: dict[int, Stream] = {}  # by signature

    def take(self, captured: Iterable[tuple[int, int, int, int | None, bytes]]) -> None:
        """Takes frames, each with its wall-clock time, interface, length, PCP and bytes."""
        for at_ns, _, _, tag, frame in captured:
            at, pcp = self._timebase.scenario_ps(at_ns), UNTAGGED if tag is None else tag
            if len(frame) >= _TAGGED_HEADER and frame[12] == 0x81 and not frame[13]:
                frame, pcp = frame[:12] + frame[16:], frame[14] >> 5
            signature = signature_of(frame) if pcp == UNTAGGED else 0
            stream = self._known.get(signature)
            if stream is None:
                stream = self._look_up(frame, pcp, at)
                if stream is None:
                    continue
                if signature:
                    self._known[signature] = stream
            stream.take(frame, pcp, at)

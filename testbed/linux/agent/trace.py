"""What happens at each port, noted by the agent and made into series by the worker.

A sample reads every port at once, which would make the agent late. So the agent only notes
events, and the worker, which has time, fetches them and plays them back to the recorder.
"""

from array import array
from collections import deque

from testbed.core.series import PortRecorder, Row, Sampling, Series
from testbed.core.wire import transmission_ps
from testbed.fabric.graph import Fabric
from testbed.linux.loop import Clock

SENT, QUEUED, PAUSED = range(3)  # The values are a frame's size, the port's depth, and 0 or 1.
_FIELDS = 4
_BATCH = 2048 * _FIELDS  # fits a socket's buffer, so the agent never waits for the worker
_MOST_PUT_OFF = 32  # Even the worker can delay ksoftirqd, which a short run would feel.
_LATEST_NOTE_NS = 100_000_000


class Trace:
    def __init__(self) -> None:
        self._notes = array("q")
        # Takes a wall-clock time, a port's index, a kind and a value.
        self.note = self._notes.extend

    def take(self) -> "array[int]":
        """Returns the oldest notes, and none once all have been taken."""
        taken = self._notes[:_BATCH]
        del self._notes[:_BATCH]
        return taken

    def clear(self) -> None:
        del self._notes[:]


class Playback:
    def __init__(self, fabric: Fabric, sampling: Sampling, clock: Clock) -> None:
        ports = list(fabric.ports.values())
        self._clock = clock
        self._columns = {port.index: column for column, port in enumerate(ports)}
        self._recorder = PortRecorder(sampling, list(fabric.ports), self._read)
        # What a host sends is only seen at the far end of its cable.
        self._unsettled_ps = _LATEST_NOTE_NS * 1000 // clock.time_scale + max(
            port.delay_ps + transmission_ps(2 * port.largest_frame, port.rate_bps) for port in ports
        )
        self._batches: deque[array[int]] = deque()
        self._waiting: deque[tuple[int, int, int, int]] = deque()
        self._sent, self._paused, self._depths, self._peaks = ([0] * len(ports) for _ in range(4))
        self._paused_since: dict[int, int] = {}
        self._now_ps = 0

    def add(self, notes: "array[int]") -> bool:
        """Tells whether the agent may have more."""
        if notes:
            self._batches.append(notes)
        if len(self._batches) > _MOST_PUT_OFF:
            self._play_batch(self._clock.deadline_ps)
        return len(notes) == _BATCH

    def finish(self, end_ps: int) -> Series:
        while self._batches:
            self._play_batch(end_ps)
        self._play(end_ps)
        self._sample_before(end_ps)
        self._now_ps = end_ps
        return self._recorder.finish(end_ps)

    def _play_batch(self, end_ps: int) -> None:
        notes = self._batches.popleft()
        fields = iter(notes)
        self._waiting += zip(fields, fields, fields, fields, strict=True)
        self._play(min(self._clock.scenario_ps(notes[-_FIELDS]) - self._unsettled_ps, end_ps))

    def _play(self, until_ps: int) -> None:
        waiting = self._waiting = deque(sorted(self._waiting, key=lambda note: note[0]))
        while waiting and (time_ps := self._clock.scenario_ps(waiting[0][0])) <= until_ps:
            _, index, kind, value = waiting.popleft()
            self._sample_before(time_ps)
            column, time_ps = self._columns[index], max(time_ps, self._now_ps)
            if kind == SENT:
                self._sent[column] += value
            elif kind == QUEUED:
                self._depths[column] = value
                self._peaks[column] = max(self._peaks[column], value)
            elif value:
                self._paused_since[column] = time_ps
            else:
                self._paused[column] += time_ps - self._paused_since.pop(column)

    def _sample_before(self, time_ps: int) -> None:
        while self._recorder.next_at < time_ps:
            self._now_ps = self._recorder.next_at
            self._recorder.record()

    def _read(self) -> tuple[Row, Row, Row]:
        for column, since_ps in self._paused_since.items():
            self._paused[column] += self._now_ps - since_ps
            self._paused_since[column] = self._now_ps
        peaks, self._peaks = self._peaks, self._depths.copy()
        return array("q", self._sent), array("q", self._paused), array("q", peaks)

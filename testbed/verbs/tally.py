"""Counts what one flow did at one device."""

from testbed.core.units import NEVER, SECOND

_TIMED_MESSAGES = 500  # in a row, so that a short burst does not count as a rate


class Tally:
    def __init__(self) -> None:
        self.received = 0  # payload
        self.reliable = 0  # the part of that which came over connections
        self.retransmitted = 0
        self.first_ps = NEVER  # when it first posted
        self.last_ps = 0  # when something last arrived or completed
        self.message_rate = 0.0  # the most messages a second that one queue pair kept up
        self._timed: dict[int, tuple[int, int]] = {}  # how many, and since when

    def count_reliable(self, payload: int, now: int) -> None:
        self.received += payload
        self.reliable += payload
        self.last_ps = max(self.last_ps, now)

    def count_message(self, queue_pair: int, now: int) -> None:
        count, since = self._timed.get(queue_pair, (0, now))
        if count == _TIMED_MESSAGES:
            self.message_rate = max(self.message_rate, count * SECOND / max(now - since, 1))
            count, since = 0, now
        self._timed[queue_pair] = count + 1, since

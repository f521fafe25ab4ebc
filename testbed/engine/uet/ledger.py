"""What a sender knows of each packet that it has sent."""

from testbed.model.units import NEVER

_FLYING, _LOST, _ARRIVED = 0, 1, 2


class Entry:
    def __init__(self) -> None:
        self.state = _ARRIVED
        self.sent_at = self.size = self.copies = 0
        self.asks = False  # for an ACK


class Ledger:
    """The packets from `acked` up to `sent`, in a ring that grows as needed."""

    def __init__(self) -> None:
        self.acked = self.sent = 0
        self.in_flight = 0  # bytes
        self.lost = self.asking = 0  # packets
        self._ring = [Entry()]
        self._mask = self._first_lost = 0

    def entry(self, number: int) -> Entry:
        return self._ring[number & self._mask]

    def is_flying(self, number: int) -> bool:
        return self.acked <= number < self.sent and self.entry(number).state == _FLYING

    def take_number(self) -> int:
        """The first that is lost, or else a new one. `record` must follow."""
        if self.lost:
            self.lost -= 1
            self._first_lost = max(self._first_lost, self.acked)
            while self.entry(self._first_lost).state != _LOST:
                self._first_lost += 1
            return self._first_lost
        if self.sent - self.acked > self._mask:
            self._grow()
        self.entry(self.sent).copies = 0
        self.sent += 1
        return self.sent - 1

    def record(self, number: int, size: int, asks: bool, now: int) -> None:
        entry = self.entry(number)
        entry.state, entry.sent_at, entry.size, entry.asks = _FLYING, now, size, asks
        entry.copies += 1
        self.in_flight += size
        self.asking += asks

    def lose(self, number: int) -> int:
        """Gives its size, if it was in flight."""
        if not self.is_flying(number):
            return 0
        self._first_lost = min(self._first_lost, number) if self.lost else number
        size = self._settle(self.entry(number), _LOST)
        self.lost += 1
        return size

    def confirm(self, below: int, first: int, bitmap: int) -> int:
        """All `below`, and those from `first` on whose bit is set. Gives the bytes newly known."""
        size = 0
        while self.acked < below:
            size += self._settle(self.entry(self.acked), _ARRIVED)
            self.acked += 1
        while bitmap:
            if bitmap & 1 and first >= self.acked:
                size += self._settle(self.entry(first), _ARRIVED)
            bitmap >>= 1
            first += 1
        # The ACK that said as much may itself be lost.
        while self.acked < self.sent and self.entry(self.acked).state == _ARRIVED:
            self.acked += 1
        return size

    def oldest_sent_at(self) -> int:
        oldest = NEVER
        for number in range(self.acked, self.sent):
            if self.is_flying(number):
                oldest = min(oldest, self.entry(number).sent_at)
        return oldest

    def _settle(self, entry: Entry, state: int) -> int:
        before, entry.state = entry.state, state
        if before == _ARRIVED:
            return 0
        if before == _LOST:
            self.lost -= 1
        else:
            self.in_flight -= entry.size
            self.asking -= entry.asks
        return entry.size

    def _grow(self) -> None:
        """The ring is full, so each entry belongs in one of the two halves."""
        half = self._mask + 1
        self._ring += self._ring
        self._mask += half
        for number in range(self.sent, self.sent + half):
            self._ring[number & self._mask] = Entry()

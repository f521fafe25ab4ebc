"""Which packets of a connection have reached its target."""

_WORD_BITS, _FULL_WORD = 64, 0xFFFF_FFFF_FFFF_FFFF


class Arrivals:
    """Keeps a bit for each packet from `expected` on.

    `_near` has the first 64, as a C integer. `_far` has the rest, which only a long gap needs.
    """

    def __init__(self) -> None:
        self.expected = self.beyond = 0  # the first that is missing, and one past the highest
        self._near = self._far = 0

    def has(self, number: int) -> bool:
        if number < self.expected or number >= self.beyond:
            return number < self.expected
        return self.bitmap(number, number) != 0

    def bitmap(self, first: int, last: int) -> int:
        """Returns a bit for each of up to 64 packets, which lie between `expected` and `beyond`."""
        mask = _FULL_WORD >> (_WORD_BITS - 1 - (last - first))
        if last - self.expected < _WORD_BITS:
            return (self._near >> (first - self.expected)) & mask
        return ((self._far << _WORD_BITS | self._near) >> (first - self.expected)) & mask

    def add(self, number: int) -> None:
        """Notes a packet that had not arrived before."""
        self.beyond, bit = max(self.beyond, number + 1), 1
        if number - self.expected < _WORD_BITS:
            self._near |= bit << (number - self.expected)
        else:
            place = number - self.expected - _WORD_BITS
            self._far |= 1 << place
        while self._near & 1:
            self._near >>= 1
            if self.beyond - self.expected > _WORD_BITS:
                self._near |= (self._far & 1) << (_WORD_BITS - 1)
                self._far >>= 1
            self.expected += 1

"""The target's record of arrivals agrees with a set, however far packets overtake each other."""

import random

import pytest

from testbed.extensions.uet.engine.arrivals import Arrivals


@pytest.mark.parametrize("farthest", [0, 3, 63, 64, 65, 128, 700])
def test_it_has_exactly_the_packets_that_were_added(farthest):
    draw, arrivals, added = random.Random(farthest), Arrivals(), set()
    for number in sorted(range(900), key=lambda n: n + draw.choice([0, 0, farthest + 0.5])):
        assert not arrivals.has(number)
        arrivals.add(number)
        added.add(number)
        expected = min(set(range(901)) - added)
        assert (arrivals.expected, arrivals.beyond) == (expected, max(added) + 1)
        asked = draw.randrange(max(added) + 2)
        assert arrivals.has(asked) == (asked in added)
        if expected < number:
            first = max(expected, number - draw.choice([0, 1, 62, 63]))
            bits = sum(1 << n - first for n in range(first, number + 1) if n in added)
            assert arrivals.bitmap(first, number) == bits
    assert arrivals.expected == 900

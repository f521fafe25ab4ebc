"""A send queue serves its endpoints by time, and then in turn, from a heap and a line."""

import random

import pytest

from testbed.core.units import NEVER
from testbed.engine.endpoint import Endpoint, SendQueue
from testbed.engine.packet import FlowKey, Packet


class Source(Endpoint):
    def __init__(self, queue, number):
        super().__init__(queue)
        self.at = self.then = NEVER
        self.packet = Packet(FlowKey(1, 2, 3, 0, 4), 0, number)

    def ready_at(self):
        return self.at

    def next_packet(self, now):
        self.at = self.then
        return self.packet


@pytest.mark.parametrize("count", [1, 2, 3, 40])
def test_endpoints_are_served_as_from_a_sorted_list(count):
    draw, queues, now = random.Random(count), [SendQueue(), SendQueue()], 0
    sources = [Source(queues[0], number) for number in range(count)]
    places, clocks = dict.fromkeys(sources, (NEVER, 0)), dict.fromkeys(queues, 0)
    for turn in range(5000):
        source, queue = draw.choice(sources), draw.choice(queues)
        when = draw.choice([0, now, now, now + draw.randrange(1, 50), NEVER])
        if (action := draw.random()) < 0.4:
            source.at = when
            if action < 0.05:
                source.move_to(queue)
                places[source] = NEVER, turn
            else:
                source.wake()
            clock = clocks[source.queue]
            if max(when, clock) != max(places[source][0], clock):
                places[source] = max(when, clock), turn
        elif own := [one for one in sources if one.queue is queue]:
            first = min(own, key=places.get)
            assert queue.ready_at() == places[first][0]
            first.then, clocks[queue] = when, now
            packet = queue.next_packet(now)
            if places[first][0] <= now:
                assert packet is first.packet
                places[first] = max(when, now), turn
            else:
                assert packet is None
        now += draw.randrange(2)

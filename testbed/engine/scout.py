"""Compiled, scout.pyx asks the processor for what the coming events will need."""

from testbed.engine.clock import Clock


def send_scout(clock: Clock, fewest_events: int) -> None:
    """It looks while this many are pending. The interpreter has no such means, and no result depends on it."""

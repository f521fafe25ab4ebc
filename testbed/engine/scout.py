"""Compiled, scout.pyx asks the processor for what the coming events will need."""

from testbed.engine.clock import Clock


def send_scout(clock: Clock) -> None:
    """The interpreter has no such means, and no result depends on it."""

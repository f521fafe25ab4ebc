"""Compiled, scout.pyx asks the processor for what the coming events will need."""

from testbed.engine.clock import Clock


def send_scout(clock: Clock, fewest_events: int) -> None:
    """It would look while this many are pending, but the interpreter has no such means."""

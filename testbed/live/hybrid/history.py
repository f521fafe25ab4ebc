"""Keeps a model that runs for days from growing."""

from testbed.engine.network import Network
from testbed.engine.pausing import Pausing


def forget_history(network: Network) -> None:
    """The times of pauses and of events, which only a run's findings use. Counters stay."""
    network.events.clear()
    for port in network.ports.values():
        if isinstance(port.control, Pausing):
            for hold in port.control.holds.values():
                del hold.edges_ps[:]

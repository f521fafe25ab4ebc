"""The seam between a transport and whatever port drives it. Times are in picoseconds."""

from collections.abc import Callable

from testbed.engine.packet import Packet

NEVER = 1 << 62


def _nobody() -> None:
    pass


class Endpoint:
    """A source and sink of packets on one DSCP.

    A port that can send calls `next_packet` once `ready_at` has come. Timers need no clock: they
    show in `ready_at`, and run when the endpoint is next called.
    """

    def __init__(self, dscp: int) -> None:
        self.dscp = dscp
        self.wake: Callable[[], None] = _nobody  # called when `ready_at` may have moved earlier

    def ready_at(self) -> int:
        raise NotImplementedError

    def next_packet(self, now: int) -> Packet | None:
        """None if it turns out to have nothing, in which case `ready_at` has moved on."""
        raise NotImplementedError

    def receive(self, packet: Packet, now: int) -> None:
        raise NotImplementedError

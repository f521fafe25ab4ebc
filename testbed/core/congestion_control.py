"""The class that users derive their own congestion control from."""


class CongestionControl:
    """One instance governs one queue pair. The scenario's other keys reach `__init__`.

    `__init__` and every `on_` method may set the first three attributes.
    """

    rate_gbps: float
    """On the wire. It starts at the line rate, which it cannot exceed."""
    window_bytes: float | None = None
    """Of payload sent and not yet acknowledged. None: no limit."""
    timer_us: float | None = None
    """Calls `on_timer` once, this long from now. It reads None again when it has been taken."""
    line_rate_gbps: float

    def on_ack(self, now_us: float, acked_bytes: int, rtt_us: float, ecn: bool) -> None:
        """`ecn` says that a packet since the last ACK was marked."""

    def on_cnp(self, now_us: float) -> None:
        """The receiver sends at most one CNP in 4 us."""

    def on_loss(self, now_us: float) -> None:
        """A NAK has shown a new gap, or the retransmission timeout has passed."""

    def on_timer(self, now_us: float) -> None:
        """The time that `timer_us` asked for has come."""

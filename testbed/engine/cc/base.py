"""The interface of a rate controller, which by itself is no control at all."""


class RateControl:
    def __init__(self, line_rate_bps: int) -> None:
        self.line_rate_bps = line_rate_bps
        self.rate_bps: float = line_rate_bps

    def on_send(self, now: int, size: int) -> None:
        """Called before the rate is used to space the next packet."""

    def on_cnp(self, now: int) -> bool:
        """Whether the notification was acted on."""
        return False

    def next_increase(self) -> int | None:
        """When the rate next rises by itself, if it will."""
        return None

    def advance(self, now: int) -> None:
        """Runs the timers that are due."""

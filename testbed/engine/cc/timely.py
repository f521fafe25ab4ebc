"""TIMELY (Mittal et al., SIGCOMM 2015), which follows the round trip and its gradient."""

from testbed.engine.cc.base import RateControl
from testbed.engine.packet import Telemetry
from testbed.model.control import TimelySettings

_STEPS_BEFORE_HYPER = 5


class Timely(RateControl):
    """It takes one sample a round trip."""

    def __init__(self, line_rate_bps: int, settings: TimelySettings) -> None:
        super().__init__(line_rate_bps)
        self.hears_acks = True
        self._settings = settings
        self._updated_at = self._last_rtt = self._increases = 0
        self._difference = 0.0

    def on_ack(
        self, now: int, acked_bytes: int, rtt_ps: int, ecn: bool, telemetry: Telemetry | None
    ) -> None:
        if now - rtt_ps < self._updated_at:
            return
        if self._last_rtt:
            self._update(rtt_ps)
        self._updated_at, self._last_rtt = now, rtt_ps

    def _update(self, rtt_ps: int) -> None:
        settings = self._settings
        self._difference += settings.weight * (rtt_ps - self._last_rtt - self._difference)
        gradient = self._difference / settings.min_rtt_ps
        if rtt_ps > settings.high_ps:
            self._decrease(1 - settings.high_ps / rtt_ps)
        elif rtt_ps >= settings.low_ps and gradient > 0:
            self._decrease(gradient)
        else:
            hyper = self._increases >= _STEPS_BEFORE_HYPER
            step = settings.hyper_bps if hyper else settings.additive_bps
            self.rate_bps = min(self.rate_bps + step, self.line_rate_bps)
            self._increases += 1

    def _decrease(self, severity: float) -> None:
        floor = min(float(self._settings.min_rate_bps), self.line_rate_bps)
        # The paper lets one steep sample cut the rate to nothing. eRPC's TIMELY at most halves it.
        self.rate_bps = max(self.rate_bps * max(1 - self._settings.beta * severity, 0.5), floor)
        self._increases = 0

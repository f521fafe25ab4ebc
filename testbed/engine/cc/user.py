"""Loads a user's congestion control, and runs it behind the engine's interface."""

import json
import numbers
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path

from testbed.core.cc_settings import USERS_MODULE_PREFIX, UserSettings
from testbed.core.congestion_control import CongestionControl
from testbed.core.errors import BadInput, Location, suggest
from testbed.core.units import MICROSECOND, NEVER
from testbed.engine.cc.base import RateControl
from testbed.engine.packet import Telemetry

_SHORTEST_TIMER_US = 0.001
_SLOWEST_GBPS = 1e-6


class UserClasses:
    """Loads users' classes, each file once for a run, so that an edit between runs is seen."""

    def __init__(self) -> None:
        self._modules: dict[Path, types.ModuleType] = {}

    def find(self, settings: UserSettings) -> type[CongestionControl]:
        file = settings.file
        if file not in self._modules:
            module = self._modules[file] = types.ModuleType(USERS_MODULE_PREFIX + file.stem)
            module.__file__ = str(file)
            sys.modules[module.__name__] = module  # where dataclasses look for it
            _guarded(file, lambda: exec(compile(file.read_bytes(), file, "exec"), vars(module)))
        classes = {
            name: value
            for name, value in vars(self._modules[file]).items()
            if isinstance(value, type) and CongestionControl in value.__mro__[1:]
        }
        if settings.class_name not in classes:
            what = (
                f"there is no subclass of testbed.CongestionControl named '{settings.class_name}'"
            )
            raise BadInput(f"{what}: {suggest(settings.class_name, classes)}", Location(str(file)))
        return classes[settings.class_name]


class UserControl(RateControl):
    def __init__(
        self, line_rate_bps: int, settings: UserSettings, kind: type[CongestionControl], now: int
    ) -> None:
        super().__init__(line_rate_bps)
        self.hears_acks = True
        self._settings = settings
        self._own = own = object.__new__(kind)
        own.line_rate_gbps = line_rate_bps / 1e9
        own.rate_gbps = getattr(kind, "rate_gbps", own.line_rate_gbps)
        self.handles_cnps = kind.on_cnp is not CongestionControl.on_cnp
        self._call(now, lambda: kind.__init__(own, **json.loads(settings.arguments)))

    def on_ack(
        self, now: int, acked_bytes: int, rtt_ps: int, ecn: bool, telemetry: Telemetry | None
    ) -> None:
        self.advance(now)
        now_us, rtt_us = now / MICROSECOND, rtt_ps / MICROSECOND
        self._call(now, lambda: self._own.on_ack(now_us, acked_bytes, rtt_us, ecn))

    def on_cnp(self, now: int) -> bool:
        self.advance(now)
        self._call(now, lambda: self._own.on_cnp(now / MICROSECOND))
        return self.handles_cnps

    def on_loss(self, now: int) -> None:
        self.advance(now)
        self._call(now, lambda: self._own.on_loss(now / MICROSECOND))

    def advance(self, now: int) -> None:
        while self.timer_at <= now:
            self._ring(self.timer_at)

    def _ring(self, due: int) -> None:
        self.timer_at = NEVER
        self._call(due, lambda: self._own.on_timer(due / MICROSECOND))

    def _call(self, now: int, method: Callable[[], object]) -> None:
        own = self._own
        _guarded(self._settings.file, method)
        rate_bps = self._checked("rate_gbps", _SLOWEST_GBPS) * 1e9
        self.rate_bps = min(rate_bps, self.line_rate_bps)
        unlimited = own.window_bytes is None
        self.window_bytes = (
            NEVER if unlimited else int(min(self._checked("window_bytes", 0), NEVER))
        )
        if own.timer_us is not None:
            delay_ps = self._checked("timer_us", _SHORTEST_TIMER_US) * MICROSECOND
            self.timer_at = min(now + round(min(delay_ps, NEVER)), NEVER)
            own.timer_us = None

    def _checked(self, name: str, least: float) -> float:
        value = getattr(self._own, name)
        if isinstance(value, numbers.Real) and float(value) >= least:
            return float(value)
        what = f"{self._settings.class_name} set {name} to {value!r}"
        raise BadInput(
            f"{what}: keep it a number from {least:g} up", Location(str(self._settings.file))
        )


def _guarded(file: Path, action: Callable[[], object]) -> None:
    try:
        action()
    except (Exception, SystemExit) as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)
        ]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        message = (
            f"{type(error).__name__}: {error}: correct the class, or the keys that it is given"
        )
        raise BadInput(message, Location(str(file), line)) from error

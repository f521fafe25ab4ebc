"""Makes the congestion control that a NIC's settings call for."""

from dataclasses import replace
from functools import cache
from importlib import import_module

from testbed.core.cc_settings import ROCE_CONTROLS, UserSettings
from testbed.core.errors import BadInput, Location
from testbed.engine.cc.base import RateControl
from testbed.engine.cc.user import UserClasses, UserControl
from testbed.engine.parts import ControlClass, extension_parts
from testbed.fabric.graph import Nic
from testbed.fabric.round_trip import RoundTrips


def _built_in() -> dict[type, ControlClass]:
    """The control that a scenario calls `timely` is the class Timely, in timely.py."""
    return {
        settings: getattr(import_module(f"{__package__}.{settings.name}"), settings.name.title())
        for settings in ROCE_CONTROLS
    }


class Controls:
    """Makes a rate control for each queue pair of a run."""

    def __init__(self, round_trips: RoundTrips) -> None:
        self._classes = _built_in() | extension_parts().controls
        self._round_trips, self._user_classes = round_trips, UserClasses()
        self._no_control = cache(RateControl)  # It has no state, so queue pairs can share it.

    def make(self, sender: Nic, start_ps: int, receiver: Nic | None = None) -> RateControl:
        """Returns the control of one queue pair, which begins to send at `start_ps`."""
        settings, line_rate = sender.settings.congestion_control, sender.port.rate_bps
        if settings is None:
            return self._no_control(line_rate)
        if isinstance(settings, UserSettings):
            control = UserControl(line_rate, settings, self._user_classes.find(settings), start_ps)
            if control.handles_cnps and receiver and receiver.settings.cnp_interval_ps is None:
                built_in = "ibcc" if sender.port.qos.credit else "dcqcn"
                raise BadInput(
                    f"{settings.class_name} on {sender.name} has on_cnp, but {receiver.name} would "
                    f"send it no CNPs: give that host the class too, or {built_in}",
                    Location(str(settings.file)),
                )
            return control
        if getattr(settings, "base_rtt", None) == "auto":
            round_trip_ps = self._round_trips.between(sender.port, (receiver or sender).port)
            round_trip_ps += (receiver or sender).settings.model.ack_ps
            settings = replace(settings, base_rtt=round_trip_ps)  # type: ignore[call-arg]
        return self._classes[type(settings)](line_rate, settings)

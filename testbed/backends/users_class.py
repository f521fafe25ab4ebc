"""A user's congestion control class is their code, and runs without root where it can."""

import logging
import os

from testbed.backends.choice import Choice
from testbed.fabric.graph import Fabric
from testbed.model.caller import Caller
from testbed.model.control import UserSettings

_log = logging.getLogger(__name__)


def contain_users_class(fabric: Fabric, choice: Choice, caller: Caller, may_drop: bool) -> None:
    if caller.uid == os.geteuid():
        return
    if any(isinstance(h.nic.congestion_control, UserSettings) for h in fabric.hosts.values()):
        if choice.backend == "sim" and may_drop:
            caller.become()
        else:
            _log.warning("the scenario's congestion control class runs as root")

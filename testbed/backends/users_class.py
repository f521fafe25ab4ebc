"""A user's congestion control class is their code, and runs without root where it can."""

import logging
import os

from testbed.fabric.graph import Fabric
from testbed.model.caller import Caller
from testbed.model.control import UserSettings

_log = logging.getLogger(__name__)


def user_to_become(fabric: Fabric, caller: Caller) -> Caller | None:
    """Before this process makes the fabric's NICs, which is when a class's file is run."""
    controls = (host.nic.congestion_control for host in fabric.hosts.values())
    if caller.uid != os.geteuid() and any(isinstance(c, UserSettings) for c in controls):
        return caller
    return None


def contain_on_sim(fabric: Fabric, caller: Caller, may_give_up_root: bool) -> None:
    """It has no process of its own, as it has in a live lab."""
    if user_to_become(fabric, caller):
        if may_give_up_root:
            caller.become()
        else:
            _log.warning("the scenario's congestion control class runs as root")

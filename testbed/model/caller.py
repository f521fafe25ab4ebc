"""The user behind sudo, who runs the scenario's commands and owns the output."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Caller:
    uid: int
    gid: int

    @classmethod
    def current(cls) -> "Caller":
        if os.geteuid() == 0 and "SUDO_UID" in os.environ:
            uid = int(os.environ["SUDO_UID"])
            return cls(uid, int(os.environ.get("SUDO_GID", uid)))
        return cls(os.geteuid(), os.getegid())

"""How much more memory this process can have."""

import contextlib
import math
import re
import resource
from collections.abc import Iterator
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


def free_bytes() -> float:
    """Errs on the high side, and is infinite where the system does not say."""
    bounds = [math.inf]
    with contextlib.suppress(OSError, KeyError):
        kibibytes = dict(re.findall(r"(\w+): +(\d+)", Path("/proc/meminfo").read_text()))
        swap = 1024 * int(kibibytes["SwapFree"])
        bounds.append(1024 * int(kibibytes["MemAvailable"]) + swap)
        bounds += (most + swap for most in _of_cgroups())
    if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        bounds.append(cap)
    return min(bounds)


def _of_cgroups() -> Iterator[int]:
    own = re.search(r"^0::(/.*)", Path("/proc/self/cgroup").read_text(), re.M)
    group = Path(own[1] if own else "/")
    for level in (group, *group.parents):
        with contextlib.suppress(OSError, ValueError):  # Without a limit, it reads "max".
            yield int((_CGROUPS / level.relative_to("/") / "memory.max").read_text())

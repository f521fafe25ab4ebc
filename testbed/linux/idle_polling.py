"""Keeps a virtual machine's idle CPUs from halting, since a busy host is slow to wake them."""

import contextlib
import struct
from collections.abc import Iterator
from pathlib import Path

_IDLE_DRIVER = Path("/sys/devices/system/cpu/cpuidle/current_driver")
_LATENCY_REQUEST = Path("/dev/cpu_dma_latency")


@contextlib.contextmanager
def idle_cpus_poll() -> Iterator[None]:
    """Linux withdraws the request when its file is closed, so a crash leaves nothing.

    It is only a help: where it is not allowed, the run's lag decides as ever.
    """
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            # Real CPUs wake soon enough, and polling would only heat them.
            if _IDLE_DRIVER.read_text().strip() == "haltpoll":
                request = held.enter_context(_LATENCY_REQUEST.open("r+b", buffering=0))
                request.write(struct.pack("i", 0))
        yield

"""What a whole command costs, from its start to its exit."""

import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent
_DEADLINE_SECONDS = 1800

TESTBED = (sys.executable, "-m", "testbed")


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float  # user and system, with the children that it waited for
    wall_seconds: float
    peak_megabytes: float


def median_cost(costs: Sequence[Cost]) -> Cost:
    return Cost(
        statistics.median(cost.cpu_seconds for cost in costs),
        statistics.median(cost.wall_seconds for cost in costs),
        statistics.median(cost.peak_megabytes for cost in costs),
    )


def cost_of(argv: Sequence[str | Path], folder: Path) -> Cost:
    """Runs it in the folder, where `output.txt` gets what it prints. It must succeed."""
    output, environment = folder / "output.txt", os.environ | {"PYTHONPATH": str(CHECKOUT)}
    began = time.perf_counter()
    with (
        output.open("wb") as file,
        subprocess.Popen(argv, cwd=folder, env=environment, stdout=file, stderr=file) as process,
    ):
        deadline = threading.Timer(_DEADLINE_SECONDS, process.terminate)
        deadline.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            deadline.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        said = output.read_text(errors="replace")[-2000:]
        raise RuntimeError(f"{argv} ended with status {process.returncode}:\n{said}")
    cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - began
    return Cost(cpu, wall, usage.ru_maxrss * 1024 / 1e6)

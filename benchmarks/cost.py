"""What a whole command costs, from its start to its exit."""

import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent
_METER = (sys.executable, "-I", "-S", Path(__file__).with_name("meter.py"))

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
    output, figures = folder / "output.txt", folder.resolve() / "cost.txt"
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT)}
    with output.open("wb") as file:
        status = subprocess.call(
            [*_METER, figures, *argv], cwd=folder, env=environment, stdout=file, stderr=file
        )
    if status:
        said = output.read_text(errors="replace")[-2000:]
        raise RuntimeError(f"{argv} ended with status {status}:\n{said}")
    return Cost(*map(float, figures.read_text().split()))

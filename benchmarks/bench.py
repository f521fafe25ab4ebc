"""What a benchmark is given, and what it gives back."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from testbed.core.errors import CannotRun
from testbed.vm import qemu

_Sample = TypeVar("_Sample")


class Unavailable(Exception):
    """Says what a benchmark lacks here."""


def require_vm() -> None:
    try:
        qemu.check_available()
    except CannotRun as error:
        raise Unavailable(str(error)) from None


@dataclass(frozen=True)
class Goal:
    bound: float
    is_floor: bool

    def is_met(self, figure: float) -> bool:
        return figure >= self.bound if self.is_floor else figure <= self.bound


def at_least(bound: float) -> Goal:
    return Goal(bound, True)


def at_most(bound: float) -> Goal:
    return Goal(bound, False)


@dataclass(frozen=True)
class Row:
    work: str
    figure: float
    goal: Goal | None
    basis: str  # the medians behind the figure, with their units
    unit: str = "x"


@dataclass(frozen=True)
class Bench:
    rounds: int
    scratch: Path  # an empty folder
    htsim: Path | None
    baseline: Path | None  # the Python of another installation

    def alternate(self, *contestants: Callable[[], _Sample]) -> list[list[_Sample]]:
        """The samples of each. They take turns, so that a change in the machine's pace hits all."""
        rounds = [[measure() for measure in contestants] for _ in range(self.rounds)]
        return [list(samples) for samples in zip(*rounds, strict=True)]

    def medians(self, *contestants: Callable[[], float]) -> list[float]:
        return [statistics.median(samples) for samples in self.alternate(*contestants)]

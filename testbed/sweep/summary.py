"""A sweep's outcomes as rows, and gathered over seeds."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from testbed.report.wording import as_number
from testbed.sweep.grid import SEED, Axis, Point
from testbed.sweep.orders import Outcome, backends_of

_USUAL = re.compile(
    r"totals\.drops"
    r"|groups\.[^.]+\.(goodput_gbps|fct_us_p99|slowdown_p99|busbw_gbps|(rtt|latency)_us_p50)"
)
_IF_ANY = re.compile(r"totals\.(pause_frames|ecn_marks|trimmed_packets|retransmitted_packets)")
_MOST_USUAL = 16


@dataclass(frozen=True)
class Run:
    point: Point
    outcome: Outcome
    folder: Path


@dataclass(frozen=True)
class Spread:
    mean: float
    least: float
    most: float

    def __str__(self) -> str:
        if self.least == self.most:
            return as_number(self.least)
        return f"{as_number(self.mean)} ({as_number(self.least)}\N{EN DASH}{as_number(self.most)})"


@dataclass(frozen=True)
class Setting:
    """The runs that differ only in their seed."""

    labels: dict[str, str]
    outcomes: list[Outcome]

    @property
    def passed(self) -> str:
        return f"{sum(o.exit_status == 0 for o in self.outcomes)}/{len(self.outcomes)}"

    def numbers(self, path: str) -> list[float]:
        numbers = (outcome.number(path) for outcome in self.outcomes)
        return [number + 0 for number in numbers if number is not None]  # True counts as 1.

    def spread(self, path: str) -> Spread | None:
        numbers = self.numbers(path)
        return Spread(statistics.fmean(numbers), min(numbers), max(numbers)) if numbers else None

    def cell(self, path: str) -> str:
        """Says when some seeds have no figure, since the rest may be the lucky ones."""
        count, spread = len(self.numbers(path)), self.spread(path)
        if spread is None:
            return "-"
        return f"{spread} of {count}" if count < len(self.outcomes) else str(spread)


@dataclass(frozen=True)
class Summary:
    name: str
    axes: Sequence[Axis]
    planned: int
    runs: Sequence[Run]
    asked: Sequence[str]  # the paths to show

    @property
    def plotted_axes(self) -> list[Axis]:
        return [axis for axis in self.axes if axis.key != SEED] or list(self.axes)

    @property
    def has_seeds(self) -> bool:
        return len(self.plotted_axes) < len(self.axes)

    @property
    def exit_status(self) -> int:
        statuses = {run.outcome.exit_status for run in self.runs}
        if statuses.isdisjoint((0, 1, 4)):
            return max(statuses, default=3)
        return 4 if 4 in statuses else int(statuses != {0})

    def headline(self) -> str:
        counts = Counter(run.outcome.exit_status for run in self.runs)
        words = {0: "passed", 1: "failed", 2: "not valid", 3: "could not run", 4: "untrusted"}
        parts = [f"{counts[status]:,} {word}" for status, word in words.items() if counts[status]]
        if missing := self.planned - len(self.runs):
            parts.append(f"{missing:,} still to run")
        return f"{self.planned:,} run{'s' * (self.planned > 1)}: {', '.join(parts)}"

    def caution(self) -> str | None:
        backends = backends_of(run.outcome for run in self.runs)
        if len(backends) < 2 or any(axis.key == "backend" for axis in self.axes):
            return None
        return (
            f"These ran on {' and '.join(backends)}, whose figures differ: "
            "sweep.csv says which, and --backend keeps to one."
        )

    def settings(self) -> list[Setting]:
        keys, gathered = [axis.key for axis in self.plotted_axes], dict[tuple[str, ...], Setting]()
        for run in self.runs:
            labels = {key: run.point.labels[key] for key in keys}
            setting = gathered.setdefault(tuple(labels.values()), Setting(labels, []))
            setting.outcomes.append(run.outcome)
        return list(gathered.values())

    def paths(self) -> list[str]:
        """Those asked for, or else the usual ones that were measured."""
        if self.asked:
            return list(self.asked)
        outcomes = [run.outcome for run in self.runs]
        known = dict.fromkeys(path for outcome in outcomes for path in outcome.figures)
        usual = (
            path
            for path in known
            if (_USUAL.fullmatch(path) and any(o.number(path) is not None for o in outcomes))
            or (_IF_ANY.fullmatch(path) and any(o.number(path) for o in outcomes))
        )
        return list(usual)[:_MOST_USUAL]

    def problems(self) -> list[tuple[str, list[Run]]]:
        """Each, with the runs that had it. The commonest is first."""
        runs: dict[str, list[Run]] = {}
        for run in self.runs:
            if run.outcome.problem:
                runs.setdefault(run.outcome.problem, []).append(run)
        return sorted(runs.items(), key=lambda item: -len(item[1]))

    def csv_rows(self) -> list[dict[str, object]]:
        known = dict.fromkeys(path for run in self.runs for path in run.outcome.figures)
        # Results leave out the causes that dropped nothing.
        unused = {path: 0 for path in known if path.startswith("totals.drops_by_cause.")}
        return [
            {
                **run.point.labels,
                "exit_status": run.outcome.exit_status,
                "dir": str(run.folder),
                **known,
                **(unused if run.outcome.figures else {}),
                **run.outcome.figures,
                "run.backend": run.outcome.backend,
                "problem": run.outcome.problem,
            }
            for run in self.runs
        ]


def described(labels: dict[str, str]) -> str:
    return ", ".join(f"{key}={label}" for key, label in labels.items())

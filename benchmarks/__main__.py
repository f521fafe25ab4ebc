"""python -m benchmarks [NAME...] [--htsim DIR] [--baseline PYTHON]"""

import compileall
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import (
    baseline,
    fabric_check,
    htsim,
    hybrid,
    labs,
    large_scenarios,
    scaling,
    startup,
    verbs,
)
from benchmarks.bench import Bench, Row, Unavailable
from benchmarks.cost import CHECKOUT

BENCHMARKS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "htsim": htsim.rows,
    "hosts": scaling.hosts,
    "length": scaling.length,
    "flows": scaling.flows,
    "training": scaling.training,
    "all-to-all": large_scenarios.all_to_all,
    "overrides": large_scenarios.overrides,
    "entries": large_scenarios.entries,
    "commands": large_scenarios.commands,
    "startup": startup.rows,
    "check": fabric_check.rows,
    "labs": labs.rows,
    "hybrid": hybrid.rows,
    "verbs": verbs.rows,
    "most-hosts": scaling.most_hosts,
    "baseline": baseline.permutations,
    "baseline-most-hosts": baseline.most_hosts,
    "baseline-vm": baseline.in_the_vm,
}
# These take minutes a round, or need another installation.
_ON_REQUEST = ("most-hosts", "training", "baseline", "baseline-most-hosts", "baseline-vm")
_USUAL = [name for name in BENCHMARKS if name not in _ON_REQUEST]
_MISSED, _UNAVAILABLE = 1, 3


def main(
    names: Annotated[
        list[str] | None,
        typer.Argument(help=f"By default {', '.join(_USUAL)}. Also {', '.join(_ON_REQUEST)}."),
    ] = None,
    htsim: Annotated[
        Path | None,
        typer.Option(metavar="DIR", exists=True, help="Holds htsim_roce and htsim_uec."),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="PYTHON", exists=True, help="Has another rdma-testbed installed."),
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Each figure is the median of these.")] = 5,
) -> None:
    """Measure rdma-testbed beside its peers, and print a Markdown table.

    Exit status: 0 every goal was met, 1 one was missed, 3 one could not be measured here.
    """
    if unknown := set(names or ()) - set(BENCHMARKS):
        raise typer.BadParameter(f"{min(unknown)} is not one of {', '.join(BENCHMARKS)}")
    compileall.compile_dir(CHECKOUT / "testbed", quiet=1)  # as an installation does
    print("| Work | Figure | Goal | From |\n|---|---|---|---|", flush=True)
    statuses, other = set(), baseline and baseline.absolute()  # A venv's link must stay one.
    for name in names or _USUAL:
        with tempfile.TemporaryDirectory(prefix="testbed-benchmark-") as scratch:
            try:
                for row in BENCHMARKS[name](Bench(rounds, Path(scratch), htsim, other)):
                    print(_line(row), flush=True)
                    if row.goal and not row.goal.is_met(row.figure):
                        statuses.add(_MISSED)
            except Unavailable as reason:
                print(f"| {name} | not measured | | {reason} |", flush=True)
                statuses.add(_UNAVAILABLE)
    raise typer.Exit(min(statuses, default=0))


def _line(row: Row) -> str:
    unit, goal = row.unit if row.unit == "x" else f" {row.unit}", ""
    if row.goal:
        goal = f"at {'least' if row.goal.is_floor else 'most'} {row.goal.bound:,g}{unit}"
        goal += "" if row.goal.is_met(row.figure) else ": MISSED"
    figure = f"{row.figure:,.0f}" if row.figure >= 100 else f"{row.figure:.3g}"
    return f"| {row.work} | {figure}{unit} | {goal} | {row.basis} |"


if __name__ == "__main__":
    typer.run(main)

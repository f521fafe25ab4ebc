"""`testbed report` and `testbed compare`, which read saved results and run nothing."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from rich.console import RenderableType

from testbed.cli.output import outlive_readers, plain_console, print_dim, print_json
from testbed.core.errors import BadInput
from testbed.report.compare.comparison import Comparison
from testbed.report.compare.page import comparison_page
from testbed.report.compare.terminal import render_comparison
from testbed.report.csv_tables import csv_file
from testbed.report.exports import Target, check_all, plan_exports
from testbed.report.html import PAGE_START
from testbed.report.page import run_page
from testbed.report.terminal import render
from testbed.report.wording import printable
from testbed.results.folder import PAGE_FILE, RESULTS_FILE, SERIES_FILE
from testbed.results.recompute import with_unfinished_counted
from testbed.results.saved import Saved, load_saved

_MOST_RUNS = 10  # each with a colour of its own


def redraw(
    source: Path, html: Path | None, csv: Path | None, junit: Path | None, overwrite: bool
) -> None:
    outlive_readers()
    saved, exports = with_unfinished_counted(load_saved(source)), plan_exports(csv, junit)
    if html or not exports:
        own = saved.folder / PAGE_FILE if saved.file.name == RESULTS_FILE else None
        html = html or own or saved.file.with_suffix(".html")
        exports.append((Target(html, PAGE_START), lambda one: run_page(one, saved.series())))
    check_all((target for target, _ in exports), overwrite, _sources([saved]))
    with saved.naming_damage():
        shown = render(saved.results)
        made = [(target, make(saved.results)) for target, make in exports]
    for target, pieces in made:
        target.write(pieces)
    _show(shown, {"Page": html, "CSV": csv, "JUnit": junit})


def compare_runs(
    sources: list[Path], html: Path | None, csv: Path | None, as_json: bool, overwrite: bool
) -> None:
    outlive_readers()
    if not 2 <= len(sources) <= _MOST_RUNS:
        raise BadInput(
            f"compare takes 2 to {_MOST_RUNS} runs, as in 'testbed compare before after'"
        )
    runs = [with_unfinished_counted(load_saved(source)) for source in sources]
    comparison = Comparison.of(_labels(sources), runs)
    made: list[tuple[Target, Iterable[bytes]]] = []
    if html:
        made.append((Target(html, PAGE_START), comparison_page(comparison, runs)))
    if csv:
        made.append((Target(csv), csv_file(comparison.as_rows())))
    check_all((target for target, _ in made), overwrite, _sources(runs))
    for target, pieces in made:
        target.write(pieces)
    if as_json:
        print_json(comparison.as_json())
    _show(render_comparison(comparison), {"Page": html, "CSV": csv}, to_stderr=as_json)
    if not made and not as_json:
        print("Add --html FILE for a page with charts.", file=sys.stderr)


def _labels(sources: list[Path]) -> list[str]:
    """Names each run by the shortest form of its path that tells the runs apart."""
    paths = [path.absolute().parent if path.name == RESULTS_FILE else path for path in sources]
    for labels in ([path.absolute().name for path in paths], [str(path) for path in paths]):
        if len(set(labels)) == len(labels):
            return labels
    return [f"{path} #{number}" for number, path in enumerate(paths, 1)]


def _sources(runs: Iterable[Saved]) -> Iterator[Path]:
    for run in runs:
        yield from (run.file, run.folder / SERIES_FILE)


def _show(shown: RenderableType, written: dict[str, Path | None], to_stderr: bool = False) -> None:
    console = plain_console(stderr=to_stderr)
    console.print(shown)
    for kind, path in written.items():
        if path:
            print_dim(console, printable(f"{kind}: {path}"))

"""`testbed run`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from testbed import api
from testbed.backends.choice import VmPolicy
from testbed.cli.progress import progress_bar
from testbed.cli.streams import outlive_readers
from testbed.model.interruption import INTERRUPTED
from testbed.report.terminal import render
from testbed.results.folder import PAGE_FILE, RESULTS_FILE, SERIES_FILE, default_folder
from testbed.results.json_text import json_pieces
from testbed.scenario.changes import parse_assignment
from testbed.vm.guest import Guest

if TYPE_CHECKING:
    from testbed.report.exports import Exports


def run_scenario(
    source: str,
    backend: str | None,
    assignments: list[str],
    out: Path | None,
    overwrite: bool,
    vm: VmPolicy,
    pcap: list[str],
    as_json: bool,
    csv: Path | None,
    junit: Path | None,
) -> int:
    outlive_readers()
    try:
        experiment = api.prepare(source, dict(map(parse_assignment, assignments)), backend)
        out = out or default_folder(experiment.loaded.scenario.name)
        exports = _checked_exports(csv, junit, overwrite, source, out)
        with Guest() as guest, progress_bar() as tell:
            results = api.perform(
                experiment,
                guest,
                out,
                vm,
                pcap,
                overwrite,
                tell,
                page="portable",
                may_give_up_root=True,
            )
    except api.Interrupted as interrupted:
        assert out
        _show(interrupted.results, out, as_json, exports)
        return INTERRUPTED
    except KeyboardInterrupt:
        print("interrupted, with no results", file=sys.stderr)
        return INTERRUPTED
    _show(results, out, as_json, exports)
    return results.exit_status


def _checked_exports(
    csv: Path | None, junit: Path | None, overwrite: bool, source: str, out: Path
) -> "Exports":
    if not csv and not junit:
        return []
    from testbed.report.exports import plan_exports
    from testbed.report.files import check_all

    exports = plan_exports(csv, junit)
    own = (out / name for name in ("", RESULTS_FILE, SERIES_FILE, PAGE_FILE))
    check_all((target for target, _ in exports), overwrite, [Path(source), *own])
    return exports


def _show(results: api.Results, out: Path, as_json: bool, exports: "Exports") -> None:
    if as_json:
        sys.stdout.writelines(json_pieces(results))
        sys.stdout.flush()
    console = Console(stderr=as_json, highlight=False)
    console.print(render(results))
    console.print(f"Results: {out / RESULTS_FILE}", style="dim", markup=False, soft_wrap=True)
    if (out / PAGE_FILE).exists():
        console.print(f"Page: {out / PAGE_FILE}", style="dim", markup=False, soft_wrap=True)
    for target, make in exports:
        target.write(make(results))

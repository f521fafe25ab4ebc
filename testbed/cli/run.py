"""`testbed run`."""

import sys
from pathlib import Path

from rich.console import Console

from testbed import api
from testbed.backends.choice import VmPolicy
from testbed.cli.progress import progress_bar
from testbed.cli.streams import outlive_readers
from testbed.model.interruption import INTERRUPTED
from testbed.report.terminal import render
from testbed.results.folder import RESULTS_FILE, default_folder, json_pieces
from testbed.scenario.changes import parse_assignment
from testbed.vm.guest import Guest


def run_scenario(
    source: str,
    backend: str | None,
    assignments: list[str],
    out: Path | None,
    overwrite: bool,
    vm: VmPolicy,
    pcap: list[str],
    as_json: bool,
) -> int:
    outlive_readers()
    try:
        experiment = api.prepare(source, dict(map(parse_assignment, assignments)), backend)
        out = out or default_folder(experiment.loaded.scenario.name)
        with Guest() as guest, progress_bar() as tell:
            results = api.perform(experiment, guest, out, vm, pcap, overwrite, tell)
    except api.Interrupted as interrupted:
        assert out
        _show(interrupted.results, out, as_json)
        return INTERRUPTED
    except KeyboardInterrupt:
        print("interrupted, with no results", file=sys.stderr)
        return INTERRUPTED
    _show(results, out, as_json)
    return results.exit_status


def _show(results: api.Results, out: Path, as_json: bool) -> None:
    if as_json:
        sys.stdout.writelines(json_pieces(results))
        sys.stdout.flush()
    console = Console(stderr=as_json, highlight=False)
    console.print(render(results))
    console.print(f"Results: {out / RESULTS_FILE}", style="dim", markup=False, soft_wrap=True)

"""`testbed run`."""

import sys
from pathlib import Path

from rich.console import Console

from testbed import api
from testbed.backends.choice import VmPolicy
from testbed.cli.progress import progress_bar
from testbed.report.terminal import render
from testbed.results.folder import RESULTS_FILE, default_folder, json_pieces
from testbed.scenario.changes import parse_assignment
from testbed.vm.guest import Guest

_INTERRUPTED = 130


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
    experiment = api.prepare(source, dict(map(parse_assignment, assignments)), backend)
    out = out or default_folder(experiment.loaded.scenario.name)
    try:
        with Guest() as guest, progress_bar() as tell:
            results = api.perform(experiment, guest, out, vm, pcap, overwrite, tell)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    if as_json:
        sys.stdout.writelines(json_pieces(results))
    console = Console(stderr=as_json, highlight=False)
    console.print(render(results))
    console.print(f"Results: {out / RESULTS_FILE}", style="dim", markup=False, soft_wrap=True)
    return results.exit_status

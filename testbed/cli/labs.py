"""`testbed up`, `fault`, `status` and `down`."""

import json
import os
import sys
import time
from typing import TYPE_CHECKING

from rich.console import Console
from rich.live import Live

from testbed.cli.output import plain_console, print_json
from testbed.core.errors import BadInput
from testbed.lab.up import records
from testbed.lab.up.client import clear_faults, read_status, start_fault
from testbed.lab.up.lifecycle import take_down
from testbed.lab.up.records import Record
from testbed.report import lab as shown

if TYPE_CHECKING:
    from testbed.backends.choice import VmPolicy

_WATCH_S = 1
_LINES_AROUND_TABLE = 14


def up(
    source: str,
    name: str | None,
    backend: str | None,
    assignments: list[str],
    vm: "VmPolicy",
    rdma: bool | None,
    traffic: bool,
    as_json: bool,
) -> None:
    from testbed.cli.progress import progress_bar
    from testbed.lab.up.lifecycle import bring_up
    from testbed.lab.up.plan import plan_lab
    from testbed.scenario.changes import parse_assignments

    with progress_bar() as tell:
        plan = plan_lab(source, parse_assignments(assignments), backend, vm, rdma, traffic)
        record = bring_up(records.lab_name(name, plan.scenario), plan, tell)
    about = record.read("about")
    if as_json:
        print_json(about)
    sudo = "sudo " if os.geteuid() == 0 and "SUDO_UID" in os.environ else ""
    which = f" --lab {record.name}" if len(records.all_records()) > 1 else ""
    console = plain_console(stderr=as_json)
    console.print(shown.welcome(about, f"{sudo}testbed {{}}{which}"), crop=False)


def fault(name: str | None, words: list[str], clear: bool) -> None:
    if clear == bool(words) or len(words) == 1:
        raise BadInput("give a kind and a place, as in 'testbed fault link_down h1', or --clear")
    record = records.find(name)
    if clear:
        faults, state = clear_faults(record), "has ended"
    else:
        from testbed.scenario.changes import parse_assignments

        kind, at, *assignments = words
        keys = parse_assignments(assignments)
        if twice := sorted(keys.keys() & {"kind", "at"}):
            raise BadInput(f"the first two words are the kind and the place: leave out {twice[0]}=")
        entry = {**keys, "kind": kind, "at": at}
        faults, state = start_fault(record, entry), "is set" if "start" in entry else "has begun"
    print("\n".join(f"{f['kind']} at {f['at']} {state}" for f in faults) or "there was no fault")


def status(name: str | None, watch: bool, as_json: bool) -> None:
    record, console = records.find(name), plain_console()
    now = read_status(record)
    if not watch and as_json:
        print_json(now)
    elif not watch:
        console.print(shown.status_page(now))
    else:
        try:
            _watch(record, now, console, as_json)
        except KeyboardInterrupt:
            return


def _watch(record: Record, now: shown.Status, console: Console, as_json: bool) -> None:
    """Shows the status every second, until Ctrl-C or the end of the lab."""
    before = now
    with Live(console=console, auto_refresh=False, redirect_stdout=False) as screen:
        while True:
            if as_json:
                print(json.dumps(now), flush=True)
            elif console.is_terminal:
                rows = max(console.height - _LINES_AROUND_TABLE, 3)
                screen.update(shown.status_page(now, before, rows), refresh=True)
            else:
                console.print(shown.status_page(now, before), "")
            time.sleep(_WATCH_S)
            before, now = now, read_status(record)


def down(name: str | None, everything: bool) -> None:
    if name and everything:
        raise BadInput("give --lab or --all, and not both")
    known = records.all_records()
    if not known and not name:
        print(records.none_is_up().partition(":")[0], file=sys.stderr)
    for record in known if everything or not (known or name) else [records.find(name)]:
        take_down(record)
        print(f"lab {record.name} is down")

"""`testbed clean`, `list` and `new`."""

import os
import re
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from testbed.labs.ending import remove_dead
from testbed.linux.journal import Journal
from testbed.linux.teardown import clean
from testbed.model.caller import Caller
from testbed.model.errors import BadInput, CannotRun, Location, suggest
from testbed.model.files import create_file
from testbed.results.scratch import remove_abandoned
from testbed.scenario.shipped import shipped_scenarios
from testbed.scenario.yaml_reader import read_yaml

_DEFAULT_TEMPLATE = "incast"


def clean_up() -> None:
    folders = remove_abandoned()
    for folder in folders:
        print(f"removed {folder}")
    names = remove_dead()
    for name in names:
        print(f"removed lab {name}")
    if os.geteuid() != 0 and Journal.any_exists():
        raise CannotRun("only root can remove a lab: run 'sudo testbed clean'")
    labs = clean()
    for lab in labs:
        print(f"removed lab {lab}")
    if not folders and not names and not labs:
        print("nothing to remove")


def show_shipped() -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    for name, path in shipped_scenarios().items():
        data = read_yaml(path.read_bytes(), str(path)).data
        cases = f" Cases: {', '.join(data['cases'])}." if "cases" in data else ""
        table.add_row(name, Text.assemble(data["description"], (cases, "dim")))
    Console().print(table)


def copy_shipped(name: str, template: str | None) -> None:
    shipped = shipped_scenarios()
    target = Path(name if name.endswith((".yaml", ".yml")) else f"{name}.yaml")
    template = template or (target.stem if target.stem in shipped else _DEFAULT_TEMPLATE)
    if template not in shipped:
        raise BadInput(f"is not shipped: {suggest(template, shipped)}", Location(template))
    # Without a name, a scenario takes its file's.
    text = re.sub(r"^name: .*\n", "", shipped[template].read_text(), flags=re.M)
    contents = {target: text}
    if (config := shipped[template].with_suffix(".txt")).exists():
        copy = target.with_suffix(".txt")
        contents = {target: text.replace(config.name, copy.name), copy: config.read_text()}
    _create_all(contents)
    print(f"{target} is a copy of {template}. Run it with: testbed run {target}")


def _create_all(contents: dict[Path, str]) -> None:
    made = []
    for path, text in contents.items():
        try:
            with create_file(path, Caller.current()) as file:
                made.append(path)
                file.write(text.encode())
        except OSError as error:
            for own in made:
                own.unlink()
            raise BadInput(f"{error.strerror}: choose another name", Location(str(path))) from None

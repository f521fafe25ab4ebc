"""`testbed check`."""

import json
from collections.abc import Callable

from rich.console import Console

from testbed import api
from testbed.checks.of_texts import Assumptions
from testbed.checks.verdict import (
    Checked,
    check_first_recipe,
    check_scenario,
    check_texts,
    check_without_fabric,
)
from testbed.cli.assignments import changes_of
from testbed.cli.file_arguments import is_scenario, path_and_lines
from testbed.cli.streams import outlive_readers
from testbed.configs.read import outside, read
from testbed.configs.text import read_text
from testbed.model import units
from testbed.model.errors import BadInput, Location
from testbed.report.check import render_check
from testbed.scenario.load import load


def check_files(
    files: list[str],
    assignments: list[str],
    dscp: int | None,
    cable: str | None,
    rate: str | None,
    buffer: str | None,
    as_json: bool,
) -> int:
    outlive_readers()
    given = Assumptions(
        dscp,
        _option("--cable", cable, units.parse_length),
        _option("--rate", rate, units.parse_rate),
        _option("--buffer", buffer, units.parse_size),
    )
    scenarios = [name for name in files if is_scenario(name)]
    texts = [name for name in dict.fromkeys(files) if name not in scenarios]
    if assignments and not scenarios:
        raise BadInput("changes a scenario, and none is given", Location("--set"))
    if given != Assumptions() and not texts:
        message = "are for vendor text: change a scenario with --set"
        raise BadInput(message, Location("--dscp, --cable, --rate and --buffer"))
    checked = _check_texts(texts, given) if texts else Checked()
    for name in scenarios:
        loaded = load(name, changes_of(assignments), run_code=False)
        if mininet := loaded.scenario.topology.mininet:
            checked.add(check_without_fabric(name, str(mininet.custom)))
            continue
        experiment = api.prepare_loaded(loaded)
        checked.add(check_scenario(name, loaded.scenario, experiment.fabric, experiment.flows))
    if as_json:
        print(json.dumps(checked.as_json(), indent=1), flush=True)
    console = Console(stderr=as_json, highlight=False)
    for part in render_check(checked.as_json()):
        console.print(part, soft_wrap=isinstance(part, str), markup=False)
    return int(checked.failed)


def _option(name: str, text: str | None, parse: Callable[[object], int]) -> int | None:
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise BadInput(str(error), Location(name)) from None


def _check_texts(names: list[str], given: Assumptions) -> Checked:
    readings, extras = [], Checked()
    for name in names:
        path, lines = path_and_lines(name)
        source = str(path) if lines else name
        text = read_text(path, source)
        try:
            left_out = outside(lines, text) if lines else set()
        except ValueError as error:
            raise BadInput(f"{error}: write it as in {path}:5-32", Location(name)) from None
        readings.append(reading := read(text, source, left_out))
        if reading.first_recipe_ends:
            first = read(text, source, left_out | outside(f"1-{reading.first_recipe_ends}", text))
            extras.add(check_first_recipe(reading, first, given))
    checked = check_texts(readings, given)
    checked.add(extras)
    return checked

"""Carries out `testbed check`, whose arguments are scenarios, vendor text, or folders of it."""

import copy
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from testbed import api
from testbed.checks.all_rules import check_codes, check_scenario, check_without_fabric
from testbed.checks.allow import Allowance, parse_allowance
from testbed.checks.config_files import check_sources, scenario_with
from testbed.checks.config_layout import Assumptions
from testbed.checks.fixes import with_verified_fixes
from testbed.checks.review import reviewed
from testbed.checks.texts import Scope
from testbed.checks.verdict import Checked
from testbed.cli.check_inputs import is_scenario, read_sources
from testbed.cli.output import outlive_readers, plain_console, print_json
from testbed.core import units
from testbed.core.errors import BadInput, Location, suggest
from testbed.core.finding import Command
from testbed.dialects.registry import BY_NAME
from testbed.fabric.chips.profiles import CHIPS, GENERIC
from testbed.report.check import answer_of, render_check, review_of
from testbed.report.exports import Target
from testbed.report.junit import JUNIT_START, junit_of_check
from testbed.scenario.changes import parse_assignments
from testbed.scenario.load import Loaded, load_document, read_source
from testbed.system.garbage_collector import collector_off
from testbed.topology_files.read import read_plan


@dataclass(frozen=True, kw_only=True)
class Request:
    """The command's arguments, as they were typed."""

    paths: list[str]
    assignments: list[str]
    dscp: int | None
    cable: str | None
    rate: str | None
    buffer: str | None
    chip: str | None
    cabling: str | None
    exclude: list[str]
    hosts: list[str]
    dialect: str | None
    before: list[str]
    before_cabling: str | None
    allow: list[str]
    as_json: bool
    junit: Path | None
    overwrite: bool


def check_files(request: Request) -> int:
    outlive_readers()
    if not (request.paths or request.cabling):
        raise BadInput("name a configuration, a folder of them, or a scenario")
    if request.before_cabling and not (request.before and request.cabling):
        raise BadInput("needs --before and --cabling: add them", Location("--before-cabling"))
    if request.hosts and not request.cabling:
        raise BadInput("is for the nodes of --cabling: add that", Location("--hosts"))
    junit = Target(request.junit, JUNIT_START) if request.junit else None
    if junit:
        junit.check(request.overwrite)
    with collector_off():
        checked = _check(request, request.paths, request.cabling, with_fixes=True)
        if request.before:
            cabling = request.before_cabling or request.cabling
            checked = reviewed(checked, _check(request, request.before, cabling, with_fixes=False))
        shown = checked.as_json()
        if junit:
            answer = review_of(shown) if request.before else answer_of(shown)
            junit.write([junit_of_check(shown, answer)])
        if request.as_json:
            print_json(shown)
        console = plain_console(stderr=request.as_json)
        for part in render_check(shown):
            console.print(part, soft_wrap=isinstance(part, str))
    return checked.exit_status


def _check(request: Request, paths: list[str], cabling: str | None, with_fixes: bool) -> Checked:
    allowances = [parse_allowance(text, check_codes()) for text in request.allow]
    given = Assumptions(
        request.dscp,
        _option("--cable", request.cable, units.parse_length),
        _option("--rate", request.rate, units.parse_rate),
        _option("--buffer", request.buffer, units.parse_size),
        _chip(request.chip),
    )
    scenarios = [] if cabling else list(filter(is_scenario, paths))
    texts = [name for name in dict.fromkeys(paths) if name not in scenarios]
    if request.assignments and not scenarios:
        raise BadInput("changes a scenario, and none is given", Location("--set"))
    if not (texts or cabling) and (given != Assumptions() or request.exclude or request.dialect):
        options = "--dscp, --cable, --rate, --buffer, --chip, --exclude and --dialect"
        raise BadInput("are for vendor text: change a scenario with --set", Location(options))
    checked = Checked()
    if texts or cabling:
        plan = read_plan(Path(cabling), cabling) if cabling else None
        others = filter(None, (request.cabling, request.before_cabling, *request.before))
        sources = read_sources(texts, _dialect(request.dialect), list(others))
        scope = Scope(plan, cabling or "", request.exclude, request.hosts)
        checked.add(check_sources(sources, given, allowances, scope, with_fixes=with_fixes))
    for name in scenarios:
        checked.add(_check_scenario(name, request.assignments, allowances))
    return checked


def _dialect(name: str | None) -> str:
    names = {each.title.lower(): key for key, each in BY_NAME.items()} | {
        key: key for key in BY_NAME
    }
    if name is not None and name.lower() not in names:
        raise BadInput(f"'{name}' is no dialect: {suggest(name, BY_NAME)}", Location("--dialect"))
    return names[name.lower()] if name else ""


def _option(name: str, text: str | None, parse: Callable[[object], int]) -> int | None:
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise BadInput(str(error), Location(name)) from None


def _chip(name: str | None) -> str | None:
    if name is not None and name not in (*CHIPS, GENERIC):
        raise BadInput(f"'{name}' is no known chip: {suggest(name, CHIPS)}", Location("--chip"))
    return name


def _check_scenario(name: str, assignments: list[str], allowances: list[Allowance]) -> Checked:
    document, folder = read_source(name)

    def load(more: list[str]) -> Loaded:
        changes = parse_assignments([*assignments, *more])
        return load_document(copy.deepcopy(document), folder, changes, run_code=False)

    def check(loaded: Loaded) -> Checked:
        experiment = api.prepare_loaded(loaded)
        fabric, flows = experiment.fabric, experiment.flows
        return check_scenario(name, loaded.scenario, fabric, flows, allowances)

    def check_with(fix: Sequence[Command]) -> Checked:
        loaded = load([shlex.split(command.text)[1] for command in fix if not command.config])
        return check(replace(loaded, scenario=scenario_with(loaded.scenario, fix)))

    loaded = load([])
    if mininet := loaded.scenario.topology.mininet:
        return check_without_fabric(name, str(mininet.custom), allowances)
    return with_verified_fixes(check(loaded), check_with)

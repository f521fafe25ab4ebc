"""Which of the defaults in saved results the scenario had left out.

A default that is written out wins over vendor text and over the NIC's DSCP, so a saved run that is
given either by `--set` must leave it out again.
"""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

from testbed.scenario.schema import Scenario

_Data = dict[str, Any]

_ROUNDS = 4  # A value that is put back may change a default, as alpha does that of xoff.


def left_out(scenario: Scenario) -> list[str]:
    """As dotted paths, none of whose steps can hold a dot."""
    return list(_missing(scenario.resolved(), scenario.resolved(for_text=True)))


def leave_out_again(saved: _Data, paths: Any) -> _Data:
    """Except a value that has been edited, or is no longer the default."""
    with contextlib.suppress(ValueError, RuntimeError, LookupError, TypeError, AttributeError):
        paths = _all_that_may_have_been(saved) if paths is None else paths
        for _ in range(_ROUNDS):
            shorter = _without(saved, paths)
            filled = Scenario.model_validate(shorter).spelt_out()
            same = [path for path in paths if _value(saved, path) == _value(filled, path)]
            if same == paths:
                return shorter
            paths = same
    return saved  # Loading it will say what is wrong.


def _all_that_may_have_been(saved: _Data) -> list[str]:
    """For results from before `run.left_out`."""
    scenario = Scenario.model_validate(saved)
    if scenario.has_vendor_text:  # They were never written out.
        return []
    bare = {"topology": saved["topology"] | {"link": {}}, "switch": {}, "nic": {}}
    paths = left_out(Scenario.model_validate(saved | bare))
    if not scenario.gives_nic_dscp:
        paths += (f"traffic.{name}.dscp" for name in scenario.traffic)
    return [*paths, *(f"switch.pfc.{key}" for key in saved["switch"]["pfc"])]


def _missing(whole: _Data, part: _Data, prefix: str = "") -> Iterator[str]:
    for key, value in whole.items():
        if key not in part:
            yield f"{prefix}{key}"
        elif isinstance(value, dict):
            yield from _missing(value, part[key], f"{prefix}{key}.")


def _without(data: _Data, paths: list[str]) -> _Data:
    data = copy.deepcopy(data)
    for path in paths:
        section, _, key = path.rpartition(".")
        if isinstance(holder := _value(data, section), dict):
            holder.pop(key, None)
    return data


def _value(data: Any, path: str) -> Any:
    for step in path.split("."):
        data = data.get(step, ...) if isinstance(data, dict) else ...
    return data

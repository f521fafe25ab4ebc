"""What an interrupted run cannot say."""

from typing import Any

from testbed.model.interruption import INTERRUPTED
from testbed.scenario.schema import Scenario


def withhold_verdicts(results: dict[str, Any], scenario: Scenario, end_ps: int) -> None:
    """A packet that was lost stays lost, but nothing can be said to have passed."""
    results["run"]["exit_status"] = INTERRUPTED
    if results["totals"]["lossless"]:
        results["totals"]["lossless"] = None
    for expectation in results["expectations"]:
        expectation["passed"] = None
    for flow in results["flows"]:
        if flow["goodput_gbps"] is None:  # It has not started, and would count as starved.
            results["groups"][flow["group"]]["fairness"] = None
    unfinished = [name for name, (_, last) in scenario.measure.windows.items() if last > end_ps]
    for record in (results["totals"], *results["groups"].values(), *results["ports"].values()):
        windows = record.get("windows", {})
        for name in windows.keys() & unfinished:
            windows[name] = dict.fromkeys(windows[name])

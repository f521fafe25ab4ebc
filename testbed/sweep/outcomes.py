"""A run's results, cut down to what a sweep's row or a search's trial needs."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from testbed.api import Experiment, Results
from testbed.model.measurement import Measurement
from testbed.results.expectations import Expectation, readable
from testbed.results.observed import Observed
from testbed.results.verdict import error_codes
from testbed.sweep.orders import Outcome, Scalar


def outcome_of(results: Results, experiment: Experiment, paths: Sequence[str]) -> Outcome:
    figures = {k: v for part in ("totals", "groups") for k, v in _scalars(results[part], part)}
    known = readable(results, Observed(experiment.fabric, experiment.flows, Measurement()), paths)
    for path in paths:
        try:
            figures[path] = Expectation.parse(f"{path} == 0").evaluate(known)["value"]
        except ValueError:  # Another topology may lack the port.
            figures[path] = None
    failed = [record for record in results["expectations"] if not record["passed"]]
    errors = error_codes(results) - set(experiment.loaded.scenario.allow)
    problems = [*(f"expected {record['expression']}" for record in failed), *sorted(errors)]
    if not results["run"]["trusted"]:
        problems = ["untrusted: the machine did not keep up"]
    violation = len(errors) + sum(map(_distance, failed))
    return Outcome(
        results.exit_status, "; ".join(problems), figures, violation, results["run"]["backend"]
    )


def _scalars(value: Any, path: str) -> Iterator[tuple[str, Scalar]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _scalars(item, f"{path}.{key}")
    else:
        yield path, value


def _distance(failed: dict[str, Any]) -> float:
    """It grows with the miss, so that a search can find its way from many drops to none."""
    expectation = Expectation.parse(failed["expression"])
    numbers = (term for term in (expectation.left, expectation.right) if isinstance(term, float))
    value, bound = failed["value"], next(numbers, failed.get("other_value"))
    if value is None or bound is None:
        return 1
    return 1 + math.log1p(abs(value - bound) / (abs(bound) or 1))

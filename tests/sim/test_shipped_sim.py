"""Every case of every shipped scenario that is meant for sim."""

import pytest
from support import report_text, shipped_cases

from testbed import run


@pytest.mark.parametrize(("name", "case"), shipped_cases("sim"))
def test_scenario(name, case):
    results = run(name, {"case": case})
    assert results.passed, report_text(results)
    assert results["expectations"]

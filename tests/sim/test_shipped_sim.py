"""Every case of every shipped scenario that sim can run."""

import pytest
from support import report_text, shipped_cases, synthetic_kernel_cases

from testbed import run


@pytest.mark.parametrize(("name", "case"), shipped_cases("sim") + synthetic_kernel_cases())
def test_scenario(name, case):
    results = run(name, {"case": case}, "sim")
    assert results.passed, report_text(results)
    assert results["expectations"]

"""Every case of every shipped scenario that sim can run."""

import json

import pytest
from digests import CASES, FILE, digest_of, key_of
from support import report_text

from testbed import run


@pytest.mark.parametrize(("name", "case"), CASES)
def test_scenario(name, case):
    results = run(name, {"case": case}, "sim")
    assert results.passed, report_text(results)
    assert results["expectations"]
    recorded = json.loads(FILE.read_text()).get(key_of(name, case))
    assert digest_of(results) == recorded, "the results have changed: see digests.py"

"""The pytest example, as a user runs it."""

from support import ROOT


def test_the_failover_example_passes(start_as_user):
    options = "--testbed-require", "-p", "no:cacheprovider"
    with start_as_user("-m", "pytest", ROOT / "examples/failover", *options) as run:
        output = run.communicate(timeout=300)[0]
    assert " 3 passed" in output, output

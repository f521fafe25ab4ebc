"""--vary, and what a sweep refuses before anything runs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sweeps import SMALL

from testbed import BadInput
from testbed.cli import many_runs
from testbed.sweep.grid import parse_axis


@pytest.mark.parametrize(
    ("listed", "values"),
    [
        ("1..3,7", [1, 2, 3, 7]),
        ("0.1..0.3:0.1", [0.1, 0.2, 0.3]),
        ("500KB..1MB:250KB", ["500KB", "750KB", "1MB"]),
        ("0..2us:1us", [0, "1us", "2us"]),
        ("100m..300m:200m", ["100m", "300m"]),
        ("25G..50G:25G", ["25Gbit", "50Gbit"]),
        ("[3,4], {a: 1, b: 2}, 'x,y', null", [[3, 4], {"a": 1, "b": 2}, "x,y", None]),
        ("../a.txt,b..txt", ["../a.txt", "b..txt"]),
    ],
)
def test_values(listed, values):
    assert list(parse_axis(f"key={listed}").values.values()) == values


@given(st.text("019.,:[]{}'\"KBus -", max_size=14))
def test_any_text_gives_values_or_a_refusal(listed):
    try:
        assert parse_axis(f"key={listed}").values
    except BadInput as error:
        assert "key" in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("--vary switch.bufer=1MB,2MB", "--vary switch.bufer: "),
        ("--vary switch.ecn.min=1MB,2MB", "is above max"),
        ("--vary seed", "KEY=A,B,C"),
        ("--vary seed=5..1", "does not count up"),
        ("--vary seed=1,,2", "empty"),
        ("--vary seed=1,1", "given twice"),
        ("--vary seed=1 --set seed=2", "given twice"),
        ("--vary switch.buffer=1,2,4MB", "'1' has no unit"),
        ("--vary switch.buffer=1MB..2MB", "needs a step"),
        ("--vary topology.link.delay=1us --vary topology.link.length=3m", "undone by another"),
        ("--vary switch.ecn={},{'max':1MB} --set switch.ecn.max=2MB", "undone in part"),
        ("--vary switch.ecn={},off --set switch.ecn.max=2MB", "undone in part"),
        ("--vary topology.link={'delay':1us} --set topology.link.length=2m", "undone in part"),
        ("--vary seed=1..99999999999999", "limit of 10,000 runs"),
        ("--vary seed=1..5000 --vary switch.trust=dscp,pcp,port", "15,000 runs"),
        ("--vary seed=1 --show totals.drop", "did you mean 'drops'"),
        ("--vary seed=1 --include ../x", "within"),
        ("--vary seed=1 --scheduler tcp://127.0.0.1:1 --jobs 2", "--nthreads"),
    ],
)
def test_bad_input_makes_nothing(cli, tmp_path, arguments, says):
    (tmp_path / "s.yaml").write_text(SMALL)
    status, _, err = cli("sweep", "s.yaml", "--out", "out", *arguments.split())
    assert (status, says in err) == (2, True), err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("command", "flag"), [("sweep", "--vary"), ("tune", "--range")])
def test_a_missing_extra_gives_the_install_command(cli, monkeypatch, command, flag):
    monkeypatch.setattr(many_runs, "find_spec", lambda _: None)
    status, _, err = cli(command, "incast", flag, "seed=1..2", "--out", "out")
    assert status == 3
    assert f"pip install 'rdma-testbed[{command}]'" in err

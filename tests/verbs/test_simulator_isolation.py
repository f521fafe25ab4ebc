"""Nothing of a run outlives it, and it does what it can where namespaces are forbidden."""

import json
from pathlib import Path

import psutil
import pytest
from real_programs import command, on_sim, pair
from support import assert_partial, flow

from testbed.linux.processes import wait_until

ENDLESS = on_sim({"a": pair("ib_write_bw -n 100000000")}, duration="100s")
# Inside a user namespace that may have no others, and with no capabilities, as in a container.
FORBID = (
    'for kind in user net mnt; do echo 0 >/proc/sys/user/max_${kind}_namespaces; done; exec "$@"'
)
WITHOUT_NAMESPACES = ["unshare", "--map-root-user", "sh", "-c", FORBID, "-"]


@pytest.fixture
def start(start_as_user, home):
    def start(scenario, prefix=()):
        (home / "s.yaml").write_text(json.dumps(scenario))
        return start_as_user("-m", "testbed", "run", "s.yaml", "--out", "out", prefix=prefix)

    return start


def parts_once_sending(run):
    """Returns the janitor, the supervisor, the simulator, the server and the client."""
    for line in run.stdout:
        if line.startswith("simulating"):
            return sorted(psutil.Process(run.pid).children(recursive=True), key=lambda p: p.pid)
    pytest.fail("the run never started")


def have_ended(processes):
    def has_ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))


@pytest.mark.parametrize(
    ("victim", "says", "prefix"),
    [
        (None, "", ()),
        (1, "the simulator was killed by signal 9", ()),
        (2, "the simulator was killed by signal 9", ()),
        (3, "ended with status", ()),
        (4, "ib_write_bw on h1 ended with status 137", ()),
        (None, "", WITHOUT_NAMESPACES),
        (1, "the simulator was killed by signal 9", WITHOUT_NAMESPACES),
        (2, "the simulator was killed by signal 9", WITHOUT_NAMESPACES),
    ],
    ids=[
        "command",
        "supervisor",
        "simulator",
        "server",
        "client",
        "bare-command",
        "bare-supervisor",
        "bare-simulator",
    ],
)
def test_killing_any_part_leaves_nothing(victim, says, prefix, start, home):
    with start(ENDLESS, prefix) as run:
        parts = parts_once_sending(run)
        assert len(parts) == 5
        (run if victim is None else parts[victim]).kill()
        assert says in " ".join(run.communicate(timeout=120)[0].split())
    assert run.returncode
    wait_until(lambda: have_ended(parts), 30)
    assert have_ended(parts)
    assert not list((home / "tmp").iterdir())
    has_results = victim in (3, 4)  # A program's death is a result.
    assert (home / "out").exists() == (home / "out/results.json").exists() == has_results
    assert not list(home.glob("out/.*"))


def test_the_folder_that_stands_in_for_a_tmpdir_with_a_space_is_removed_too(start, home):
    (home / "a b").mkdir()
    (home / "a b").chmod(0o1777)
    with start(ENDLESS, ["env", f"TMPDIR={home / 'a b'}"]) as run:
        parts = parts_once_sending(run)
        scratch = Path(parts[-1].environ()["TESTBED_VERBS"])
        assert (scratch.parent, scratch.exists()) == (Path("/tmp"), True)
        parts[1].kill()
        run.communicate(timeout=120)
    assert not scratch.exists()


@pytest.mark.parametrize("janitor_lives", [True, False])
def test_a_command_killed_as_it_starts_leaves_files_only_without_its_janitor(
    janitor_lives, start, home
):
    with start(ENDLESS) as run:
        wait_until(lambda: len(psutil.Process(run.pid).children()) == 2, 60)
        parts = sorted(psutil.Process(run.pid).children(), key=lambda p: p.pid)
        if not janitor_lives:
            parts[0].kill()
        run.kill()
    wait_until(lambda: have_ended(parts), 30)
    left = [*home.glob("out"), *(home / "tmp").iterdir()]
    assert len(left) == (0 if janitor_lives else 2)


def test_an_interrupted_run_saves_what_was_measured(start, home):
    with start(on_sim({"a": flow(kind="rxe")})) as run:
        parts = parts_once_sending(run)
        run.terminate()
        run.communicate(timeout=120)
    assert_partial(home / "out")
    assert have_ended(parts)


def test_without_namespaces_programs_run_on_loopback(start, home):
    rping = command("rping -c -a {peer} -V -C 5", "rping -s", dscp=26)
    traffic = {"a": flow(kind="rxe", src="h1-h2", dst="h3", size="1MB"), "b": rping}
    with start(on_sim(traffic, 3), WITHOUT_NAMESPACES) as run:
        output = run.communicate(timeout=120)[0]
    assert run.returncode == 0, output
    assert "Namespaces cannot be had here" in (home / "out/results.json").read_text()


def test_without_namespaces_mpi_is_refused_by_name(start):
    scenario = on_sim({"a": {"kind": "mpi", "from": "all", "command": ["true"]}})
    with start(scenario, WITHOUT_NAMESPACES) as run:
        assert "traffic.a: Open MPI needs hosts with names" in run.communicate(timeout=120)[0]
    assert run.returncode == 3

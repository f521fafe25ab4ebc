"""What a scenario can do with a tool that runs as root."""

import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import ROOT, flow, one_switch

import testbed as package
from testbed.linux import journal, probes

NOBODY = pwd.getpwnam("nobody")
AS_SUDO_SETS = {"HOME": "/root", "USER": "root", "MAIL": "/var/mail/root", "SUDO_USER": "nobody"}
AS_SUDO_SETS |= {"SUDO_UID": str(NOBODY.pw_uid), "SUDO_GID": str(NOBODY.pw_gid)}
WHO = """
import json, os, testbed

print(json.dumps([os.getresuid(), os.getgroups(), os.environ["HOME"]]))

class Mine(testbed.CongestionControl):
    pass
"""


@pytest.fixture
def home():
    """A folder of the user behind sudo, who cannot enter pytest's own."""
    if missing := probes.missing_for_hybrid():
        pytest.skip(f"this machine lacks {', '.join(missing)}")
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY.pw_uid, NOBODY.pw_gid)
        yield Path(folder)


def under_sudo(home, scenario):
    """From a copy of the package, which that user can read wherever the checkout is."""
    (home / "s.yaml").write_text(json.dumps(scenario))
    shutil.copytree(ROOT / "testbed", home / "testbed", ignore=shutil.ignore_patterns("*.c"))
    argv = [sys.executable, "-m", "testbed", "run", "s.yaml", "--out", "new/out"]
    environment = os.environ | AS_SUDO_SETS
    done = subprocess.run(argv, cwd=home, env=environment, capture_output=True, text=True)
    assert done.returncode in (0, 4), done.stdout + done.stderr
    made = [home / "new", *(home / "new").rglob("*")]
    assert {file.lstat().st_uid for file in made} == {NOBODY.pw_uid}
    return done


def test_a_class_on_sim_runs_as_the_user_behind_sudo(home):
    (home / "cc.py").write_text(WHO)
    nic = {"congestion_control": "cc.py:Mine"}
    done = under_sudo(home, one_switch(2, {"a": flow(size=1)}, backend="sim", nic=nic))
    seen = json.loads(done.stdout.splitlines()[0])
    assert seen == [[NOBODY.pw_uid] * 3, [NOBODY.pw_gid], NOBODY.pw_dir]


def test_a_command_has_the_users_rights_and_its_words_reach_no_shell(home):
    word = "$(touch made); `touch made` 'a b' \"*\" \\\nx"
    traffic = {
        "env": flow(kind="exec", command=["env"]),
        "status": flow(kind="exec", command=["cat", "/proc/self/status"]),
        "word": flow(kind="exec", command=["printf", "%s", word]),
    }
    under_sudo(home, one_switch(2, traffic, backend="hybrid", duration="1s", name=word))
    said = {n: (home / f"new/out/programs/{n}.h1-h2.client.stdout").read_text() for n in traffic}
    assert said["word"] == word
    assert not (home / "made").exists()
    status = {line.split(":")[0]: line.split()[1:] for line in said["status"].splitlines()}
    assert (status["Uid"], status["Groups"]) == ([str(NOBODY.pw_uid)] * 4, [str(NOBODY.pw_gid)])
    assert status["CapEff"] == status["CapPrm"] == status["CapAmb"] == ["0" * 16]
    lines = said["env"].splitlines()
    assert {f"HOME={NOBODY.pw_dir}", "USER=nobody"} <= set(lines)
    assert not [line for line in lines if line.startswith(("SUDO_", "MAIL="))]


@pytest.mark.parametrize("name", ["a b", "a;b", "s\nqdisc", "s\n", "-s", "../s", "$(s)", "s#"])
def test_a_name_that_could_be_more_than_a_word_is_refused(name):
    as_switch = {"topology": {"links": [["h1", name], [name, "h2"]]}, "traffic": {"a": flow()}}
    for scenario in (as_switch, one_switch(2, {name: flow()})):
        with pytest.raises(package.BadInput, match="cannot be a name"):
            package.run(scenario)


@pytest.mark.parametrize("fault", ["open", "link"])
def test_journals_are_not_kept_where_others_can_write(tmp_path, monkeypatch, fault):
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    (tmp_path / "link").symlink_to("open")
    monkeypatch.setattr(journal, "FOLDER", tmp_path / fault)
    with pytest.raises(package.CannotRun, match="not safe"):
        journal.Journal.begin(None)
    assert not list((tmp_path / "open").iterdir())

"""Real programs on sim, run as an ordinary user."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import ROOT, need

NOBODY = 65534
GIVE_UP_ROOT = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


@pytest.fixture(scope="session")
def programs():
    """A folder that anyone can read, with the tests' own programs built in it."""
    with tempfile.TemporaryDirectory(prefix="verbs-tests-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        for source in Path(__file__).with_name("programs").glob("*.c"):
            argv = [need("cc"), "-O1", "-w", source, "-o", folder / source.stem, "-libverbs"]
            subprocess.run(argv, check=True)
        for script in (ROOT / "traffic/allreduce.py", *Path(__file__).parent.glob("programs/*.py")):
            shutil.copy(script, folder)
        yield folder


@pytest.fixture(scope="session")
def as_nobody():
    """The words that give up root before a command, unless only root can read the checkout."""
    trial = [*GIVE_UP_ROOT, sys.executable, "-c", f"open({str(ROOT / 'setup.py')!r})"]
    can = os.geteuid() == 0 and not subprocess.run(trial, capture_output=True).returncode
    return GIVE_UP_ROOT if can else []


@pytest.fixture
def home(as_nobody):
    """An empty folder of the ordinary user's."""
    with tempfile.TemporaryDirectory(prefix="verbs-tests-") as name:
        if as_nobody:
            os.chown(name, NOBODY, NOBODY)
        yield Path(name)


@pytest.fixture
def start_as_user(home, as_nobody):
    """Starts Python in `home`, wholly as an ordinary user."""

    def start(*arguments, prefix=()):
        (home / "tmp").mkdir(exist_ok=True)
        (home / "tmp").chmod(0o1777)
        environment = {k: v for k, v in os.environ.items() if not k.startswith("SUDO_")}
        environment |= {"HOME": str(home), "TMPDIR": str(home / "tmp")}
        return subprocess.Popen(
            [*as_nobody, *prefix, sys.executable, *arguments],
            cwd=home,
            env=environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    return start


@pytest.fixture(autouse=True)
def as_ordinary_user(monkeypatch, programs):
    """Under root, the simulator and its programs become nobody, as they would under sudo."""
    monkeypatch.chdir(programs)
    if os.geteuid() == 0:
        monkeypatch.setenv("SUDO_UID", str(NOBODY))
        monkeypatch.setenv("SUDO_GID", str(NOBODY))

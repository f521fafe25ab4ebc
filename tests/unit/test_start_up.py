"""What a command imports decides how soon it answers."""

import subprocess
import sys

from support import ROOT

LISTS_MODULES = """
import atexit, sys
atexit.register(lambda: print(*sys.modules))
from testbed.__main__ import main
main()
"""
UNNEEDED = ("numpy", "plotly", "pyroute2", "scapy", "testbed.configs.read", "testbed.linux.probes")


def test_a_sim_run_imports_nothing_that_only_other_work_needs(tmp_path):
    argv = [
        sys.executable,
        "-c",
        LISTS_MODULES,
        "run",
        "incast",
        "--backend=sim",
        "--out",
        tmp_path,
    ]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True, check=True)
    modules = done.stdout.splitlines()[-1].split()
    assert "testbed.engine.network" in modules
    assert not set(UNNEEDED) & set(modules)

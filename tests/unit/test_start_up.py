"""What a command imports decides how soon it answers."""

import json
import subprocess
import sys

from support import ROOT, flow, one_switch

LISTS_MODULES = """
import atexit, sys
atexit.register(lambda: print(*sys.modules))
from testbed.cli.app import main
main()
"""
UNNEEDED = ("numpy", "plotly", "pyroute2", "scapy", "testbed.configs", "testbed.linux.probes")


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


LOGS_TO_A_FILE = """
import sys, testbed

sys.log = open({path!r}, "w")  # Python flushes this one when it takes its modules apart.

class Logged(testbed.CongestionControl):
    def on_ack(self, now_us, acked_bytes, rtt_us, ecn):
        print(acked_bytes, file=sys.log)
"""


def test_the_quick_exit_does_not_lose_what_a_users_class_wrote(tmp_path):
    (tmp_path / "cc.py").write_text(LOGS_TO_A_FILE.format(path=str(tmp_path / "log")))
    scenario = one_switch(
        2, {"a": flow(size="100KB")}, backend="sim", nic={"congestion_control": "cc.py:Logged"}
    )
    (tmp_path / "a.yaml").write_text(json.dumps(scenario))
    argv = [sys.executable, "-m", "testbed", "run", tmp_path / "a.yaml", "--out", tmp_path / "out"]
    subprocess.run(argv, cwd=ROOT, capture_output=True, check=True)
    assert sum(map(int, (tmp_path / "log").read_text().split())) > 80_000

"""Runs as root in a guest, or in namespaces of its own. Kills a part of each of many runs.

It prints a JSON line for each round, whose `faults` should be empty.
"""

import contextlib
import json
import logging
import os
import random
import re
import shutil
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import operating
from operating import machine_state

import testbed
from testbed.lab.up import records
from testbed.linux.journal import Journal
from testbed.linux.processes import Identity, wait_until

BACKEND, SEED, *VICTIMS = sys.argv[1:]
FOLDER = Path(tempfile.mkdtemp(dir="/run"))  # which vanishes with the guest or the namespaces
RDMA = BACKEND == "kernel"
PATIENCE_S = 300
TRIES = 10
FAULT_COMMANDS = (
    "link_down h3",
    "link_down h1 stop=10us reroute=1us",
    "loss leaf1:h3 rate=10%",
    "pause_storm h3",
    "slow_receiver h3 rate=10Gbit",
    "pause_delay h1 delay=1us",
    "--clear",
)

# What the command prints as each begins. The first is its own start.
STAGES = ("", "loading", "building", "starting programs", "running", "reading", "removing")
LIFETIMES = {
    "harness": STAGES,
    "script": STAGES[:1],  # which calls testbed.run, and prints nothing
    "worker": STAGES[1:],
    "everything": STAGES[2:],
    "agent": STAGES[3:6],
    "engine": STAGES[3:6],
    "program": STAGES[3:5],
    "qemu": ("booting", *STAGES[1:]),
}


def write_scenario(name, traffic, duration):
    topology = {"leaf_spine": {"spines": 0, "leaves": 1, "hosts_per_leaf": 3}}
    scenario = {"backend": BACKEND, "topology": topology, "traffic": traffic, "duration": duration}
    scenario |= {"time_scale": 20000, "switch": {"pfc": {"xoff": "20KB", "xon": "10KB"}}}
    (FOLDER / f"{name}.yaml").write_text(json.dumps(scenario))
    return FOLDER / f"{name}.yaml"


def incast():
    """Half a second of it, under PFC."""
    real = {"kind": "rxe" if RDMA else "iperf3", "from": "h1", "to": "h3", "dscp": 26}
    traffic = {"real": real | {"size": "200KB"}, "synthetic": {"from": "h2", "to": "h3"}}
    traffic["synthetic"]["size"] = "200KB"
    return write_scenario("run", traffic, "300us")


def start(victim, log):
    vm = "always" if victim == "qemu" else "never"
    if victim == "script":
        logging.getLogger("testbed").setLevel(logging.ERROR)
        return operating.fork(log, lambda: sys.exit(testbed.run(incast(), vm=vm).exit_status))
    return operating.start_command(log, "run", incast(), "--vm", vm, "--out", FOLDER / "out/run")


def children_of(pid):
    for child, command in operating.commands().items():
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{pid}\n" in Path(f"/proc/{child}/status").read_text():
                yield child, command


def find(victim, harness, chance):
    """Nothing if it has yet to start."""
    if victim in ("harness", "script"):
        return [harness]
    if victim in ("worker", "qemu"):
        word = "qemu-system" if victim == "qemu" else "lab.worker"
        return [Identity.of(pid) for pid, command in children_of(harness.pid) if word in command]
    journal = next((j for j in Journal.all() if harness in j.processes("owner")), None)
    if journal is None:
        return []
    helpers = journal.processes("helper")
    if victim == "everything":
        return [harness, *journal.processes("worker"), *helpers]
    if victim == "program":
        programs = [program for program in journal.processes("program") if program.alive()]
        return [chance.choice(programs)] if programs else []
    # On kernel the agent starts first, and then the engine as the synthetic NIC.
    return helpers[1:2] if victim == "engine" and RDMA else helpers[:1]


def strike(victim, harness, log, chance):
    """The moment of the kill, or None if the victim had gone by then."""
    stage = chance.choice(LIFETIMES[victim])
    delay_s = chance.uniform(0, 3) if victim == "script" else 10 ** chance.uniform(-3, -0.2)
    begun = re.compile(f"^{stage}", re.M)
    wait_until(lambda: begun.search(log.read_text()) or not harness.alive(), PATIENCE_S)
    wait_until(lambda: find(victim, harness, random) or not harness.alive(), PATIENCE_S)
    time.sleep(delay_s)
    victims = find(victim, harness, chance)
    if not victims or not victims[0].alive():
        return None
    operating.kill(victims)
    return f"{delay_s * 1000:.0f} ms after {stage or 'the start'}"


def wrong_ending(victim, status, said):
    if "Traceback" in said:
        return "a traceback"
    if victim in ("harness", "script", "everything"):
        return None
    saved = FOLDER / "out/run/results.json"
    if status == 3:
        clear = re.search(r"^error: .*(died|stopped answering)", said, re.M)
        return None if clear and not saved.exists() else "no clear error"
    if status not in (0, 1, 4):
        return f"status {status}"
    results = json.loads(saved.read_text())
    if all(flow["completed"] for flow in results["flows"]):
        return None  # It had done its work.
    codes = {finding["code"] for finding in results["findings"]}
    admitted = victim == "program" and status and codes & {"program_failed", "untrusted"}
    return None if admitted else "results that hide it"


def differences(before, ignored=()):
    now = machine_state()
    changed = (key for key in now if key not in ignored and now[key] != before[key])
    return [f"{key}: {set(now[key]) ^ set(before[key]) or now[key]}" for key in changed]


def one_round(victim, chance, before):
    log = FOLDER / "run.log"
    log.write_text("")
    harness = Identity.of(start(victim, log))
    moment, faults = strike(victim, harness, log, chance), []
    if not wait_until(lambda: not harness.alive(), PATIENCE_S):
        faults.append("a hang")
        harness.signal(signal.SIGKILL)
    status, said = operating.status_of(harness.pid), log.read_text()
    faults += filter(None, [wrong_ending(victim, status, said)])
    if operating.status_of(operating.start_command(log, "clean")):
        faults.append("clean failed")
    # An orphaned worker that is still loading has no lab for clean to find. It ends by itself,
    # and the device with which it probes rxe goes with it.
    if differences(before):
        at_once = differences(before, ignored=("processes", "journals"))
        faults += [one for one in at_once if not re.fullmatch(r"rdma: {'rxe_probe\d+'}", one)]
        wait_until(lambda: not differences(before), 0 if faults else 60)
        faults = faults or differences(before)
    if (FOLDER / "out").exists() and not (FOLDER / "out/run/results.json").exists():
        faults.append(f"output: {[*map(str, (FOLDER / 'out').rglob('*'))]}")
    shutil.rmtree(FOLDER / "out", ignore_errors=True)
    return {"victim": victim, "moment": moment, "status": status, "faults": faults} | (
        {"log": log.read_text()} if faults else {}
    )


def fault_round(chance, before):
    """Starts and clears faults in a lab that is up and has traffic, and kills its worker."""
    log, faults = FOLDER / "run.log", []
    log.write_text("")

    def command(*words):
        if status := operating.status_of(operating.start_command(log, *words)):
            faults.append(f"{' '.join(map(str, words))} gave status {status}")

    command("up", incast(), "--vm", "never", "--traffic", "--rdma" if RDMA else "--no-rdma")
    steps = chance.sample(FAULT_COMMANDS, 4)
    for words in steps:
        command("fault", *words.split())
        time.sleep(chance.uniform(0, 0.2))
    daemon = records.find(None).daemon
    journal = next(j for j in Journal.all() if daemon in j.processes("owner"))
    helpers = journal.processes("helper") * chance.randrange(2)
    operating.kill([*journal.processes("worker"), *helpers])
    command("down")
    wait_until(lambda: not differences(before), 60)
    faults += differences(before)
    outcome = {"victim": "faulted", "moment": f"after {', '.join(steps)}", "status": 0}
    return outcome | {"faults": faults} | ({"log": log.read_text()} if faults else {})


@contextlib.contextmanager
def second_lab(faults):
    """It waits through all the rounds, and must then still carry a ping."""
    script = 'mkfifo "$TMPDIR/go"; read _ < "$TMPDIR/go"; rm "$TMPDIR/go"; ping -c1 {peer}'
    wait = {"kind": "exec", "from": "h1", "to": "h2", "rdma": RDMA, "timeout": "36000s"}
    path = write_scenario("second", {"wait": wait | {"command": ["sh", "-c", script]}}, "1s")
    log, go = FOLDER / "second.log", Path(os.environ["TMPDIR"], "go")
    in_guest = os.environ.pop("TESTBED_GUEST", None)  # Its idle spinner would slow every round.
    pid = operating.start_command(log, "run", path, "--vm", "never", "--out", FOLDER / "second")
    os.environ.update({"TESTBED_GUEST": in_guest} if in_guest else {})
    wait_until(lambda: go.exists() or not Identity.of(pid).alive(), PATIENCE_S)
    assert wait_until(lambda: go.exists() and "running" in log.read_text(), 30), log.read_text()
    yield
    with contextlib.suppress(OSError):
        os.close(os.open(go, os.O_WRONLY | os.O_NONBLOCK))
    if operating.status_of(pid) not in (0, 4):
        faults.append(f"the second lab: {log.read_text()}")
    elif not json.loads((FOLDER / "second/results.json").read_text())["flows"][0]["completed"]:
        faults.append("the second lab no longer carried a ping")


def main():
    if RDMA:
        operating.probe_only_once()
    faults, logged = [], len(operating.shown("dmesg")) if RDMA else 0
    pristine = machine_state()
    with operating.bystander(RDMA), second_lab(faults):
        before = machine_state()
        for number, victim in enumerate(VICTIMS):
            chance = random.Random(f"{SEED} {BACKEND} {number}")
            for _ in range(TRIES):
                play = fault_round if victim == "faulted" else partial(one_round, victim)
                outcome = play(chance, before)
                if outcome["moment"] or outcome["faults"]:
                    break
            else:
                outcome["faults"].append("it was never there to be killed")
            print(json.dumps(outcome), flush=True)
            if outcome["faults"]:
                before = machine_state()  # so that a fault counts once
    faults += differences(pristine)
    if RDMA:
        faults += operating.kernel_trouble(logged)
    print(json.dumps({"victim": None, "faults": faults}))


with operating.own_temporary_folder():
    main()

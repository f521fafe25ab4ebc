"""Runs as root where labs can be built. Ends a run in one way, and prints what changed as JSON."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from testbed.cli import app, housekeeping, run  # noqa: F401 (imported once, for every fork)
from testbed.linux.journal import Journal
from testbed.linux.processes import wait_until

FOLDER, BACKEND = Path(sys.argv[2]), sys.argv[3]
RDMA = {"kind": "rxe", "from": "h1-h2", "to": "h3", "size": "100KB"}
COMMAND = {"kind": "exec", "rdma": True, "from": "h1", "to": "h2", "server": ["sleep", "900"]}
# The receiver is so slow that the senders stay paused for minutes.
STALLED = {
    "overrides": {"h3": {"rate": "100Mbit"}},
    "switch": {"pfc": {"xoff": "20KB", "xon": 0}},
    "traffic": {
        "rdma": RDMA | {"size": "5MB"},
        "daemon": COMMAND | {"command": ["setsid", "--fork", "sleep", "900"]},
    },
}


def shown(*argv):
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.splitlines()


def machine_state():
    ours = ("ib_write_bw", "sleep 900", "backends.worker")
    commands = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            commands.append((process / "cmdline").read_text().replace("\0", " "))
        except OSError:
            continue
    sysctls = ("ip_nonlocal_bind", "ip_forward", "conf/all/rp_filter", "conf/default/rp_filter")
    return {
        "links": sorted(line.split()[0] for line in shown("ip", "-brief", "link")),
        "namespaces": sorted(line.split()[0] for line in shown("ip", "netns")),
        "rules": shown("ip", "rule"),
        "routes": shown("ip", "-4", "route", "show", "table", "all"),
        "sysctls": [Path("/proc/sys/net/ipv4", name).read_text() for name in sysctls],
        "rdma": sorted(path.name for path in Path("/sys/class/infiniband").glob("*")),
        "processes": [command for command in commands if any(word in command for word in ours)],
        "journals": [journal.id for journal in Journal.all()],
    }


def changed(before):
    return sorted(key for key, value in machine_state().items() if value != before[key])


def start(name, *arguments):
    """The command line, in a process group of its own, as a shell would start it."""
    if pid := os.fork():
        return pid
    os.setpgid(0, 0)
    log = os.open(FOLDER / f"{name}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    sys.argv = ["testbed", *map(str, arguments)]
    status = 99
    try:
        app.main()
    except SystemExit as exit_:
        status = exit_.code
    finally:
        sys.stdout.flush()
        os._exit(status)


def start_run(name, sections):
    topology = {"leaf_spine": {"spines": 0, "leaves": 1, "hosts_per_leaf": 3}}
    path = FOLDER / f"{name}.yaml"
    path.write_text(json.dumps({"topology": topology, "duration": "20ms", **sections}))
    return start(name, "run", path, "--backend", BACKEND, "--vm", "never", "--out", FOLDER / name)


def status_of(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def start_paused(name):
    """Gives the run's process and journal once a host's plug or gate is holding rxe's packets."""
    known = {journal.id for journal in Journal.all()}
    pid = start_run(name, STALLED)

    def plugs():
        time.sleep(0.5)
        listed = json.loads(shown("tc", "-s", "-j", "qdisc")[0])
        holding = (q for q in listed if q["kind"] in ("plug", "tbf") and q["qlen"] > 10)
        return {(q["dev"], q["packets"]) for q in holding}

    assert wait_until(lambda: plugs() & plugs(), 180), (FOLDER / f"{name}.log").read_text()
    return pid, next(journal for journal in Journal.all() if journal.id not in known)


def kill(journal, *kinds):
    victims = [process for kind in kinds for process in journal.processes(kind)]
    # Stopped first, so that none can react to another's death.
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for victim in victims:
            victim.signal(number)


def two_at_once():
    passing = {"traffic": {"a": RDMA, "b": COMMAND | {"command": ["sleep", "3"]}}}
    failing = {"traffic": {"a": RDMA, "b": COMMAND | {"command": ["false"]}}}
    runs = [start_run("pass", passing), start_run("fail", failing)]
    overlapped = wait_until(lambda: len(Journal.all()) == 2, 120)
    return {"overlapped": overlapped, "statuses": [status_of(pid) for pid in runs]}


def ctrl_c():
    pid, _ = start_paused("run")
    os.killpg(pid, signal.SIGINT)
    return {"status": status_of(pid), "folder_left": (FOLDER / "run").exists()}


def kill_the_command():
    pid, _ = start_paused("run")
    os.kill(pid, signal.SIGKILL)
    return {"status": status_of(pid), "clean": status_of(start("clean", "clean"))}


def kill_the_agent():
    pid, journal = start_paused("run")
    kill(journal, "helper")
    return {"status": status_of(pid), "said": (FOLDER / "run.log").read_text()}


def kill_everything():
    before = machine_state()
    pid, journal = start_paused("run")
    alive = machine_state()
    status_of(start("clean", "clean"))
    spared = not changed(alive)
    kill(journal, "owner", "worker", "helper")
    status_of(pid)
    (FOLDER / "run.yaml").unlink()
    left = changed(before)
    return {"live_lab_spared": spared, "left": left, "clean": status_of(start("clean", "clean"))}


def main():
    bystander = f"testbed-bystander-{os.getpid()}"
    link = f"other{os.getpid()}"
    shown("ip", "netns", "add", bystander)
    try:
        # Someone else's link and RDMA device.
        shown("ip", "link", "add", link, "type", "veth", "peer", "name", "far", "netns", bystander)
        shown("rdma", "link", "add", link, "type", "rxe", "netdev", link)
        before, log = machine_state(), len(shown("dmesg"))
        report = globals()[sys.argv[1]]()
        report["changed"] = changed(before)
        time.sleep(1)  # Namespaces are freed in the background.
        report["kernel_log"] = shown("dmesg")[log:]
    finally:
        for undo in (["rdma", "link", "delete", link], ["ip", "link", "delete", link]):
            subprocess.run(undo, capture_output=True, check=False)
        shown("ip", "netns", "delete", bystander)
    print(json.dumps(report))


main()

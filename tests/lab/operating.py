"""For the scripts that run as root where labs can be built: commands, and the machine's state."""

import contextlib
import functools
import os
import re
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from testbed.cli import app, clean, run  # noqa: F401 (imported once, for every fork)
from testbed.linux import probes
from testbed.linux.journal import Journal

SYSCTLS = ("ip_nonlocal_bind", "ip_forward", "conf/all/rp_filter", "conf/default/rp_filter")
# rxe's own "timeout waiting for" is the sign of a queue pair that was closed on a blocked plug.
TROUBLE = re.compile(r"BUG|WARNING|Oops|Call Trace|waiting for|Houston|blocked for more", re.I)


def shown(*argv):
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.splitlines()


def commands():
    """By process id, without the kernel's threads or the dead."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if command := (process / "cmdline").read_text().replace("\0", " "):
                found[int(process.name)] = command
    return found


def machine_state(words=("",)):
    """Of processes, only those whose command has one of the `words`."""
    return {
        "links": sorted(line.split()[0] for line in shown("ip", "-brief", "link")),
        "namespaces": sorted(path.name for path in Path("/run/netns").glob("*")),
        "rules": shown("ip", "rule"),
        "routes": shown("ip", "-4", "route", "show", "table", "all"),
        "sysctls": [Path("/proc/sys/net/ipv4", name).read_text() for name in SYSCTLS],
        "rdma": sorted(path.name for path in Path("/sys/class/infiniband").glob("*")),
        "processes": [(p, c) for p, c in commands().items() if any(word in c for word in words)],
        "journals": [journal.id for journal in Journal.all()],
        "temporary": sorted(path.name for path in Path(tempfile.gettempdir()).iterdir()),
    }


def kernel_trouble(lines_before):
    return [line for line in shown("dmesg")[lines_before:] if TROUBLE.search(line)]


@contextlib.contextmanager
def own_temporary_folder():
    with tempfile.TemporaryDirectory(dir="/run") as folder:
        Path(folder).chmod(0o1777)
        tempfile.tempdir = os.environ["TMPDIR"] = folder
        yield


def probe_only_once():
    """Each run would try the kernel anew, which takes an emulated CPU seconds."""
    probes.missing_for_fabric = functools.cache(probes.missing_for_fabric)
    assert not probes.missing_for_fabric()


def fork(log, action):
    """In a process group of its own, as a shell would start it."""
    sys.stdout.flush()
    if pid := os.fork():
        return pid
    status = 99
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        file = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(file, 1)
        os.dup2(file, 2)
        action()
    except SystemExit as exit_:
        status = exit_.code
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(status)


def start_command(log, *arguments):
    def command():
        sys.argv = ["testbed", *map(str, arguments)]
        app.main()

    return fork(log, command)


def status_of(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def kill(victims):
    # Stopped first, so that none can react to another's death.
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for victim in victims:
            victim.signal(number)


@contextlib.contextmanager
def bystander(rdma):
    """Another user's namespace, named like ours, with a process, a link and an RDMA device."""
    name, link = f"testbed-bystander-{os.getpid()}", f"other{os.getpid()}"
    with contextlib.ExitStack() as undo:
        shown("ip", "netns", "add", name)
        undo.callback(shown, "ip", "netns", "delete", name)
        shown("ip", "link", "add", link, "type", "veth", "peer", "name", "far", "netns", name)
        undo.callback(shown, "ip", "link", "delete", link)
        if rdma:
            shown("rdma", "link", "add", link, "type", "rxe", "netdev", link)
            undo.callback(shown, "rdma", "link", "delete", link)
        as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        argv = ["ip", "netns", "exec", name, *as_nobody, "cat"]
        process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        undo.enter_context(process)
        undo.callback(process.kill)
        process.stdin.write(b"?")
        process.stdout.read(1)
        yield

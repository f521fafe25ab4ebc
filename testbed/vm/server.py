"""Runs inside the guest as process 1, and carries out the host's commands one at a time.

It is started by path. With --list-files it prints what a saved guest is made of, and exits.
"""

import contextlib
import fcntl
import gc
import importlib.util
import json
import os
import select
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any, NoReturn

sys.path.insert(0, str(Path(__file__).parents[2]))

from testbed.system.channel import Channel
from testbed.vm import root

_PORT = 4  # the line to the host, from init.sh
_CANNOT_START = 126
_RNDRESEEDCRNG = 0x5207
_IN_A_SAVED_GUEST = {"module": "testbed.lab.worker", "preload": ("kernel", False), "path": []}


class _Feed:
    """A command's input. It never blocks, since the command may be waiting for us to read."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe, self._unwritten, self._ends = pipe, b"", False
        os.set_blocking(pipe.fileno(), False)

    def hear(self, message: dict[str, Any]) -> None:
        if not self._ends:
            self._unwritten += message.get("stdin", b"")
            self._ends = "close" in message

    def write(self) -> list[IO[bytes]]:
        """Writes what it can, and returns the pipe if that must be waited for."""
        try:
            while self._unwritten:
                self._unwritten = self._unwritten[os.write(self._pipe.fileno(), self._unwritten) :]
        except BlockingIOError:
            return [self._pipe]
        except BrokenPipeError:
            self._unwritten = b""
        if self._ends:
            self._pipe.close()
        return []


def _relay(channel: Channel, request: dict[str, Any]) -> int:
    (stdin, our_stdin), (our_stdout, stdout), (our_stderr, stderr) = (os.pipe() for _ in range(3))
    if (pid := os.fork()) == 0:
        _become(request, (stdin, stdout, stderr), (_PORT, our_stdin, our_stdout, our_stderr))
    for theirs in (stdin, stdout, stderr):
        os.close(theirs)
    with os.fdopen(our_stdin, "wb", buffering=0) as pipe:
        feed, streams = _Feed(pipe), {our_stdout: "stdout", our_stderr: "stderr"}
        while streams:
            for fd in select.select([_PORT, *streams], feed.write(), [])[0]:
                if fd == _PORT:
                    feed.hear(_receive(channel))
                elif data := os.read(fd, 1 << 16):
                    channel.send({streams[fd]: data})
                else:
                    del streams[fd]
                    os.close(fd)
            _reap_orphans(but=pid)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _become(request: dict[str, Any], streams: Sequence[int], servers: Sequence[int]) -> NoReturn:
    """Runs the command in the forked process, which has no use for the server's descriptors."""
    try:
        for number, fd in enumerate(streams):
            os.dup2(fd, number)
        for fd in (*streams, *servers):
            os.close(fd)
        os.environ.clear()
        os.environ.update(request["env"], TESTBED_GUEST="1")
        if "argv" in request:
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            os.execvp(request["argv"][0], request["argv"])
        importlib.import_module(request["module"]).main()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1 if "module" in request else _CANNOT_START)


def _preload(request: dict[str, Any]) -> None:
    sys.path += [folder for folder in request["path"] if folder not in sys.path]
    # pyroute2's __init__ imports its database, asyncio and unittest, which takes an emulated CPU
    # seconds. The encoders that we use do without.
    if "pyroute2" not in sys.modules and (spec := importlib.util.find_spec("pyroute2")):
        sys.modules["pyroute2"] = importlib.util.module_from_spec(spec)
    with contextlib.suppress(Exception):  # The command meets the same, and reports it.
        importlib.import_module(request["module"]).preload(*request["preload"])


def _receive(channel: Channel) -> Any:
    try:
        return channel.receive()
    except EOFError:
        os._exit(0)  # The host has gone, and the end of process 1 ends the guest.


def _reap_orphans(but: int = 0) -> None:
    with contextlib.suppress(ChildProcessError):
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if ended.si_pid == but:
                return
            os.waitpid(ended.si_pid, 0)


def _list_files() -> None:
    """Prints the files that this process maps, and those of its modules, after the imports."""
    _preload(_IN_A_SAVED_GUEST)
    rows = (row.split(maxsplit=5) for row in Path("/proc/self/maps").read_bytes().splitlines())
    mapped = {os.fsdecode(row[5]) for row in rows if row[5:] and row[5].startswith(b"/")}
    imported = (vars(module).get("__file__") for module in list(sys.modules.values()))
    print(json.dumps([sorted(mapped), [sys.executable, *filter(None, imported)]]))


def _start_up(channel: Channel) -> None:
    if is_to_be_saved := "save" in (message := _receive(channel)):
        _preload(_IN_A_SAVED_GUEST)
    root.leave_host()
    if is_to_be_saved:
        root.unmount_host()
        channel.send({"ready": True})
        message = _receive(channel)  # in each guest that starts from the saved one
    root.enter(message["modules"])
    # A saved guest's clock and random numbers are old.
    time.clock_settime(time.CLOCK_REALTIME, message["now"])
    with Path("/dev/urandom").open("wb", buffering=0) as pool:
        pool.write(message["entropy"])
        fcntl.ioctl(pool, _RNDRESEEDCRNG)
    # 9p does not show the capability that ping has on the host.
    Path("/proc/sys/net/ipv4/ping_group_range").write_text(f"0 {2**31 - 1}")
    channel.send({"ready": True})


def main() -> None:
    gc.disable()  # Imports make little garbage, and the worker turns it on again.
    channel = Channel(partial(os.read, _PORT), partial(os.write, _PORT), trusted=True)
    _start_up(channel)
    while True:
        request = _receive(channel)
        if "env" not in request:
            continue  # Input for a command that has already finished.
        if "module" in request:
            _preload(request)
        try:
            with root.written_through(request["writable"]):
                status = _relay(channel, request)
        except OSError as error:
            channel.send({"stderr": f"the guest could not start it: {error}".encode()})
            status = _CANNOT_START
        _reap_orphans()
        channel.send({"exit": status})


if __name__ == "__main__":
    _list_files() if sys.argv[1:] == ["--list-files"] else main()

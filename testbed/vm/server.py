"""Runs inside the guest as process 1, and carries out the host's commands one at a time.

Messages are JSON, one a line. It is started by path and uses the standard library alone.
"""

import codecs
import contextlib
import json
import os
import select
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

_SHARE_OPTIONS = "trans=virtio,version=9p2000.L,cache=mmap,msize=512000"
_MOUNT = {"PATH": "/usr/bin:/bin"}


class _Channel:
    def __init__(self) -> None:
        for _ in range(500):
            if ports := list(Path("/dev").glob("vport*p1")):
                break
            time.sleep(0.01)
        self.fd = os.open(ports[0], os.O_RDWR)
        self._unread = b""

    def send(self, **message: object) -> None:
        data = json.dumps(message).encode() + b"\n"
        while data:
            data = data[os.write(self.fd, data) :]

    def has_message(self) -> bool:
        return b"\n" in self._unread

    def read(self) -> None:
        if not (data := os.read(self.fd, 1 << 16)):
            os._exit(0)  # The host has gone, and the end of process 1 ends the guest.
        self._unread += data

    def receive(self) -> dict[str, Any]:
        while not self.has_message():
            self.read()
        line, self._unread = self._unread.split(b"\n", 1)
        message: dict[str, Any] = json.loads(line)
        return message


class _Feed:
    """A command's input. It never blocks, since the command may be waiting for us to read."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe, self._unwritten, self._ends = pipe, b"", False
        os.set_blocking(pipe.fileno(), False)

    def hear(self, message: dict[str, Any]) -> None:
        if not self._ends:
            self._unwritten += message.get("stdin", "").encode()
            self._ends = "close" in message

    def write(self) -> list[IO[bytes]]:
        """Gives the pipe, if it must be waited for."""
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


@contextlib.contextmanager
def _written_through(folders: list[list[str]]) -> Iterator[None]:
    """Lays the host's own folders over the overlay's view of them."""
    with contextlib.ExitStack() as undo:
        for tag, within_share, folder in folders:
            share = Path("/run/shares", tag)
            if not share.exists():
                share.mkdir(parents=True)
                mount = ["mount", "-t", "9p", "-o", _SHARE_OPTIONS, tag, str(share)]
                subprocess.run(mount, check=True, env=_MOUNT)
            Path(folder).mkdir(parents=True, exist_ok=True)
            subprocess.run(
                ["mount", "--bind", share / within_share, folder], check=True, env=_MOUNT
            )
            undo.callback(subprocess.run, ["umount", "--lazy", folder], env=_MOUNT)
        yield


def _relay(channel: _Channel, request: dict[str, Any]) -> int:
    pipe = subprocess.PIPE
    about_the_guest = {key: value for key, value in os.environ.items() if key.startswith("TESTBED")}
    child = subprocess.Popen(
        request["argv"], env=request["env"] | about_the_guest, stdin=pipe, stdout=pipe, stderr=pipe
    )
    assert child.stdin
    assert child.stdout
    assert child.stderr
    with child:
        feed = _Feed(child.stdin)
        feed.hear(request)
        decoder = codecs.getincrementaldecoder("utf-8")
        streams = {
            child.stdout.fileno(): ("stdout", decoder("replace")),
            child.stderr.fileno(): ("stderr", decoder("replace")),
        }
        while streams:
            while channel.has_message():
                feed.hear(channel.receive())
            for fd in select.select([channel.fd, *streams], feed.write(), [])[0]:
                if fd == channel.fd:
                    channel.read()
                elif data := os.read(fd, 1 << 16):
                    name, text = streams[fd]
                    channel.send(**{name: text.decode(data)})
                else:
                    del streams[fd]
            _reap_orphans(but=child.pid)
    return child.returncode


def _reap_orphans(but: int = 0) -> None:
    with contextlib.suppress(ChildProcessError):
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if ended.si_pid == but:
                return
            os.waitpid(ended.si_pid, 0)


def _equip_for_users() -> None:
    subprocess.run(["mount", "-t", "cgroup2", "none", "/sys/fs/cgroup"], check=True, env=_MOUNT)
    # 9p does not show the capability that ping has on the host.
    Path("/proc/sys/net/ipv4/ping_group_range").write_text(f"0 {2**31 - 1}")


def main() -> None:
    _equip_for_users()
    channel = _Channel()
    channel.send(ready=True)
    while True:
        request = channel.receive()
        if "argv" not in request:
            continue  # Input for a command that has already finished.
        try:
            with _written_through(request["writable"]):
                status = _relay(channel, request)
        except (OSError, subprocess.CalledProcessError) as error:
            channel.send(stderr=f"the guest could not start it: {error}")
            status = 126
        _reap_orphans()
        channel.send(exit=status)


if __name__ == "__main__":
    main()

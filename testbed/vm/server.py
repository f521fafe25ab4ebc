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
from typing import Any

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

    def receive(self) -> dict[str, Any]:
        while not self.has_message():
            if not (data := os.read(self.fd, 1 << 16)):
                raise SystemExit  # The host has gone, and the end of process 1 ends the guest.
            self._unread += data
        line, self._unread = self._unread.split(b"\n", 1)
        message: dict[str, Any] = json.loads(line)
        return message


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
        with contextlib.suppress(BrokenPipeError):
            child.stdin.write(request["stdin"].encode())
            child.stdin.flush()
        decoder = codecs.getincrementaldecoder("utf-8")
        streams = {
            child.stdout.fileno(): ("stdout", decoder("replace")),
            child.stderr.fileno(): ("stderr", decoder("replace")),
        }
        while streams:
            waiting = channel.has_message()
            for fd in [channel.fd] if waiting else select.select([channel.fd, *streams], [], [])[0]:
                if fd == channel.fd:
                    channel.receive()
                    with contextlib.suppress(BrokenPipeError):
                        child.stdin.close()
                elif data := os.read(fd, 1 << 16):
                    name, text = streams[fd]
                    channel.send(**{name: text.decode(data)})
                else:
                    del streams[fd]
    return child.returncode


def _reap_orphans() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def main() -> None:
    channel = _Channel()
    channel.send(ready=True)
    while True:
        request = channel.receive()
        if "argv" not in request:
            continue  # The end of input for a command that has already finished.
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

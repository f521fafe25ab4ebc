"""Removes a run's draft and temporary folders at once, if its command is killed outright."""

import contextlib
import subprocess
from collections.abc import Iterator

from testbed.backends.dispatch import python_command
from testbed.system.temp_folders import remove_abandoned


@contextlib.contextmanager
def janitor() -> Iterator[None]:
    """Keeps a shell waiting for this process to end. Only then does it start Python."""
    argv = ["/bin/sh", "-c", 'read -r _; exec "$@"', "janitor", *python_command(__name__)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as shell:
        try:
            yield
        finally:
            shell.kill()


def main() -> None:
    remove_abandoned()

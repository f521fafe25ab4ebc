"""The process that does a run's privileged work, on this machine or in the guest.

It reads one line, a pickled job in base64, and answers in JSON lines. The end of its input
means that whoever asked has gone or given up: it then removes the lab and leaves.
"""

import base64
import contextlib
import dataclasses
import gc
import json
import os
import pickle
import resource
import signal
import sys

from testbed.backends.job import Job, Progress
from testbed.linux.loop import Loop
from testbed.model.errors import Error, LabFailure

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class _Stopped(BaseException):
    pass


def _say(**message: object) -> None:
    with contextlib.suppress(BrokenPipeError):
        data = json.dumps(message).encode() + b"\n"
        while data:
            data = data[os.write(1, data) :]


def _ignore_stops() -> None:
    # A handler, because ignoring a signal would be inherited by the tools that we start.
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)


def _stop(*_: object) -> None:
    _ignore_stops()
    raise _Stopped


def _raise_limits() -> None:
    """Every port takes descriptors, and every RDMA program locks memory."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY,) * 2)


def main() -> None:
    job: Job = pickle.loads(base64.b64decode(sys.stdin.readline()))
    _say(progress=dataclasses.asdict(Progress("loading")))
    gc.disable()  # It would take a fifth of the import's time, and find nothing.
    from pyroute2 import NetlinkError

    if job.backend == "hybrid":
        from testbed.backends.hybrid import run
    else:
        from testbed.backends.kernel import run

    gc.freeze()
    gc.enable()
    _raise_limits()
    loop = Loop()
    loop.watch(sys.stdin.fileno(), _stop)
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    try:
        measurement = run(
            job, loop, lambda progress: _say(progress=dataclasses.asdict(progress)), _ignore_stops
        )
    except _Stopped:
        _say(error="the run was stopped", kind=LabFailure.__name__)
    except Error as error:
        _say(error=str(error), kind=type(error).__name__)
    except (OSError, NetlinkError) as error:
        _say(error=f"the lab failed: {error}", kind=LabFailure.__name__)
        raise
    else:
        _say(measurement=dataclasses.asdict(measurement))
    os._exit(0)  # Tidying up the interpreter takes an emulated CPU a second.

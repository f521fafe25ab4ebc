"""The process that does a run's privileged work, on this machine or in the guest.

It reads one line, a pickled job in base64, and answers in JSON lines. The end of its input asks
it to end the run early, with what it has measured. A signal, or nobody left to answer to, makes
it give up. Either way it removes the lab.
"""

import base64
import contextlib
import dataclasses
import gc
import importlib.util
import json
import os
import pickle
import resource
import signal
import sys
from collections.abc import Callable

from testbed.backends.job import Job, Progress
from testbed.linux.loop import Loop
from testbed.linux.processes import mark_children
from testbed.model.errors import Error, LabFailure
from testbed.model.measurement import Measurement

Run = Callable[[Job, Loop, Callable[[Progress], None], Callable[[], None]], Measurement]

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class _Stopped(BaseException):
    pass


class _Asker:
    """The process at the other end of standard input and output."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._has_measured = loop, False
        loop.watch(sys.stdin.fileno(), self._input_ended)

    def tell(self, progress: Progress) -> None:
        self._has_measured |= progress.has_measured
        if not say(progress=dataclasses.asdict(progress)):
            _stop()

    def _input_ended(self) -> None:
        if not self._has_measured:
            _stop()
        self._loop.forget(sys.stdin.fileno())
        self._loop.interrupted = True


def say(**message: object) -> bool:
    """Whether anyone is listening."""
    data = json.dumps(message, default=list).encode() + b"\n"  # The engine keeps arrays.
    with contextlib.suppress(BrokenPipeError):
        while data:
            data = data[os.write(1, data) :]
    return not data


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


def _import_pyroute2_lightly() -> None:
    """Its `__init__` loads all that it has, and asyncio: seconds, for an emulated CPU."""
    if "pyroute2" not in sys.modules and (spec := importlib.util.find_spec("pyroute2")):
        sys.modules["pyroute2"] = importlib.util.module_from_spec(spec)


def _backend_of(job: Job) -> Run:
    if job.backend == "hybrid":
        from testbed.backends.hybrid import run
    else:
        from testbed.backends.kernel import run

    return run


def main(load: Callable[[Job], Run] = _backend_of) -> None:
    job: Job = pickle.loads(base64.b64decode(sys.stdin.readline()))
    say(progress=dataclasses.asdict(Progress("loading")))
    gc.disable()  # It would take a fifth of the import's time, and find nothing.
    _import_pyroute2_lightly()
    run = load(job)
    gc.freeze()
    gc.enable()
    _raise_limits()
    mark_children()
    loop = Loop()
    asker = _Asker(loop)
    try:
        for number in _STOP_SIGNALS:
            signal.signal(number, _stop)
        measurement = run(job, loop, asker.tell, _ignore_stops)
    except _Stopped:
        say(error="the worker was told to stop", kind=LabFailure.__name__)
    except Error as error:
        say(error=str(error), kind=type(error).__name__)
    except OSError as error:
        say(error=f"the lab failed: {error}", kind=LabFailure.__name__)
        raise
    else:
        say(measurement=dataclasses.asdict(measurement))
    os._exit(0)  # Tidying up the interpreter takes an emulated CPU a second.

"""A forked process that keeps up with packets, and answers calls from the worker."""

import contextlib
import errno
import gc
import os
import pickle
import signal
import socket
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, Generic, NoReturn, ParamSpec, TypeVar

from testbed.linux.answers import DataUnpickler
from testbed.linux.journal import Journal
from testbed.linux.loop import Loop
from testbed.linux.processes import Identity
from testbed.model.errors import BEYOND_64_BITS, BadInput, LabFailure
from testbed.model.open_files import flush_open_files

Service = TypeVar("Service")
Answer = TypeVar("Answer")
Arguments = ParamSpec("Arguments")

_ANSWER_S = 120


class Helper(Generic[Service]):
    def __init__(
        self,
        name: str,
        journal: Journal,
        make: Callable[[Loop], Service],
        urgency: int = 0,
        *,
        gives_up_root: bool = False,
    ) -> None:
        """An `urgency` above 0 is a real-time priority. `make` runs in the new process.

        One whose `make` gives up root gets none of our descriptors, and may answer only with data.
        """
        self._name = name
        self._unpickler = DataUnpickler if gives_up_root else pickle.Unpickler
        if gives_up_root:
            make = partial(_at_priority, urgency, without_our_files(make))
        ours, theirs = socket.socketpair()
        worker = os.pidfd_open(os.getpid())
        self.pid = os.fork()
        if self.pid == 0:
            ours.close()
            _serve(theirs, worker, make, urgency)
        os.close(worker)
        theirs.close()
        self.identity = Identity.of(self.pid)
        journal.record("helper", self.identity)
        ours.settimeout(_ANSWER_S)
        self._line = ours.makefile("rwb")
        ours.close()
        self._answer()

    def call(
        self,
        method: Callable[Concatenate[Service, Arguments], Answer],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Answer:
        with contextlib.suppress(OSError):  # Its last words may still be there to read.
            pickle.dump((method, arguments, keywords), self._line)
            self._line.flush()
        answer: Answer = self._answer()
        return answer

    def end(self) -> None:
        """For a parent that lives on. A lab's helpers are ended by its teardown."""
        self.identity.signal(signal.SIGKILL)
        with contextlib.suppress(OSError):
            os.waitpid(self.pid, 0)
        with contextlib.suppress(OSError):
            self._line.close()

    def _answer(self) -> Any:
        try:
            succeeded, answer = self._unpickler(self._line).load()
        except (EOFError, OSError, pickle.UnpicklingError):
            raise LabFailure(f"{self._name} (process {self.pid}) died or hung") from None
        if isinstance(answer, BadInput):
            raise answer
        if not succeeded:
            raise LabFailure(f"{self._name} failed:\n{answer}")
        return answer


def without_our_files(make: Callable[[Loop], Service]) -> Callable[[Loop], Service]:
    """What this process has open now will be /dev/null in the helper."""
    listed = list(Path("/proc/self/fd").iterdir())  # with the listing's own, now closed
    inherited = [int(entry.name) for entry in listed if entry.is_symlink()]

    def blank_and_make(loop: Loop) -> Service:
        with Path(os.devnull).open("r+b") as nothing:
            for descriptor in inherited:
                os.dup2(nothing.fileno(), descriptor)
        return make(loop)

    return blank_and_make


def _at_priority(urgency: int, make: Callable[[Loop], Service], loop: Loop) -> Service:
    _take_priority(urgency)  # while it may
    return make(loop)


def _take_priority(urgency: int) -> None:
    if urgency:
        # Where a container forbids it, the lag that is measured decides.
        with contextlib.suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(urgency))


def _serve(
    channel: socket.socket, worker: int, make: Callable[[Loop], object], urgency: int
) -> NoReturn:
    line = channel.makefile("rwb")
    service = None

    def reply(succeeded: bool, answer: object) -> None:
        pickle.dump((succeeded, answer), line)
        line.flush()

    def answer_call() -> None:
        method, arguments, keywords = pickle.load(line)
        reply(True, method(service, *arguments, **keywords))

    def leave() -> NoReturn:
        raise EOFError

    try:
        signal.signal(signal.SIGTERM, lambda *_: leave())
        # Holding the worker's output open would keep its reader waiting after a crash.
        for fd in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), fd)
        gc.disable()
        loop = Loop()
        service = make(loop)
        _take_priority(urgency)
        loop.watch(channel.fileno(), answer_call)
        loop.watch(worker, leave)
        reply(True, None)
        while True:
            loop.step()
    except EOFError:
        pass
    except BadInput as error:  # from a user's congestion control
        flush_open_files()
        reply(False, error)
    except OverflowError:  # from the compiled engine
        reply(False, BadInput(BEYOND_64_BITS))
    except OSError as error:
        reply(False, error.strerror if error.errno == errno.ENOSPC else traceback.format_exc())
    except BaseException:
        reply(False, traceback.format_exc())
    finally:
        with contextlib.suppress(Exception):
            getattr(service, "abandon", lambda: None)()
        os._exit(0)

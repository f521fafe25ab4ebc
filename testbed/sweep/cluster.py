"""The client's side of Dask: this machine's cores, or a scheduler that is already running."""

import contextlib
import itertools
import logging
import os
import queue
import time
import uuid
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, cast

import dask.config
from distributed import Client, KilledWorker, LocalCluster
from distributed.comm import inproc
from distributed.versions import VersionMismatchWarning

from testbed.model.errors import BadInput, CannotRun, Error, Location
from testbed.results.scratch import locked_folder
from testbed.sweep.orders import Delivery, Order, check_release, release
from testbed.sweep.task import dismiss_runners, fulfil

_log = logging.getLogger(__name__)

_CONNECT_S = 10
_PATIENCE_S = 600  # without any worker
_POLL_S = 1.0
_FETCH_S = (2, 10, 60, 600)
_LEAST_SUBMITTED = 16  # A cluster that grows on demand must see some.
_INSTALL = "install this release of rdma-testbed[sweep] for the scheduler and every worker"
_LOCAL_SETTINGS: dict[str, object] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.worker-ttl": None,  # A suspended client is its own worker.
}


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._last_manned = time.monotonic()
        self._said_empty = False
        self._waits_topic = f"testbed-waits-{uuid.uuid4().hex}"
        self._waited_on: set[str] = set()
        client.subscribe_topic(self._waits_topic, self._hear_of_wait)

    def deliveries(self, orders: Iterable[tuple[str, Order]]) -> Iterator[tuple[str, Delivery]]:
        """As they finish. Few are submitted at a time, so that a lost worker takes little along."""
        waiting = iter(orders)
        names: dict[Any, str] = {}
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        try:
            for count in itertools.count():
                if count == 0 or time.monotonic() - self._last_manned > _POLL_S:
                    room = max(2 * self._threads(), _LEAST_SUBMITTED)
                for name, order in itertools.islice(waiting, max(room - len(names), 0)):
                    key = f"testbed-{uuid.uuid4().hex}"
                    future = self._client.submit(fulfil, order, self._waits_topic, key=key)
                    names[future] = name
                    future.add_done_callback(finished.put)
                if not names:
                    return
                with contextlib.suppress(queue.Empty):
                    future = finished.get(timeout=_POLL_S)
                    if delivery := _collect(future):
                        future.release()
                        yield names.pop(future), delivery
                    else:
                        future.add_done_callback(finished.put)
        finally:
            for future in names:
                future.release()

    def _hear_of_wait(self, event: tuple[float, str]) -> None:
        if (machine := event[1]) not in self._waited_on:
            self._waited_on.add(machine)
            _log.info("a run waits its turn on %s, since a live lab must be alone there", machine)

    def _threads(self) -> int:
        try:
            threads = sum(self._client.nthreads().values())
        except (OSError, RuntimeError, AttributeError, CancelledError):
            raise _lost_scheduler() from None
        if threads:
            self._last_manned, self._said_empty = time.monotonic(), False
        elif time.monotonic() - self._last_manned > _PATIENCE_S:
            raise CannotRun(f"the scheduler has had no worker for {_PATIENCE_S} s: start one")
        elif not self._said_empty:
            self._said_empty = True
            _log.info("the scheduler has no worker: waiting up to %d s for one", _PATIENCE_S)
        return int(threads)


def _collect(future: Any) -> Delivery | None:
    """None if the result was lost with its worker, and is being made again."""
    try:
        return _fetch(future)
    except KilledWorker as error:
        return Delivery.failed(f"{error.allowed_failures + 1} workers died while running it")
    except (CancelledError, ConnectionError):
        raise _lost_scheduler() from None
    except Error:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise CannotRun(f"the cluster could not start a run ({reason}): {_INSTALL}") from None


def _fetch(future: Any) -> Delivery | None:
    """A timeout abandons the transfer, so large results or a slow link need ever longer ones."""
    for timeout in _FETCH_S:
        with contextlib.suppress(TimeoutError):
            return cast(Delivery, future.result(timeout=timeout))
        if not future.done():
            return None
    raise CannotRun(f"a run's results did not arrive in {_FETCH_S[-1]} s: check the network")


def _lost_scheduler() -> CannotRun:
    return CannotRun("the scheduler is gone, or has cancelled the runs")


@contextlib.contextmanager
def connect(scheduler: str | None, jobs: int | None) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(_dask_quiet())
        if scheduler:
            client = stack.enter_context(_remote(scheduler))
        else:
            client = stack.enter_context(_local(jobs or len(os.sched_getaffinity(0))))
        yield Cluster(client)


@contextlib.contextmanager
def _dask_quiet() -> Iterator[None]:
    """What goes wrong comes back as an error or a row."""
    loggers = [logging.getLogger(name) for name in ("distributed", "tornado")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            warnings.filterwarnings("ignore", category=VersionMismatchWarning)
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextlib.contextmanager
def _local(jobs: int) -> Iterator[Any]:
    """All in this process: whoever can reach a scheduler's port can run code, here as root."""
    # Left to itself, Dask names these after the address that leads to the Internet.
    inproc.global_manager._ip = "127.0.0.1"
    with contextlib.ExitStack() as stack:
        stack.callback(dismiss_runners)
        threads = stack.enter_context(ThreadPoolExecutor(jobs))
        scratch = str(stack.enter_context(locked_folder()))
        stack.enter_context(dask.config.set(_LOCAL_SETTINGS | {"temporary-directory": scratch}))
        cluster: Any = LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=1,
            threads_per_worker=jobs,
            processes=False,
            executor=threads,
            memory_limit=0,
            silence_logs=False,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        )
        stack.enter_context(cluster)
        for node in (cluster.scheduler, *cluster.workers.values()):
            cluster.loop.add_callback(node.http_server.stop)  # Dask starts these regardless.
        yield stack.enter_context(Client(cluster, set_as_default=False))  # type: ignore[no-untyped-call]


@contextlib.contextmanager
def _remote(address: str) -> Iterator[Any]:
    where = Location(f"--scheduler {address}")
    try:
        client: Any = Client(address, timeout=_CONNECT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (ValueError, TypeError) as error:
        raise BadInput(f"{error}: write it as in tcp://HOST:8786", where) from None
    except (OSError, RuntimeError):
        message = f"no scheduler answered in {_CONNECT_S} s: start one with 'dask scheduler'"
        raise CannotRun(f"{where}: {message}") from None
    with client:
        _check_workers(client)
        try:
            yield client
        finally:
            with contextlib.suppress(Exception):  # They also end with their worker.
                client.run(dismiss_runners, on_error="ignore", callback_timeout=_CONNECT_S)


def _check_workers(client: Any) -> None:
    """One that joins later checks itself, at each order."""
    for worker, found in client.run(release, on_error="return").items():
        if isinstance(found, OSError):  # It is going, and will get no work.
            continue
        if isinstance(found, Exception):
            raise CannotRun(f"worker {worker} cannot run this ({found}): {_INSTALL}")
        check_release(release(), found, worker)

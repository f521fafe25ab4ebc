"""Serves the programs' threads, and moves time on only while all of them wait."""

import contextlib
import errno
import os
import select
import signal
import socket
import struct
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count
from pathlib import Path

from testbed.core.units import NANOSECOND
from testbed.verbs import memory, protocol
from testbed.verbs.affinity import SharedCpu
from testbed.verbs.library import SHIM_FILE, child_problem
from testbed.verbs.process import Launch, Process, Thread
from testbed.verbs.protocol import FOREVER, REQUEST, SIGNAL_TIMERS, File, FileKind, Refused
from testbed.verbs.tasks import SI_QUEUE, Task, Tasks, queue_signal
from testbed.verbs.timeline import Timeline
from testbed.verbs.timers import SignalTimers, TimerFile

_NUDGE_PS = 50 * NANOSECOND  # from one thread's write to another's seeing it
_FIRST_LOOK_S, _LONGEST_LOOK_S = 40e-6, 2e-3
_HOUSEKEEPING_S = 0.1
_PARKS = protocol.POLL, protocol.SLEEP
_MOST_READY = 16  # Python would make room for 1,023 events at each call.


class Scheduler:
    def __init__(self, timeline: Timeline, folder: Path, hosts: Iterable[str]) -> None:
        self.timeline = timeline
        self.launches: list[Launch] = []
        self.processes: dict[int, Process] = {}
        self.doubts: dict[str, None] = {}
        self.tasks = Tasks(self._end_process)
        self.shared_cpu = SharedCpu()
        self.scans = 0  # how often every thread had to be looked at
        self.settled_at = time.monotonic()
        self.open_device: Callable[[FileKind, int, Process], File]
        self.ring_doorbell: Callable[[File, int, int], None]
        self.refresh_files: Callable[[str], None]  # of a host
        self.note_unmapped: Callable[[Process, memory.Span], None]
        self.on_quiet: Callable[[], None] = lambda: None
        self.on_waiting: Callable[[list[Task]], None] = lambda _: None  # with those that run
        self._hosts = {name: number for number, name in enumerate(hosts)}
        self._threads: dict[int, Thread] = {}  # by descriptor
        self._woken: Thread | None = None  # the only thread that can be running
        self._must_scan = True
        self._suspects: set[int] = set()  # threads that have run since the last scan
        self._file_pollers: dict[Thread, None] = {}
        self._to_nudge: dict[Process, None] = {}
        self._has_touched_files = False
        self._file_ids = count(SIGNAL_TIMERS + 1)
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with contextlib.chdir(folder):  # The whole path may be too long for a socket.
            self._listener.bind("socket")
        self._listener.listen(4096)
        self._epoll = select.epoll()
        self._epoll.register(self._listener, select.EPOLLIN)

    def step(self, limit: int) -> None:
        """Advances to the next thing that wakes a program, and waits until all are quiet again."""
        if self._must_scan or self.timeline.step(limit):
            self._must_scan |= self._woken is None
            self.settle()

    def settle(self, *, rescan: bool = False) -> None:
        """Returns once every thread waits."""
        self._must_scan |= rescan
        woken = self._woken
        while self._woken and not self._must_scan:
            if not self._serve_ready(_HOUSEKEEPING_S):
                self.on_waiting(self.tasks.running([self._woken.tid]))
        if self._must_scan:
            self._scan()
        if self._to_nudge or self._has_touched_files:
            self._nudge(None if self._must_scan else woken)
        self._woken, self._must_scan, self.settled_at = None, False, time.monotonic()
        self.on_quiet()

    def notify(self, process: Process) -> None:
        """Wakes the threads that poll, since the device has written to the process's memory."""
        for thread in list(process.pollers):
            self._wake(thread, False)

    def kill(self, pids: Iterable[int]) -> None:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._must_scan = True

    def doubt(self, process: Process, why: str) -> None:
        self.doubts[f"{process.name} on {process.host} {why}"] = None

    def is_sleeping(self, launch: Launch) -> bool:
        """Tells whether a thread of the launch waits for nothing but time."""
        threads = self._threads.values()
        return any(t.is_sleeping and t.process and t.process.launch is launch for t in threads)

    def look_for_real_time(self) -> None:
        """Doubts the run for a process without the shim, or a wait that the shim did not see."""
        seen = {thread.tid for thread in self._threads.values() if thread.due}
        connected = {thread.pid for thread in self._threads.values()}
        for task in list(self.tasks.by_tid.values()):
            if task.switches in (None, b"ended") or task.tid in seen:
                continue
            if task.pid not in connected and not task.has_mapped(SHIM_FILE):
                why = "ran in real time, since it is static or lost LD_PRELOAD"
                self.doubts[f"{task.title()} {why}"] = None
            elif task.pid in self.processes and task.waits_in_real_time():
                self.doubt(self.processes[task.pid], "waited with a timeout that is in real time")

    def _scan(self) -> None:
        self.scans += 1
        self.shared_cpu.release()
        pause, housekeeping_at = _FIRST_LOOK_S, time.monotonic() + _HOUSEKEEPING_S
        while True:
            while self._serve_ready(0):
                if time.monotonic() > housekeeping_at:
                    break
            running = self.tasks.running(self._suspects)
            self._suspects = {task.tid for task in running}
            if time.monotonic() > housekeeping_at:
                self.on_waiting(running)
                housekeeping_at = time.monotonic() + _HOUSEKEEPING_S
            if running:
                select.select([self._epoll], [], [], pause)  # epoll counts in milliseconds
                pause = min(2 * pause, _LONGEST_LOOK_S)
            elif stirred := self.tasks.stirred():
                self._suspects = {task.tid for task in stirred if task.switches is None}
            elif not self._serve_ready(0):
                break
        if not (self._woken and self._woken.was_nudged):
            self._has_touched_files = True
            ran = (self.processes.get(pid) for pid in sorted(self.tasks.ran))
            self._to_nudge |= dict.fromkeys(filter(None, ran))
        self.tasks.ran.clear()

    def _nudge(self, alone: Thread | None) -> None:
        """Wakes the pollers that may wait for what was just done, by `alone` if only it ran."""
        threads = dict(self._file_pollers) if self._has_touched_files else {}
        for process in self._to_nudge:
            pollers = process.launch.pollers
            threads |= {t: None for t in pollers if t.process and t.process.host == process.host}
        if alone:
            threads.pop(alone, None)
        for thread in threads:
            assert thread.process
            assert thread.due
            group = thread.process.launch.group
            soon = self.timeline.time_of(group) + _NUDGE_PS
            if soon < thread.due.time:
                thread.due.action = None
                wake = partial(self._wake, thread, True)
                thread.due = self.timeline.at(group, soon, wake, thread.process.order)
        self._to_nudge.clear()
        self._has_touched_files = False

    def _serve_ready(self, timeout_s: float) -> bool:
        """Serves the requests that have come, and returns whether there were any."""
        ready = self._epoll.poll(timeout_s, _MOST_READY)
        for fd, _ in ready:
            thread = self._threads.get(fd)
            if thread is None:
                self._accept()
                continue
            try:
                data = thread.connection.recv(4096)
            except ConnectionError:
                data = b""
            if data:
                self._serve(thread, data)
            else:
                self._end_wait(thread)
                self._epoll.unregister(fd)
                self._threads.pop(fd).connection.close()
                self._must_scan = True
        return bool(ready)

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self._threads[connection.fileno()] = Thread(connection, struct.unpack("3i", credentials)[0])
        self._epoll.register(connection, select.EPOLLIN)
        self._must_scan = True

    def _serve(self, thread: Thread, message: bytes) -> None:
        op, thread.serial, number, at, value = REQUEST.unpack_from(message)
        data, process = message[REQUEST.size :], thread.process
        if op == protocol.HELLO:
            self._greet(thread, number, self.launches[value // 2], bool(value % 2), data.decode())
        elif op == protocol.DOUBT and process:  # even if it has ended since
            self.doubt(process, f"used {data.decode()}, which keeps real time")
        elif process is None or self.processes.get(process.pid) is not process:
            pass  # It has been killed.
        elif op in _PARKS:
            if data:
                self._ring(process, data)
            self._park(thread, process, op == protocol.POLL, number, value)
        elif op == protocol.DOORBELL:
            self._ring(process, data)
        elif op in (protocol.SYSCALL, protocol.TIMEOUT):
            self._must_scan = True
            self._suspects.add(thread.tid)
            if op == protocol.TIMEOUT:
                self._set_timeout(thread, process, value)
        elif op == protocol.REFRESH:
            self.refresh_files(process.host)
            thread.reply()
        elif op == protocol.UNMAPPED:
            size = int.from_bytes(data, "little") or memory.size_of_mapping(process.pid, value)
            self.note_unmapped(process, (value, size))
            thread.reply()
        elif op == protocol.EXEC:
            if problem := child_problem(value, number):
                self.doubt(process, f"started a program that keeps real time, since {problem}")
            thread.reply()
        else:
            try:
                thread.reply(0, *self._act_on_file(process, op, number, value, data, at))
            except Refused as refusal:
                if refusal.why:
                    process.launch.mishap = f"{process.host}'s device refused {refusal.why}"
                thread.reply(refusal.errno)

    def _ring(self, process: Process, doorbell: bytes) -> None:
        number, queue_pair, at = protocol.DOORBELL_RUNG.unpack(doorbell)
        if number in process.files:
            self.ring_doorbell(process.files[number], queue_pair, at)

    def _act_on_file(
        self, process: Process, op: int, number: int, value: int, data: bytes, at: int
    ) -> tuple[int, int | None]:
        """Returns the reply's value and descriptor."""
        if op == protocol.OPEN:
            kind, number = FileKind(number), next(self._file_ids)
            if kind == FileKind.TIMERFD:
                process.files[number] = TimerFile(self.timeline, process)
            else:
                process.files[number] = self.open_device(kind, value, process)
            return number, process.files[number].fd
        if number not in process.files:
            raise Refused(errno.EBADF)
        if op == protocol.CLOSE:
            process.files.pop(number).close()
            return 0, None
        try:
            passed = process.files[number].command(data, at)
        except struct.error:
            raise Refused(errno.EINVAL) from None
        return (passed.address, passed.fd) if passed else (0, None)

    def _greet(self, thread: Thread, tid: int, launch: Launch, is_new: bool, host: str) -> None:
        pid, earlier = thread.pid, self.processes.get(thread.pid)
        if is_new or not earlier:
            timers = earlier.files.pop(SIGNAL_TIMERS) if earlier else None
            if isinstance(timers, SignalTimers):
                timers.keep_only_alarm()  # as exec does
            self._end_process(pid)
            name = "a program"
            with contextlib.suppress(OSError):
                name = Path(f"/proc/{pid}/comm").read_text().strip()
            order = self._hosts[host] << 16 | launch.index
            process = self.processes[pid] = Process(pid, name, host, order, launch)
            process.files[SIGNAL_TIMERS] = timers or SignalTimers(self.timeline, process)
        thread.tid, thread.process = tid, self.processes[pid]
        self._suspects.add(tid)

    def _end_process(self, pid: int) -> None:
        if process := self.processes.pop(pid, None):
            for file in process.files.values():
                file.close()

    def _park(self, thread: Thread, process: Process, polls: bool, flags: int, until: int) -> None:
        self._end_wait(thread)
        wake = partial(self._wake, thread, False)
        thread.due = self.timeline.at(process.launch.group, until, wake, process.order)
        thread.is_sleeping = not polls
        if polls:
            process.pollers[thread] = process.launch.pollers[thread] = None
            if flags & protocol.WATCHES_FILES:
                self._file_pollers[thread] = None
        if flags & protocol.PROGRESSED and len(process.launch.pollers) > polls:
            self._to_nudge[process] = None
        self._suspects.add(thread.tid)
        if thread is self._woken and not self._must_scan:
            self._woken = None

    def _set_timeout(self, thread: Thread, process: Process, until: int) -> None:
        self._end_wait(thread)
        if until != FOREVER:
            expire = partial(self.timeline.effect, partial(self._interrupt, thread))
            thread.due = self.timeline.at(process.launch.group, until, expire, process.order)

    def _end_wait(self, thread: Thread) -> None:
        if thread.due and (process := thread.process):
            thread.due.action, thread.due, thread.is_sleeping = None, None, False
            process.pollers.pop(thread, None)
            process.launch.pollers.pop(thread, None)
            self._file_pollers.pop(thread, None)

    def _wake(self, thread: Thread, is_nudge: bool) -> None:
        self._end_wait(thread)
        self.timeline.effect(partial(self._resume, thread, thread.serial, is_nudge))

    def _resume(self, thread: Thread, serial: int, is_nudge: bool) -> None:
        """Does nothing if a signal has woken it since."""
        if thread.serial == serial and thread.connection.fileno() >= 0:
            self._woken, thread.was_nudged = thread, is_nudge
            self.shared_cpu.count_turn()
            thread.reply(0, self.shared_cpu.cpu)

    def _interrupt(self, thread: Thread) -> None:
        """Ends a wait in the kernel whose virtual time has run out."""
        due = thread.due
        if due and due.group and due.time <= self.timeline.time_of(due.group):
            self._suspects.add(thread.tid)
            queue_signal(thread.pid, thread.tid, signal.SIGURG, SI_QUEUE)

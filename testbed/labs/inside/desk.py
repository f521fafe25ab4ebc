"""Answers the commands that come to a lab, and looks after it in between."""

import os
import subprocess
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from testbed.backends.following import LEAD_NS
from testbed.backends.worker import say
from testbed.labs import messages
from testbed.labs.inside.commands import Commands
from testbed.labs.inside.lapses import Lapses
from testbed.labs.inside.readings import KeptFabric, counters
from testbed.labs.inside.session import Session
from testbed.labs.inside.stuck import StuckWatch
from testbed.labs.inside.wakefulness import Wakefulness
from testbed.labs.job import LabJob
from testbed.labs.messages import Message
from testbed.linux.lab import Lab
from testbed.linux.loop import Clock, Loop, now_ns
from testbed.live import pace
from testbed.model.errors import BadInput, CannotRun, LabFailure
from testbed.model.units import MICROSECOND

_REVIEW_NS = 500_000_000
_REVIEWS_A_HEARTBEAT = 10


class Desk:
    def __init__(self, job: LabJob, lab: Lab, fabric: KeptFabric, loop: Loop) -> None:
        self._job, self._lab, self._fabric, self._loop = job, lab, fabric, loop
        self._commands = Commands(job, lab)
        self._stuck, self._lapses = StuckWatch(self._commands.groups), Lapses()
        self._sessions: dict[int, Session] = {}
        self._reader = messages.Reader()
        self._progress = 0
        self._clock: Clock
        self._wakefulness: Wakefulness

    def serve(self, heartbeat: Callable[[], None]) -> NoReturn:
        job, loop = self._job, self._loop
        about = self._about()
        self._fabric.prepare(heartbeat)
        self._wakefulness = Wakefulness(self._lab)
        self._clock = Clock(now_ns() + LEAD_NS, self._lab.time_scale, job.duration_ps)
        self._fabric.start(self._clock)
        loop.run_until(lambda: False, self._clock.epoch_ns)
        loop.forget(0)
        loop.watch(0, self._read)
        say(up=about)
        while now_ns() < self._clock.wall_ns(job.duration_ps):
            for _ in range(_REVIEWS_A_HEARTBEAT):
                loop.run_until(lambda: False, now_ns() + _REVIEW_NS, poll_s=1)
                self._review()
            say(alive=True)
        raise LabFailure("it has been up for as long as its clock can count")

    def _review(self) -> None:
        doubts, progress = self._fabric.review()
        stalled = self._wakefulness.review()
        if progress != self._progress:
            self._wakefulness.rouse()
            if stalled > pace.MOST_LATE_SHARE:
                doubts.append(f"the machine kept programs waiting for {stalled:.0%} of the time")
        self._progress = progress
        self._lapses.note(doubts)
        self._stuck.check()

    def _read(self) -> None:
        if not (data := os.read(0, 1 << 16)):
            raise LabFailure("it was told to stop")
        for message in self._reader.feed(data):
            try:
                self._hear(message["id"], message)
            except (BadInput, CannotRun) as error:
                _answer(message["id"], messages.of_error(error))

    def _hear(self, asker: int, message: Message) -> None:
        if "status" in message:
            _answer(asker, {"status": self._status()})
        elif "exec" in message:
            self._wakefulness.rouse()
            self._start(asker, message["exec"])
        elif session := self._sessions.get(asker):
            if "stdin" in message:
                self._wakefulness.rouse()
            if "hangup" in message:
                del self._sessions[asker]
            session.hear(message)

    def _start(self, asker: int, request: Message) -> None:
        try:
            child = self._commands.start(request)
        except (OSError, subprocess.SubprocessError) as error:  # no reason to end the lab
            raise CannotRun(f"the command could not be started: {error}") from None
        self._sessions[asker] = Session(child, self._loop, partial(_answer, asker))
        _answer(asker, {"started": True, "advice": self._commands.advice(request)})

    def _status(self) -> Message:
        self._review()
        traffic = None
        if self._job.traffic:
            traffic = "over" if self._fabric.traffic_has_finished() else "running"
        time_us = self._clock.scenario_ps(now_ns()) / MICROSECOND
        now = {"time_us": time_us, "traffic": traffic, **self._lapses.report()}
        return now | counters(self._fabric, trusted=not now["lapses"])

    def _about(self) -> Message:
        lab, hosts = self._lab, {}
        for name, host in lab.fabric.hosts.items():
            values = self._commands.values(name) | {"switch": host.port.peer}
            keys = ("interface", "switch", "device", "gid_index", "tos", "qp_timeout")
            hosts[name] = {"address": str(values["address"]), **{k: values.get(k) for k in keys}}
        faults = [
            {
                "kind": fault.kind,
                "at": fault.port,
                "start_us": fault.start_ps / MICROSECOND,
                "stop_us": fault.stop_ps and fault.stop_ps / MICROSECOND,
            }
            for fault in lab.fabric.faults
        ]
        return {
            "id": lab.id,
            "time_scale": lab.time_scale,
            "hosts": hosts,
            "faults": faults,
            "approximations": self._fabric.approximations,
        }


def _answer(asker: int, message: Message) -> None:
    say(id=asker, **message)

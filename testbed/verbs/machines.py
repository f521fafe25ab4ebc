"""The hosts of a run with their devices, on which programs are started."""

import contextlib
import errno
import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path
from typing import BinaryIO

from testbed.core.faults import LinkDown
from testbed.core.flows import Flow
from testbed.core.measurement import RXE_COUNTERS, ProgramExit
from testbed.fabric.graph import Fabric
from testbed.linux.programs.sockets import is_listening
from testbed.system.files import create_file
from testbed.system.sudo_caller import Caller
from testbed.verbs.connections import Manager
from testbed.verbs.device import Device
from testbed.verbs.hosts import Hosts, NamespacedHosts, loopback_address
from testbed.verbs.library import SHIM_FILE
from testbed.verbs.memory import Span
from testbed.verbs.process import Launch, Process
from testbed.verbs.protocol import File, FileKind, Refused
from testbed.verbs.queue_pair import QueuePair
from testbed.verbs.rdma_cm import TCP_SPACE, UDP_SPACE, Id, RdmaCm
from testbed.verbs.scheduler import Scheduler
from testbed.verbs.uverbs import Uverbs
from testbed.verbs.wiring import Wiring

_NOT_FOUND, _NOT_EXECUTABLE = 127, 126  # as a shell has them


@dataclass(frozen=True)
class Folders:
    scratch: Path  # the run's own, which has the shim
    working: Path
    output: Path
    output_fd: int  # opened before any command ran that could put a link in its place


@dataclass(eq=False)
class Program:
    """A command that was started, with its output in files."""

    host: str
    launch: Launch
    streams: tuple[BinaryIO, BinaryIO]
    output: Path
    child: "subprocess.Popen[bytes] | None" = None
    exit_status: int | None = None
    ended_at: int | None = None  # on the timeline
    timed_out: bool = False

    def text(self, stream: int) -> str:
        """Reads its output (0) or errors (1), without moving the position that it shares."""
        fd = self.streams[stream].fileno()
        return os.pread(fd, os.fstat(fd).st_size, 0).decode(errors="replace")

    def exit(self) -> ProgramExit:
        paths = (str(self.output / file.name) for file in self.streams)
        return ProgramExit(self.host, self.exit_status, self.timed_out, *paths)


class Machines:
    def __init__(
        self,
        scheduler: Scheduler,
        wiring: Wiring,
        names: Sequence[str],
        folders: Folders,
        has_namespaces: bool,
    ) -> None:
        self.scheduler, self.wiring, self._folders = scheduler, wiring, folders
        self.fabric: Fabric = wiring.network.fabric
        self.devices: dict[str, Device] = {}  # by NIC, and for a bond by each member
        by_host: dict[str, list[Device]] = {name: [] for name in names}
        for place, nic in enumerate(n for name in names for n in self.fabric.hosts[name].nics):
            if nic.device not in self.devices:
                own, first = by_host[nic.host], self.fabric.nics[nic.device]
                address = IPv4Address(wiring.network.nics[nic.name].nic.address)
                own.append(
                    Device(
                        wiring,
                        first,
                        len(own),
                        address if has_namespaces else loopback_address(place),
                    )
                )
                self.devices[nic.device] = own[-1]
            self.devices[nic.name] = self.devices[nic.device]
        by_gid = {gid: device for device in self.devices.values() for gid in device.gids}
        for device in self.devices.values():
            device.peers = by_gid
        self._managers = {host: Manager(own) for host, own in by_host.items()}
        (folders.scratch / "tmp").mkdir()
        if has_namespaces:
            self.hosts: Hosts = NamespacedHosts(folders.scratch, by_host, folders.working)
        else:
            self.hosts = Hosts(folders.scratch, by_host)
        self._running: dict[int, Program] = {}  # by pid
        self._names: Counter[str] = Counter()
        self._failed: dict[QueuePair, None] = {}
        self._ids: dict[int, Id] = {}
        scheduler.open_device, scheduler.on_quiet = self._open, self._flush_failed
        scheduler.ring_doorbell, scheduler.refresh_files = _ring_doorbell, self.hosts.refresh_files
        scheduler.note_unmapped = _note_unmapped

    def devices_for(self, flow: Flow) -> list[Device]:
        """Returns the devices of a flow's ends, as in `flow.hosts`."""
        return [self.devices[nic.name] for nic in self.fabric.nics_of(flow)]

    def start(
        self,
        device: Device,
        launch: Launch,
        name: str,
        argv: Sequence[str],
        variables: Mapping[str, str],
    ) -> Program:
        """Starts a program under the shim."""
        host, scratch = device.nic.host, self._folders.scratch
        self._names[name] += 1
        name += f".{self._names[name]}" if self._names[name] > 1 else ""
        create = partial(create_file, owner=Caller.current(), dir_fd=self._folders.output_fd)
        streams = create(Path(f"{name}.stdout")), create(Path(f"{name}.stderr"))
        program = Program(host, launch, streams, self._folders.output)
        environment = {
            **variables,
            **self.hosts.environment(host, device),
            "LD_PRELOAD": f"{variables.get('LD_PRELOAD', '')} {scratch / SHIM_FILE}".strip(),
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{variables.get('ASAN_OPTIONS', '')}",
            "TESTBED_VERBS": str(scratch),
            "TESTBED_PROGRAM": f"{launch.index} {launch.group.index}",
            "TMPDIR": str(scratch / "tmp"),
        }
        self.scheduler.shared_cpu.release()  # or the program would inherit it
        try:
            with self.hosts.inside(host):
                program.child = subprocess.Popen(
                    argv,
                    stdin=subprocess.DEVNULL,
                    stdout=streams[0],
                    stderr=streams[1],
                    cwd=self._folders.working,
                    env=environment,
                    start_new_session=True,
                )
            self._running[program.child.pid] = program
        except OSError as error:
            os.write(streams[1].fileno(), f"{error.filename}: {error.strerror}\n".encode())
            program.exit_status = _NOT_FOUND if error.errno == errno.ENOENT else _NOT_EXECUTABLE
            program.ended_at = self.scheduler.timeline.now
        return program

    def can_run(self, name: str) -> bool:
        return bool(shutil.which(self._folders.working / name if "/" in name else name))

    def halt(self, program: Program, *, timed_out: bool = False) -> None:
        """Kills a program and its descendants."""
        if program.ended_at is not None:
            return
        program.ended_at, program.timed_out = self.scheduler.timeline.now, timed_out
        pids = [p.pid for p in self.scheduler.processes.values() if p.launch is program.launch]
        own = [pid for pid, running in self._running.items() if running is program]
        self.scheduler.kill(dict.fromkeys([*own, *pids]))

    def reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                program = self._running.pop(ended[0], None)
                if program and program.child:
                    status = program.child.returncode = os.waitstatus_to_exitcode(ended[1])
                    if program.ended_at is None:
                        program.ended_at = self.scheduler.timeline.now
                        program.exit_status = 128 - status if status < 0 else status

    def listens(self, device: Device, port: int) -> bool:
        manager = self._managers[device.nic.host]
        if any(manager.listener(space, port, device) for space in (TCP_SPACE, UDP_SPACE)):
            return True
        with self.hosts.inside(device.nic.host):
            return is_listening(None, port, str(device.address))

    def schedule_link_faults(self, origin: int) -> None:
        """Has each device learn of its own link's failures, also while the fabric rests."""
        timeline = self.scheduler.timeline
        by_port = {self.fabric.nics[name].port.name: name for name in self.devices}
        for fault in (fault for fault in self.fabric.faults if isinstance(fault, LinkDown)):
            ends = fault.port, self.fabric.ports[fault.port].peer_port
            for nic in (by_port[end] for end in ends if end in by_port):
                for time, is_down in ((fault.start_ps, True), (fault.stop_ps, False)):
                    if time is not None and time < timeline.deadline_ps:
                        change = partial(self.devices[nic].link_changed, nic, is_down)
                        timeline.at(None, origin + time, change, -1)

    def counters(self) -> dict[str, dict[str, int]]:
        """Adds up each host's counters, under rxe's names."""
        return {
            host: {name: sum(d.counters[name] for d in manager.devices) for name in RXE_COUNTERS}
            for host, manager in self._managers.items()
        }

    def _open(self, kind: FileKind, number: int, process: Process) -> File:
        manager = self._managers[process.host]
        if kind == FileKind.RDMA_CM:
            return RdmaCm(self.scheduler, manager, process, self._ids)
        if number >= len(manager.devices):
            raise Refused(errno.ENOENT)
        return Uverbs(self.scheduler, manager.devices[number], process, self._failed)

    def _flush_failed(self) -> None:
        """Posting a receive rings no doorbell, so queue pairs in error are looked at each step."""
        for queue_pair in list(self._failed):
            queue_pair.flush()


def _ring_doorbell(file: File, handle: int, time: int) -> None:
    if isinstance(file, Uverbs):
        file.ring_doorbell(handle, time)


def _note_unmapped(process: Process, span: Span) -> None:
    for file in process.files.values():
        if isinstance(file, Uverbs):
            file.note_unmapped(span)

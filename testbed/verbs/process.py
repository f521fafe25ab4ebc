"""A running program's processes and threads, as the simulator knows them."""

import socket
from dataclasses import dataclass, field

from testbed.core.flows import Flow
from testbed.verbs.protocol import REPLY, File
from testbed.verbs.timeline import Due, Group


@dataclass(eq=False)
class Launch:
    """One command that the run started, with all its descendants."""

    index: int
    group: Group
    flows: list[Flow]  # A server may have several.
    pollers: dict["Thread", None] = field(default_factory=dict)
    mishap: str | None = None  # the last thing that the device refused it, or that failed there

    def flow_to(self, host: str) -> Flow:
        return next((flow for flow in self.flows if flow.src == host), self.flows[0])


@dataclass(eq=False)
class Process:
    pid: int
    name: str
    host: str
    order: int  # Ties between processes go by this, and not by who asked first.
    launch: Launch
    files: dict[int, File] = field(default_factory=dict)
    pollers: dict["Thread", None] = field(default_factory=dict)  # parked until something happens


@dataclass(eq=False)
class Thread:
    connection: socket.socket
    pid: int
    tid: int = 0
    process: Process | None = None  # once it has said hello
    serial: int = 0  # of the request that it waits on
    due: Due | None = None  # the end of its wait
    is_sleeping: bool = False  # parked, and deaf to completions
    was_nudged: bool = False  # woken only because another thread had run

    def reply(self, errno: int = 0, value: int = 0, fd: int | None = None) -> None:
        reply = REPLY.pack(self.serial, errno, value)
        try:
            if fd is None:
                self.connection.send(reply)
            else:
                socket.send_fds(self.connection, [reply], [fd])
        except ConnectionError:
            pass  # It was killed.

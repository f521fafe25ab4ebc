"""What the shim and the simulator say to each other. shim/shim.h has the same numbers."""

import struct
from enum import IntEnum
from typing import NamedTuple, Protocol

REQUEST = struct.Struct("IIQQQ")  # operation, serial, id, the thread's time, value
REPLY = struct.Struct("IiQ")  # serial, errno, value
DOORBELL_RUNG = struct.Struct("IIQ")  # after a request to park: the file, the queue pair, the time
FOREVER = NO_CPU = 2**64 - 1

HELLO, OPEN, CLOSE, COMMAND, DOORBELL, POLL, SLEEP, TIMEOUT = range(8)
SYSCALL, DOUBT, REFRESH, UNMAPPED, EXEC = range(8, 13)
PROGRESSED, WATCHES_FILES = 1, 2  # what a thread did before it parked
SIGNAL_TIMERS = 0  # in place of a file's id


class FileKind(IntEnum):
    UVERBS = 1
    RDMA_CM = 2
    TIMERFD = 3


class Refused(Exception):
    """A command fails with this errno. `why` is told to the user, if the program then fails."""

    def __init__(self, errno: int, why: str = "") -> None:
        self.errno, self.why = errno, why


class PassedFile(NamedTuple):
    """A descriptor for the program, and where in its memory the number goes."""

    fd: int
    address: int


class File(Protocol):
    """Something that a program has opened, and writes commands to."""

    fd: int

    def command(self, data: bytes, time: int) -> PassedFile | None:
        """`time` is on the program's clock. Raises Refused."""

    def close(self) -> None: ...

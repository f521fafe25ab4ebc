"""Finds the shim, and tells which programs it cannot be loaded into."""

import os
import shutil
import stat
import struct
from collections.abc import Sequence
from pathlib import Path

from testbed.core import compiled
from testbed.core.commands import require
from testbed.core.flows import Flow
from testbed.linux.programs.placeholders import filled, installed

SHIM_FILE = compiled.SHIM_FILE
SHIM = Path(__file__).with_name(SHIM_FILE)

_TOOLS = {"rxe": ["ib_write_bw"], "mpi": ["mpirun", "nsenter", "ip"]}
# These are static, but the loader obeys LD_PRELOAD, and ldconfig only lists libraries.
_HARMLESS = ("ld-linux", "ldconfig")
_X86_64, _INTERPRETER = 62, 3
_MOST_SCRIPTS = 4  # that Linux lets name one another


def shim_problem() -> str | None:
    """Says why no program can run in virtual time here, and the remedy."""
    if os.uname().machine != "x86_64":
        return "the shim needs x86-64: use --backend kernel or hybrid"
    remedy = "install a C compiler (gcc and libc6-dev), then install rdma-testbed again"
    if not SHIM.exists():
        return f"the shim is not built: {remedy}"
    if compiled.digest_of_shim(SHIM.parent).encode() not in SHIM.read_bytes():
        return "the shim was built from other sources than these: install rdma-testbed again"
    return None


def tools_needed(kind: str) -> list[str]:
    return _TOOLS.get(kind, [])


def problem_of(flows: Sequence[Flow], folder: Path) -> str | None:
    """Says why sim cannot run these flows' programs. Raises CannotRun if a tool is missing."""
    if problem := shim_problem():
        return f"sim can run no real programs, since {problem}"
    for flow in (flow for flow in flows if not flow.synthetic):
        for tool in tools_needed(flow.kind):
            require(tool)
        commands = (flow.program.command, flow.program.server) if flow.program else ()
        for name in (filled(command[0], installed()) for command in commands if command):
            found = folder / name if "/" in name else shutil.which(name)
            if found and (problem := _program_problem(Path(found))):
                return (
                    f"traffic.{flow.group}: {problem}, so sim cannot give it virtual time: use a "
                    "plain, dynamically linked copy, or --backend hybrid or kernel"
                )
    return None


def child_problem(pid: int, fd: int) -> str | None:
    """Says why the file that a process has open, and is about to run, would escape the shim."""
    opened = Path(f"/proc/{pid}/fd/{fd}")
    try:
        name = opened.readlink()
    except OSError:
        return None
    problem = None if name.name.startswith(_HARMLESS) else _program_problem(opened)
    return problem and problem.replace(str(opened), str(name))


def _program_problem(program: Path) -> str | None:
    """Says why the loader would not preload the shim into a program, or a script's interpreter."""
    for _ in range(_MOST_SCRIPTS):
        try:
            with program.open("rb") as file:
                start = file.read(4096)
        except OSError:
            return None  # Starting it will say what is wrong.
        if not start.startswith(b"#!") or not start[2:].split():
            return _problem_of_binary(program, start) if start.startswith(b"\x7fELF") else None
        program = Path(os.fsdecode(start[2:].split()[0]))
    return None


def _problem_of_binary(program: Path, start: bytes) -> str | None:
    is_privileged = program.stat().st_mode & (stat.S_ISUID | stat.S_ISGID)
    if is_privileged or "security.capability" in os.listxattr(program):
        return f"{program} is set-uid, set-gid or has capabilities"
    machine, table, size, entries = struct.unpack_from("18xH12xQ14xHH", start.ljust(64, b"\0"))
    if machine != _X86_64:
        return f"{program} is not built for x86-64"
    kinds = (start[at : at + 4] for at in range(table, table + size * entries, size or 1))
    if _INTERPRETER.to_bytes(4, "little") not in kinds:
        return f"{program} is statically linked"
    return None

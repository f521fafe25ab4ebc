"""QEMU's command line, and the choice between KVM and emulation."""

import contextlib
import logging
import os
import socket
import subprocess
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import IO

from testbed.core.commands import require
from testbed.core.errors import CannotRun
from testbed.core.units import parse_size
from testbed.system.private_folders import check_private, make_private
from testbed.vm import image, snapshot

_log = logging.getLogger(__name__)

_KERNEL_OPTIONS = (
    "console=ttyS0 quiet panic=-1 mitigations=off init_on_alloc=0 "
    "rodata=off noreplace-smp cryptomgr.notests norandmaps nowatchdog audit=0 lsm= "
    "rcupdate.rcu_expedited=1 no_timer_check tsc=reliable i8042.noaux i8042.nokbd"
)
_LEAST_MEMORY_MIB = 512
_KVM_PROBE_S = 4
_MOST_WAITING_S = 1  # for a CPU, in a probe that is believed
_KVM = ("-accel", "kvm", "-cpu", "host")
# With icount, the busy guest's clock follows the instructions that it has run, so other work
# on the host slows a run down without making it late.
_EMULATION = ("-accel", "tcg", "-cpu", "Nehalem,+rdrand", "-icount", "shift=1")


def check_available() -> None:
    require("qemu-system-x86_64")
    require("setpriv")
    _memory_mib()
    image.check_obtainable()


def prepare() -> None:
    """Makes now what the first guest would have to wait for."""
    guest = image.obtain()
    if not kvm_works(guest) and (saved := _saved(guest)):
        saved.close()


def start(
    line: socket.socket, its_line: socket.socket, shares: Sequence[Path], console: IO[bytes]
) -> subprocess.Popen[bytes]:
    """Starts a guest whose server listens on `its_line`, which is the far end of `line`."""
    guest = image.obtain()
    emulated = not kvm_works(guest)
    argv = _command(_EMULATION if emulated else _KVM, guest, its_line.fileno())
    for index, folder in enumerate(shares):
        argv += ["-virtfs", _export(folder, f"share{index}")]
    with contextlib.ExitStack() as opened:
        inherited = [its_line.fileno()]
        if emulated and (saved := _saved(guest)):
            inherited.append(opened.enter_context(saved).fileno())
            argv += ["-incoming", f"fd:{inherited[-1]}"]
        else:
            line.sendall(snapshot.greeting())
        return subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=console,
            stderr=subprocess.STDOUT,
            pass_fds=inherited,
            start_new_session=True,
        )


def discard_saved() -> None:
    snapshot.discard(partial(_command, _EMULATION, image.obtain()))


def _saved(guest: image.Image) -> IO[bytes] | None:
    return snapshot.obtain(guest, partial(_command, _EMULATION, guest))


def _command(accelerator: Sequence[str], guest: image.Image, line_fd: int) -> list[str]:
    return [
        *_base(accelerator, guest),
        *("-initrd", str(guest.initramfs), "-append", _KERNEL_OPTIONS),
        # The manual leaves out fd=, which 7.2 and 10.0 both take.
        *("-chardev", f"socket,id=channel,fd={line_fd}"),
        *("-device", "virtio-serial-pci", "-device", "virtserialport,chardev=channel,nr=1"),
        *("-virtfs", _export(Path("/"), "root") + ",readonly=on"),
    ]


def _memory_mib() -> int:
    given = os.environ.get("TESTBED_VM_MEMORY") or "1GiB"
    try:
        mib = parse_size(given) >> 20
    except ValueError as error:
        raise CannotRun(f"TESTBED_VM_MEMORY: {error}") from None
    most = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    if not _LEAST_MEMORY_MIB <= mib <= most:
        remedy = f"give from {_LEAST_MEMORY_MIB}MiB to this machine's {most}MiB"
        raise CannotRun(f"TESTBED_VM_MEMORY is {given}: {remedy}")
    return mib


def _base(accelerator: Sequence[str], guest: image.Image) -> list[str]:
    return [
        *(require("setpriv"), "--pdeathsig", "KILL", require("qemu-system-x86_64")),
        *("-machine", "q35", "-smp", "1", "-m", f"{_memory_mib()}M", *accelerator),
        *("-nodefaults", "-no-user-config", "-no-reboot", "-nic", "none"),
        *("-display", "none", "-serial", "stdio"),
        *("-kernel", str(guest.kernel)),
    ]


def _export(folder: Path, tag: str) -> str:
    path = str(folder).replace(",", ",,")  # Only options with parts need this, and not -kernel.
    return f"local,path={path},mount_tag={tag},security_model=none,multidevs=remap"


def kvm_works(guest: image.Image) -> bool:
    """Some nested hypervisors offer /dev/kvm and then hang, so try it once and remember."""
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    answer = image.cache_folder() / "kvm"
    with contextlib.suppress(OSError):
        check_private(answer.parent, readable=True)
        return answer.read_text().strip() == "works"
    _log.info("trying KVM (once)")
    works = _boots([*_base(_KVM, guest), "-append", _KERNEL_OPTIONS])
    if works is None:
        _log.info("this machine is too busy to tell whether KVM works, so it will be tried again")
        return False
    with contextlib.suppress(OSError, CannotRun):
        make_private(answer.parent, readable=True)
        answer.write_text("works\n" if works else "fails\n")
    return works


def _boots(argv: Sequence[str]) -> bool | None:
    """Says whether a kernel without a root gets as far as its panic, or None if load kept it."""
    pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(argv, stdin=nothing, stdout=pipe, stderr=nothing) as probe:
        try:
            return b"Unable to mount root" in probe.communicate(timeout=_KVM_PROBE_S)[0]
        except subprocess.TimeoutExpired:
            return None if _waited_s(probe.pid) > _MOST_WAITING_S else False
        finally:
            probe.kill()


def _waited_s(pid: int) -> float:
    """Returns the time that a process's threads have waited for a CPU."""
    waited_ns = 0
    for accounts in Path(f"/proc/{pid}/task").glob("*/schedstat"):
        with contextlib.suppress(OSError):
            waited_ns += int(accounts.read_text().split()[1])
    return waited_ns / 1e9

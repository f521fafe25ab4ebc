"""`testbed doctor`."""

import os

from rich.console import Console
from rich.table import Table
from rich.text import Text

from testbed.cli.progress import show_logs
from testbed.linux import probes
from testbed.linux.journal import Journal
from testbed.linux.programs.cast import programs_needed
from testbed.model.commands import require
from testbed.model.errors import CannotRun
from testbed.vm import image, qemu

# Each kind of traffic, and whether it uses rxe.
_KINDS = dict.fromkeys(("roce", "iperf3", "ping", "exec"), False) | {
    "rxe": True,
    "exec, rdma": True,
}


def examine(prepare_vm: bool) -> int:
    """The exit status is 3 if nothing at all can run."""
    show_logs()
    fabric_lacks, rxe_lacks = probes.missing_for_fabric(), probes.missing_for_rxe()
    vm_problem = _vm_problem(prepare_vm)
    machine = Table.grid(padding=(0, 2))
    machine.add_column(style="bold", no_wrap=True)
    machine.add_row("Kernel", os.uname().release)
    machine.add_row("Fabric", _lacks(fabric_lacks))
    machine.add_row("Soft-RoCE", _lacks(rxe_lacks))
    machine.add_row("VM", Text(vm_problem, "red") if vm_problem else Text(_vm_state(), "green"))
    if Journal.any_exists():
        machine.add_row("Labs", "some exist: 'sudo testbed clean' removes those whose run has died")
    kinds = Table("Traffic", "Backend kernel runs it", box=None, pad_edge=False)
    runnable = 0
    for kind, uses_rxe in _KINDS.items():
        in_vm = fabric_lacks or (uses_rxe and rxe_lacks)
        problem = _missing(programs_needed([kind], uses_rxe)) or (in_vm and vm_problem)
        place = Text("in the VM" if in_vm else "on this machine", "green")
        kinds.add_row(kind, Text(f"no: {problem}", "red") if problem else place)
        runnable += not problem
    console = Console(highlight=False)
    console.print(machine, "", kinds, sep="\n")
    if fabric_lacks or rxe_lacks:
        console.print(
            "\nTo do without the VM, run as root on a kernel that has these modules, such as "
            "Debian's linux-image-amd64, or use the Vagrantfile."
        )
    return 0 if runnable else CannotRun.exit_status


def _lacks(missing: list[str]) -> Text:
    return Text(f"needs {', '.join(missing)}", "yellow") if missing else Text("ready", "green")


def _missing(programs: list[str]) -> str | None:
    try:
        for program in programs:
            require(program)
    except CannotRun as error:
        return str(error)
    return None


def _vm_problem(prepare: bool) -> str | None:
    try:
        qemu.check_available()
        if prepare:
            image.obtain()
    except CannotRun as error:
        return str(error)
    return None


def _vm_state() -> str:
    if guest := image.cached():
        speed = "KVM" if qemu.kvm_works(guest) else "an emulated CPU"
        return f"ready, with {image.kernel_package()} on {speed}"
    return f"its first run will fetch {image.kernel_package()}"

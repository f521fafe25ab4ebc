"""`testbed doctor`."""

import os

from rich.table import Table
from rich.text import Text

from testbed.cli.output import plain_console, show_logs
from testbed.core import compiled
from testbed.core.commands import SETUP_REMEDY, require
from testbed.core.errors import CannotRun
from testbed.linux import probes
from testbed.linux.journal import Journal
from testbed.verbs import isolation, library
from testbed.vm import image, kernels, qemu

_HERE = Text("on this machine", "green")
# Each kind of traffic, and whether it uses rxe.
_KINDS = dict.fromkeys(("roce", "iperf3", "ping", "exec"), False) | {
    "rxe": True,
    "exec, rdma": True,
    "mpi": True,
}


def examine(prepare_vm: bool) -> int:
    """Prints what can run where, and returns 3 if nothing at all can."""
    show_logs()
    lacks = {"kernel": probes.missing_for_fabric(), "hybrid": probes.missing_for_hybrid()}
    rxe_lacks, vm_problem = probes.missing_for_rxe(), _vm_problem(prepare_vm)
    machine = Table.grid(padding=(0, 2))
    machine.add_column(style="bold", no_wrap=True)
    machine.add_row("Kernel", os.uname().release)
    machine.add_row("Engine", _engine_state())
    shim_problem, has_namespaces = library.shim_problem(), bool(isolation.namespace_flags())
    machine.add_row("Shim", _shim_state(shim_problem, has_namespaces))
    machine.add_row("Fabric", _lacks(lacks["kernel"]))
    machine.add_row("Hybrid hosts", _lacks(lacks["hybrid"]))
    machine.add_row("Soft-RoCE", _lacks(rxe_lacks))
    machine.add_row("VM", Text(vm_problem, "red") if vm_problem else Text(_vm_state(), "green"))
    if Journal.any_exists():
        machine.add_row("Labs", "some exist: 'sudo testbed clean' removes those whose run has died")
    kinds = Table("Traffic", "Backend kernel", "hybrid", "sim", box=None, pad_edge=False)
    for kind, uses_rxe in _KINDS.items():
        problem = _missing(probes.programs_needed([kind], uses_rxe))
        live = (
            _place(problem, bool(missing or (uses_rxe and rxe_lacks)), bool(vm_problem))
            for missing in lacks.values()
        )
        on_sim: Text | str = _HERE if kind == "roce" else "never"
        if uses_rxe:
            lack = "it needs namespaces" if kind == "mpi" and not has_namespaces else None
            lack = "it needs the shim" if shim_problem else lack
            on_sim = _place(lack or _missing(library.tools_needed(kind)), False, False)
        kinds.add_row(kind, *live, on_sim)
    console = plain_console()
    console.print(machine, "", kinds, sep="\n")
    if lacks["kernel"] or rxe_lacks:
        console.print(
            "\nTo do without the VM, run as root on a kernel that has these modules, such as "
            "Debian's linux-image-amd64, or use the Vagrantfile."
        )
    return CannotRun.exit_status if compiled.is_stale() else 0


def _place(problem: str | None, needs_vm: bool, vm_is_broken: bool) -> Text:
    if problem or (needs_vm and vm_is_broken):
        return Text(f"no: {problem or 'it needs the VM'}", "red")
    return Text("in the VM", "green") if needs_vm else _HERE


def _engine_state() -> Text:
    if compiled.is_stale():
        return Text(f"compiled from other sources, so nothing can run: {SETUP_REMEDY}", "red")
    if compiled.is_compiled():
        return Text("compiled", "green")
    remedy = "install a C compiler and Python's headers, then install rdma-testbed again"
    return Text(f"interpreted, and many times slower: {remedy}", "yellow")


def _shim_state(problem: str | None, has_namespaces: bool) -> Text:
    if problem:
        return Text(f"sim can run no real programs, since {problem}", "yellow")
    if has_namespaces:
        return Text("ready", "green")
    return Text("ready, but namespaces are forbidden, so hosts share loopback", "yellow")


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
            qemu.prepare()
    except CannotRun as error:
        return str(error)
    return None


def _vm_state() -> str:
    if guest := image.cached():
        speed = "KVM" if qemu.kvm_works(guest) else "an emulated CPU"
        return f"ready, with Linux {guest.version} on {speed}"
    return f"its first run will fetch {kernels.package()}"

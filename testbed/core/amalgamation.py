"""Joins modules and their .pxd files into one pair, so that the C compiler can inline across them.

setup.py runs this file, so it imports nothing of the package.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from graphlib import TopologicalSorter
from itertools import product
from pathlib import Path

_CLASS = re.compile(r"^cdef class (\w+)(?:\((\w+)\))?:\n(?:(?:    .*)?\n)*", re.MULTILINE)
_C_METHOD = re.compile(r"^    cdef [^(\n]*\b(\w+)\(", re.MULTILINE)
_RETURNS_STATUS = re.compile(r"^    cp?def int (\w+)\(", re.MULTILINE)
_CONSTANTS = re.compile(r"^cdef (?!class)(\w+) ([\w, ]+)\n", re.MULTILINE)
_CIMPORT = re.compile(r"^from (\S+) cimport .*\n", re.MULTILINE)


def join(package: Path, parts: Sequence[Path], all_pxds: Iterable[Path]) -> tuple[str, str]:
    """Returns the joined module and its .pxd. The module takes the place of each of its parts."""
    trees = {_name_of(path): ast.parse(path.read_text()) for path in sorted(package.rglob("*.py"))}
    paths = {_name_of(path): path for path in parts}
    pxds = {name: path.with_suffix(".pxd").read_text() for name, path in paths.items()}
    _refuse_clashes(trees, pxds)
    # A part may import an interpreted module that imports another part, which must come before.
    needs = {name: sorted(_imported(name, tree) & trees.keys()) for name, tree in trees.items()}
    order = [name for name in TopologicalSorter(needs).static_order() if name in paths]
    direct = _direct_methods("".join(path.read_text() for path in all_pxds))
    code = "import sys, cython\n"
    code += f"sys.modules.update(dict.fromkeys({order}, sys.modules[__name__]))\n"
    for name in order:
        lines = _with_statuses(paths[name], trees[name], pxds[name])
        code += _as_part(lines, trees[name], paths, direct)
    declared = "".join(pxds[name] for name in order)
    declared = _CIMPORT.sub(lambda line: "" if line[1] in paths else line[0], declared)
    once = "".join(f"cdef {kind} {name}\n" for name, kind in _constants(declared).items())
    return code, _CONSTANTS.sub("", declared) + once


def _with_statuses(path: Path, tree: ast.Module, pxd: str) -> list[str]:
    """Returns a module's lines, with `return 0` where the .pxd has a method return a status.

    After a `void` method, C must call Python to learn whether it has raised.
    """
    lines, declared = path.read_text().splitlines(keepends=True), _RETURNS_STATUS.findall(pxd)
    for method in ast.walk(tree):
        if isinstance(method, ast.FunctionDef) and method.name in declared:
            for node in ast.walk(method):
                if isinstance(node, ast.Return) and node.value is None:
                    lines[node.lineno - 1] = lines[node.lineno - 1].replace("return", "return 0", 1)
    return lines


def _as_part(
    lines: list[str], tree: ast.Module, parts: Container[str], direct: Container[tuple[str, str]]
) -> str:
    """Drops a module's imports of other parts, and marks its `direct` methods as final."""
    for statement in reversed(tree.body):
        if isinstance(statement, ast.ImportFrom) and statement.module in parts:
            aliases = [f"{one.asname} = {one.name}\n" for one in statement.names if one.asname]
            lines[statement.lineno - 1 : statement.end_lineno] = aliases
        elif isinstance(statement, ast.ClassDef):
            for method in reversed(statement.body):
                if isinstance(method, ast.FunctionDef) and (statement.name, method.name) in direct:
                    lines.insert(method.lineno - 1, "    @cython.final\n")
    return "".join(lines)


def _name_of(path: Path) -> str:
    return ".".join(path.with_suffix("").parts)


def _imported(module: str, tree: ast.Module) -> set[str]:
    """Returns the full name of all that a module imports, and of the modules that hold it."""
    meanings = {meaning for _, meaning in _bindings(module, tree)}
    return (meanings | {meaning.rpartition(".")[0] for meaning in meanings}) - {module}


def _refuse_clashes(trees: dict[str, ast.Module], pxds: dict[str, str]) -> None:
    """The parts share one namespace, so a name must have the same value and C type in all."""
    meanings: dict[str, tuple[str, str]] = {}
    for module, pxd in pxds.items():
        types = _constants(pxd)
        for name, value in _bindings(module, trees[module]):
            meaning = f"{value} as {types[name]}" if name in types else value
            first, first_module = meanings.setdefault(name, (meaning, module))
            if meaning != first:
                raise ValueError(
                    f"{first_module} and {module} are compiled as one module, but '{name}' is "
                    f"{first} in one and {meaning} in the other: rename it, or declare it alike"
                )


def _bindings(module: str, tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Yields each name that a module binds, with the full name of what it stands for."""
    for statement in tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            origin = getattr(statement, "module", "")
            yield from ((one.asname or one.name, f"{origin}.{one.name}") for one in statement.names)
        elif isinstance(statement, ast.ClassDef | ast.FunctionDef):
            yield statement.name, f"{module}.{statement.name}"
        else:
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    yield node.id, f"{module}.{node.id}"


def _constants(pxd: str) -> dict[str, str]:
    """Returns the C type of each variable that a .pxd declares."""
    return {name: line[1] for line in _CONSTANTS.finditer(pxd) for name in line[2].split(", ")}


def _direct_methods(pxds: str) -> set[tuple[str, str]]:
    """Returns the class and name of each `cdef` method that has no part in an override."""
    parents, methods = defaultdict(set), defaultdict(set)  # Two packages may share a class's name.
    for found in _CLASS.finditer(pxds):
        parents[found[1]].add(found[2] or "object")
        methods[found[1]].update(_C_METHOD.findall(found[0]))
    direct = {(name, method) for name in methods for method in methods[name]}
    for name in [*methods]:
        ancestors = [*parents[name]]
        for ancestor in ancestors:
            ancestors += parents[ancestor].difference(ancestors)
            direct -= set(product((name, ancestor), methods[name] & methods[ancestor]))
    return direct

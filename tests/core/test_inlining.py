"""Inlining marked methods in Cython's C, which must not change what any call does."""

import subprocess
import sys
import sysconfig

import pytest
from support import need

from testbed.core.inlining import inline_marked_methods

MODULE = """
class Base:
    def size(self, extra):
        if extra < 0:
            raise ValueError(extra)
        return 1 + extra

    def weight(self):
        return 10

class Marked(Base):
    def size(self, extra):
        return 100 + Base.size(self, extra)

class Unmarked(Base):
    def size(self, extra):
        return 2

class Heir(Marked):
    pass

class Caller:
    def total(self, one, extra):
        return one.size(extra) + one.weight()
"""
PXD = """
cdef class Base:
    cdef int size(self, int extra) except -1  # inline
    cpdef int weight(self) except -1  # inline

cdef class Marked(Base):
    cdef int size(
        self, int extra
    ) except -1  # inline

cdef class Unmarked(Base):
    cdef int size(self, int extra) except -1

cdef class Heir(Marked):
    pass

cdef class Caller:
    cpdef int total(self, Base one, int extra) except -1  # flatten
"""
PROGRAM = """
from sample import *

class InPython(Base):
    def weight(self):
        return 20

print(Caller().total({}(), {}))
"""


def build(folder, code):
    (folder / "sample.c").write_text(code)
    headers = sysconfig.get_path("include")
    command = [need("cc"), "-shared", "-fPIC", "-I", headers, "sample.c", "-o", "sample.so"]
    subprocess.run(command, cwd=folder, check=True)
    return folder


def total(folder, kind, extra=0):
    command = [sys.executable, "-c", PROGRAM.format(kind, extra)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def inlined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    (folder / "sample.py").write_text(MODULE)
    (folder / "sample.pxd").write_text(PXD)
    subprocess.run([sys.executable, "-m", "cython", "-3", "sample.py"], cwd=folder, check=True)
    return inline_marked_methods((folder / "sample.c").read_text(), "sample", PXD)


def test_each_class_keeps_its_own_methods_and_errors(inlined, tmp_path):
    build(tmp_path, inlined)
    expected = {"Base": 11, "Marked": 111, "Heir": 111, "Unmarked": 12, "InPython": 21}
    assert {kind: int(total(tmp_path, kind).stdout) for kind in expected} == expected
    assert total(tmp_path, "Marked", -5).stderr.endswith("ValueError: -5\n")


def test_the_copies_are_called_and_only_for_their_own_classes(inlined, tmp_path):
    """It fails if a new Cython writes its calls otherwise, which would only slow the engine."""
    before, found, after = inlined.rpartition("(1 + __pyx_v_extra)")  # A copy follows its original.
    assert found
    build(tmp_path, before + "5" + after)
    expected = {"Base": 15, "Marked": 115, "Heir": 115, "Unmarked": 12}
    assert {kind: int(total(tmp_path, kind).stdout) for kind in expected} == expected

"""Joining a package's compiled modules into one."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

from testbed.core.amalgamation import join

BASE = (
    "class Base:\n    def size(self):\n        return 1\n\n    def kept(self):\n        return 2\n"
)
BASE_PXD = "cdef class Base:\n    cdef int size(self)\n    cdef int kept(self)\n"


@pytest.fixture
def joined(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def joined(**files):
        for name, text in files.items():
            path = Path(name.replace("__", "/").replace("_", "."))
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        parts = sorted(pxd.with_suffix(".py") for pxd in Path("p").glob("*.pxd"))
        return join(Path("p"), parts, Path().rglob("*.pxd"))

    return joined


def test_parts_follow_what_they_import_even_through_an_interpreted_module(joined, monkeypatch):
    code, _ = joined(
        p__a_py="from p import plain\nfrom p.z import Z as ONE\nA = plain.B + ONE\n",
        p__a_pxd="",
        p__plain_py="from p.z import Z\nB = Z + 1\n",
        p__z_py="Z = 1\n",
        p__z_pxd="",
    )
    monkeypatch.syspath_prepend(".")
    module, before = ModuleType("p._joined"), set(sys.modules)
    sys.modules["p._joined"] = module
    try:
        exec(code, vars(module))
        assert sys.modules["p.a"] is sys.modules["p.z"] is module
    finally:
        for name in [
            name for name in sys.modules if name not in before and name[:2] in ("p", "p.")
        ]:
            del sys.modules[name]
    assert module.A == 3


def test_a_method_that_another_package_overrides_is_not_final(joined):
    code, _ = joined(
        p__a_py=BASE,
        p__a_pxd=BASE_PXD,
        q__b_pxd="cdef class Middle(Base):\n    pass\n",
        q__c_pxd="cdef class Last(Middle):\n    cdef int size(self)\n",
    )
    assert re.findall(r"@cython.final\n    def (\w+)", code) == ["kept"]


def test_a_method_that_the_pxd_gives_a_status_returns_one(joined):
    body = "(self):\n        if self:\n            return  # returns early\n"
    code, _ = joined(
        p__a_py=f"class A:\n    def checked{body}\n    def plain{body}",
        p__a_pxd="cdef class A:\n    cdef int checked(self) except -1\n    cdef void plain(self)\n",
    )
    assert re.findall("return .*", code) == ["return 0  # returns early", "return  # returns early"]


def test_a_constant_is_declared_once_and_parts_are_not_cimported(joined):
    _, pxd = joined(
        p__a_py="from math import pi\n" + BASE,
        p__a_pxd="cdef double pi\n" + BASE_PXD,
        p__b_py="from math import e, pi\n",
        p__b_pxd="from p.a cimport Base\ncdef double e, pi\n",
    )
    assert pxd == BASE_PXD + "cdef double pi\ncdef double e\n"


@pytest.mark.parametrize(
    ("other", "declared"),
    [("pi = 3\n", "cdef double pi\n"), ("from math import pi\n", ""), ("def pi(): pass\n", "")],
)
def test_a_name_with_two_meanings_is_refused(joined, other, declared):
    with pytest.raises(ValueError, match=r"p\.a and p\.b are compiled as one module, but 'pi'"):
        joined(
            p__a_py="from math import pi\n",
            p__a_pxd="cdef double pi\n",
            p__b_py=other,
            p__b_pxd=declared,
        )

"""Inlines the methods that every packet runs, in the C that Cython makes of a joined module.

Cython calls a method through a vtable, which a C compiler cannot see through. So each method that
its .pxd marks `# inline` gets a copy. The copies, and the methods marked `# flatten`, call a copy
wherever the vtable names its original. Any other call stays as it was.

setup.py runs this file, so it imports nothing of the package.
"""

import re
from collections.abc import Iterator

_CLASS = re.compile(r"^cdef class (\w+).*\n(?:(?:    .*)?\n)*", re.MULTILINE)
_MARK = re.compile(r"^    cp?def [^(\n]*\b(\w+)\([^)]*\).*# (inline|flatten)$", re.MULTILINE)

_PARENT = re.compile(r"__pyx_vtable_(\w+)\.__pyx_base = \*__pyx_vtabptr_(\w+);")
_FUNCTION = re.compile(
    r"^static (?P<signature>[^(\n]*\b(?P<name>__pyx_f_\w+)\(.*\)) \{\n(?:.*\n)*?\}\n", re.MULTILINE
)
_METHOD = r"->(?:__pyx_base\.)*(?P<method>\w+)"
_VIRTUAL_CALL = re.compile(
    rf"(?P<slot>\(\(struct __pyx_vtabstruct_(?P<owner>\w+) \*\)[\w.>-]+__pyx_vtab\){_METHOD})\("
)
_BASE_CALL = re.compile(rf"__pyx_vtabptr_(?P<owner>\w+){_METHOD}\(")
_DIRECT_CALL = re.compile(r"\b(__pyx_f_\w+)\(")
_PXD_FUNCTION = re.compile(r"^static CYTHON_INLINE (?=[^(\n]*\b__pyx_f_)", re.MULTILINE)
# A `cpdef` method starts by looking for an override in Python. A copy's caller has ruled one out.
_LOOKS_FOR_OVERRIDE, _DOES_NOT_LOOK = "if (unlikely(__pyx_skip_dispatch)) ;", "if (1) ;"
_START_OF_FUNCTIONS = "/* #### Code section: module_code ### */\n"

_INLINE = "static inline __attribute__((always_inline)) "
# Each CALL tries so many originals, and then calls the vtable's slot. `fits` is one of the first
# two macros: a class written in Python has its base's vtable, but may override a `cpdef` method.
_MACROS = """
#define ANY_CLASS(self) 1
#define COMPILED_CLASS(self) !(Py_TYPE(self)->tp_flags & Py_TPFLAGS_HEAPTYPE)
#define CALL_1(slot, fits, first, self, ...) \\
  (likely((void *)(slot) == first && fits(self)) ? first##_copy((void *)(self), ##__VA_ARGS__) \\
                                                 : (slot)(self, ##__VA_ARGS__))
#define CALL_2(slot, fits, first, second, self, ...) \\
  ((void *)(slot) == first && fits(self) ? first##_copy((void *)(self), ##__VA_ARGS__) \\
                                         : CALL_1(slot, fits, second, self, ##__VA_ARGS__))
"""


def inline_marked_methods(code: str, module: str, pxd: str) -> str:
    """Rewrites the C of a module, given its dotted name and its .pxd."""
    classes, prototypes = _Classes(code, module, pxd), [_MACROS]

    def rewritten(function: re.Match[str]) -> str:
        mark = classes.marks.get(function["name"])
        if mark != "inline":
            return classes.calling_copies(function[0]) if mark else function[0]
        prototypes.append(f"{_INLINE}{classes.calling_copies(function['signature'])};\n")
        copy = classes.calling_copies(function[0].removeprefix("static "))
        return function[0] + _INLINE + copy.replace(_LOOKS_FOR_OVERRIDE, _DOES_NOT_LOOK)

    declarations, heading, definitions = code.partition(_START_OF_FUNCTIONS)
    definitions = _FUNCTION.sub(rewritten, definitions)
    return _PXD_FUNCTION.sub(_INLINE, declarations + "".join(prototypes) + heading + definitions)


class _Classes:
    """A module's classes and their methods, by their names in C."""

    def __init__(self, code: str, module: str, pxd: str) -> None:
        self._prefix = "".join(f"{len(part)}{part}_" for part in module.split("."))
        self._parents = dict(_PARENT.findall(code))
        self._functions = {function["name"]: function[0] for function in _FUNCTION.finditer(code)}
        self._declared = {self._prefix + found[1]: found[0] for found in _CLASS.finditer(pxd)}
        self.marks = {
            self._function(owner, method): mark
            for owner, declaration in self._declared.items()
            for method, mark in _MARK.findall(declaration)
        }

    def calling_copies(self, code: str) -> str:
        """Returns the code with copies named in place of their originals, also in a signature."""
        code = _BASE_CALL.sub(self._base_call, code)
        return _VIRTUAL_CALL.sub(self._virtual_call, _DIRECT_CALL.sub(self._direct_call, code))

    def _base_call(self, call: re.Match[str]) -> str:
        function = self._inherited(call["owner"], call["method"])
        return f"{function}(" if function else call[0]

    def _direct_call(self, call: re.Match[str]) -> str:
        return f"{call[1]}_copy(" if self.marks.get(call[1]) == "inline" else call[0]

    def _virtual_call(self, call: re.Match[str]) -> str:
        """Tries the first two copies that the object's class, or a subclass, may have."""
        subclasses = [one for one in self._declared if call["owner"] in self._lineage(one)]
        possible = dict.fromkeys(self._inherited(one, call["method"]) for one in subclasses)
        copied = [function for function in possible if self.marks.get(function) == "inline"][:2]
        if not copied:
            return call[0]
        is_cpdef = any(_LOOKS_FOR_OVERRIDE in self._functions[function] for function in copied)
        fits = "COMPILED_CLASS" if is_cpdef else "ANY_CLASS"
        return f"CALL_{len(copied)}({call['slot']}, {fits}, {', '.join(copied)}, "

    def _inherited(self, owner: str, method: str) -> str:
        """Returns the function that a class has for a method, if it is in this module."""
        functions = (self._function(ancestor, method) for ancestor in self._lineage(owner))
        return next((function for function in functions if function in self._functions), "")

    def _lineage(self, owner: str) -> Iterator[str]:
        while owner:
            yield owner
            owner = self._parents.get(owner, "")

    def _function(self, owner: str, method: str) -> str:
        name = owner.removeprefix(self._prefix)
        return f"__pyx_f_{self._prefix}{len(name)}{name}_{method}"

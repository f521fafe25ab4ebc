"""Compiles the engine, and the shim that runs real programs on sim.

Without a compiler the engine runs interpreted, and real programs need a live backend.
"""

import gc
import os
import platform
import re
import runpy
import shlex
import subprocess
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Command, Extension, find_namespace_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

ENGINE = Path("testbed/engine")
VERBS = Path("testbed/verbs")
COMPILED = runpy.run_path("testbed/core/compiled.py")
JOIN = runpy.run_path("testbed/core/amalgamation.py")["join"]
INLINE = runpy.run_path("testbed/core/inlining.py")["inline_marked_methods"]
JOINED_SOURCES = Path("build/joined")
SHIPPED = {"testbed._shipped.scenarios": "scenarios", "testbed._shipped.traffic": "traffic"}
DIRECTIVES = {
    "annotation_typing": False,  # The .pxd files alone give C types.
    "auto_pickle": False,
    "binding": False,
    "boundscheck": False,  # The tests also run interpreted, where every index is checked.
    "infer_types": True,
    "initializedcheck": False,
    "language_level": 3,
}
# Fused multiply-adds round differently, and the results must equal the interpreter's.
FLAGS = ["-g0", "-ffp-contract=off", "-fno-stack-protector", "-fno-plt", "-w"]
# By default gcc stops inlining reference counts into a function that has grown by inlining.
FLAGS += ["--param=large-function-growth=1000"]
# The helpers that Cython would otherwise repeat in each module.
RUNTIME = "testbed.engine._cython_runtime"
# The start of a C function that is not a `cdef` or `cpdef` body, a constructor, a type's slot
# or an inline helper.
COLD_FUNCTION = re.compile(
    r"^static (?!CYTHON_INLINE)(?=[^(=\n]*\b__(?!pyx_f_|pyx_tp_|\w+__init__)[pP]yx_\w+\()",
    re.MULTILINE,
)
UNOPTIMISED = 'static __attribute__((optimize("O0"))) '
# Lazy binding is not safe in a signal handler, and pthread_cancel unwinds through the shim.
SHIM_FLAGS = ["-std=gnu11", "-O2", "-shared", "-fPIC", "-fexceptions", "-Wl,-z,now"]
SHIM_WARNINGS = ["-Wall", "-Wextra", "-Wno-unused-parameter"]


def write_if_changed(path: Path, text: str) -> None:
    """A file that is the same keeps its date, and is not compiled again."""
    if not path.exists() or path.read_text("utf-8") != text:
        path.write_text(text, "utf-8")


def tuned_for_gcc(source: Path, module: Extension) -> Path:
    """Inlines what every packet runs, and leaves unoptimised the four fifths that none runs."""
    code = COLD_FUNCTION.sub(UNOPTIMISED, source.read_text("utf-8"))
    if module.name.endswith(COMPILED["JOINED"]):
        code = INLINE(code, module.name, Path(module.sources[0]).with_suffix(".pxd").read_text())
    tuned = source.with_suffix(".tuned.c")
    write_if_changed(tuned, code)
    return tuned


def joined(package: Path, parts: list[Path]) -> Path:
    """Writes a package's compiled modules as one."""
    source = JOINED_SOURCES / package / f"{COMPILED['JOINED']}.py"
    source.parent.mkdir(parents=True, exist_ok=True)
    code, pxd = JOIN(package, parts, Path("testbed").rglob("*.pxd"))
    write_if_changed(source, code)
    write_if_changed(source.with_suffix(".pxd"), pxd)
    return source


def modules_to_compile() -> dict[Path, Path]:
    """Returns the source of each extension module, by the module's place in the package."""
    sources = {source.with_suffix(""): source for source in COMPILED["sources"](ENGINE)}
    for init in sorted(Path("testbed").rglob("__init__.py")):
        if "load_joined(" in init.read_text():
            parts = [s for s in sources.values() if init.parent in s.parents and s.suffix == ".py"]
            sources = {module: source for module, source in sources.items() if source not in parts}
            sources[init.with_name(COMPILED["JOINED"])] = joined(init.parent, parts)
    return sources


def flags_for(module: Path) -> list[str]:
    """-O2 takes half as long again to compile as -O1, so only the engine's core gets it."""
    return [*FLAGS, "-O2" if ENGINE in module.parents else "-O1"]


def build_shim(folder: Path, *flags: str) -> None:
    compiler = shlex.split(os.environ.get("CC", "cc"))
    digest = f'-DSOURCES_DIGEST="{COMPILED["digest_of_shim"](VERBS)}"'
    sources, shim = sorted(VERBS.glob("shim/*.c")), folder / COMPILED["SHIM_FILE"]
    folder.mkdir(parents=True, exist_ok=True)
    options = [*SHIM_FLAGS, *SHIM_WARNINGS, *flags, digest]
    subprocess.run([*compiler, *options, *sources, "-o", shim], check=True)


def remove_libraries(package: Path) -> None:
    for library in package.rglob("*.so"):
        library.unlink()


class BuildShim(Command):
    description = "build the shim alone, in place, with warnings as errors"
    user_options = []  # noqa: RUF012

    def initialize_options(self) -> None:
        pass

    finalize_options = initialize_options

    def run(self) -> None:
        build_shim(VERBS, "-Werror")


class AllOrNothing(build_ext):
    """A compiled module needs those that it uses to be compiled too."""

    def build_extensions(self) -> None:
        """Cython takes long, so it waits until there is known to be a compiler for its output."""
        with tempfile.TemporaryDirectory() as scratch:
            trial = Path(scratch, "trial.c")
            trial.write_text("#include <Python.h>\n")
            self.compiler.compile([str(trial)], output_dir=scratch)
        gc.set_threshold(100_000)  # Cython makes many objects, and keeps most of them.
        made = cythonize(
            self.extensions,
            build_dir="build/c",
            compiler_directives=DIRECTIVES,
            include_path=[".", str(JOINED_SOURCES)],
            shared_utility_qualified_name=RUNTIME,
            quiet=True,
        )
        for extension, in_c in zip(self.extensions, made, strict=True):
            tuned = tuned_for_gcc(Path(in_c.sources[0]), extension)
            extension.sources, extension.depends = [str(tuned)], in_c.depends
        super().build_extensions()

    def run(self) -> None:
        self.parallel = os.cpu_count() or 1
        in_place = self.inplace or self.editable_mode
        folder = ENGINE if in_place else Path(self.build_lib, ENGINE)
        remove_libraries(folder.parent)  # A module that is no longer built must not linger.
        try:
            super().run()
        except (BaseError, CCompilerError) as error:
            self.warn(f"the engine will run interpreted, since it could not be compiled: {error}")
            self.extensions = []
            remove_libraries(folder.parent)
        else:
            (folder / COMPILED["STAMP"]).write_text(COMPILED["digest_of_sources"](ENGINE))
        try:
            if platform.machine() == "x86_64":
                build_shim(folder.with_name(VERBS.name))
        except (OSError, subprocess.CalledProcessError) as error:
            self.warn(f"sim will run no real programs, since the shim was not built: {error}")


extensions = [
    Extension(".".join(module.parts), [str(source)], extra_compile_args=flags_for(module))
    for module, source in modules_to_compile().items()
]
extensions.append(Extension(RUNTIME, [], extra_compile_args=[*FLAGS, "-O1"]))
setup(
    packages=[*find_namespace_packages(include=["testbed", "testbed.*"]), *SHIPPED],
    package_dir={"testbed": "testbed", **SHIPPED},
    # Every file ships, except what an in-place build left.
    package_data={"": ["*"], "testbed._shipped.scenarios": ["**/*"]},
    exclude_package_data={"": ["*.so", COMPILED["STAMP"]]},
    ext_modules=extensions,
    cmdclass={"build_ext": AllOrNothing, "build_shim": BuildShim},
)

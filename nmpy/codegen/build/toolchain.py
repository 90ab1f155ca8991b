"""Finds a C compiler, and the flags that make it build an extension module."""

import os
import shlex
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from nmpy.common.errors import Diagnostic, RunError

# IEEE arithmetic without fused multiply-adds, so that every CPU gives the same digits.
# The loops over tangents are too short to gain from vector instructions.
_FLAGS = ("-shared", "-O2", "-g0", "-w", "-fno-math-errno", "-ffp-contract=off", "-fno-tree-vectorize")


@dataclass(frozen=True)
class CCompiler:
    """A C compiler's command line. Its repr is part of the kernel cache key."""

    command: tuple[str, ...]
    fingerprint: tuple[int, int]  # size and modification time of the executable, which identify its version

    def build_command(self, source: Path, library: Path) -> list[str]:
        """Return the command that compiles the C file `source` to the extension module `library`."""
        include = f"-I{sysconfig.get_path('include')}"
        return [*self.command, *_FLAGS, include, str(source), "-o", str(library), *_list_platform_flags()]


def find_compiler() -> CCompiler:
    """Return the compiler that CC names; else Python's, one on PATH, or that of the ziglang package.

    Raises RunError if there is none.
    """
    configured = os.environ.get("CC")
    for candidate in (
        [configured] if configured else [sysconfig.get_config_var("CC") or "cc", "cc", "gcc", "clang"]
    ):
        program, *options = shlex.split(candidate, posix=os.name == "posix")
        if path := shutil.which(program):
            return CCompiler((path, *options), _read_fingerprint(path))
    if configured:
        raise RunError(
            Diagnostic(f"there is no C compiler {configured}", hint="Correct or unset the variable CC.")
        )
    if (zig := find_spec("ziglang")) and zig.origin:
        return CCompiler((sys.executable, "-m", "ziglang", "cc"), _read_fingerprint(zig.origin))
    hint = (
        "Run `pip install ziglang`, or install gcc or clang "
        "(Debian: `apt install gcc`; macOS: `xcode-select --install`)."
    )
    raise RunError(Diagnostic("a C compiler is needed to build the model, and none was found", hint=hint))


def _read_fingerprint(path: str) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_size, status.st_mtime_ns


def _list_platform_flags() -> list[str]:
    if sys.platform == "win32":
        return [
            f"-L{Path(sys.base_prefix, 'libs')}",
            f"-lpython{sysconfig.get_config_var('VERSION')}",
            "-DMS_WIN64",
        ]
    if sys.platform == "darwin":
        return ["-fPIC", "-undefined", "dynamic_lookup"]
    return ["-fPIC", "-lm"]

"""Builds one kernel in a directory: runs the code generator, Cython and the C compiler."""

import subprocess
import sys
from pathlib import Path

from nmpy.codegen.build.toolchain import CCompiler
from nmpy.common.errors import Diagnostic, RunError
from nmpy.engine.core.layout import KernelLayout
from nmpy.model.ir.nodes import Code
from nmpy.model.kinetics.compartments import Kinetics

_PACKAGE_DIRECTORY = Path(__file__).parent
_MAX_OUTPUT_LENGTH = 2000  # characters of a tool's output in an error message


def build_kernel(
    code: Code, kinetics: Kinetics | None, with_theta_tangents: bool, library: Path, compiler: CCompiler
) -> KernelLayout:
    """Write the extension module `library`, with its sources beside it, and return its layout.

    The module name is the stem of `library`. Raises RunError if Cython or `compiler` fails.
    """
    source = library.with_suffix(".pyx")
    command = [
        sys.executable,
        "-P",
        str(_PACKAGE_DIRECTORY / "translator.py"),
        str(source),
        str(_PACKAGE_DIRECTORY.parents[2]),
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as cython:
        try:
            from nmpy.codegen.emit.generator import generate_kernel  # imports SymPy while Cython starts

            text, layout = generate_kernel(code, kinetics, with_theta_tangents=with_theta_tangents)
            tool_output, _ = cython.communicate(text.encode())
        finally:
            cython.kill()
    if cython.returncode:
        raise _make_build_error("Cython", tool_output)
    arguments = compiler.build_command(source.with_suffix(".c"), library)
    compiled = subprocess.run(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    if compiled.returncode:
        hint = "Python's header files must be installed (Debian: python3-dev). CC names another compiler."
        raise _make_build_error("the C compiler", compiled.stdout, hint)
    return layout


def _make_build_error(tool: str, output: bytes, hint: str = "") -> RunError:
    tool_output = output.decode(errors="replace").strip()[-_MAX_OUTPUT_LENGTH:]
    return RunError(Diagnostic(f"{tool} could not build the model:\n{tool_output}", hint=hint))

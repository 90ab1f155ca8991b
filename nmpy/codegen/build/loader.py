"""Loads a model's kernel from this process or from the cache, and builds it on a cache miss."""

import importlib.util
import sys
import sysconfig
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from nmpy.codegen.build.cache import (
    LIBRARY_SUFFIX,
    KernelCacheEntry,
    compute_digest,
    find_entry,
    prune_cache,
    store_entry,
)
from nmpy.codegen.build.toolchain import CCompiler, find_compiler
from nmpy.common.errors import Diagnostic, InputError, RunError
from nmpy.common.user_cache import create_cache_directory
from nmpy.engine.core.layout import CompiledModel
from nmpy.model.ir.nodes import Code
from nmpy.model.kinetics.compartments import Kinetics

_LOCK_TIMEOUT_SECONDS = 120
_GENERATOR_DEPENDENCIES = ("engine/core/kernel.pxd", "engine/core/layout.py", "model/ir/tree.py")

_model_locks: dict[str, threading.Lock] = {}
_loaded_models: dict[str, CompiledModel] = {}


def compile_model(
    code: Code, kinetics: Kinetics | None, *, with_theta_tangents: bool = False
) -> CompiledModel:
    """Return the kernel of a model; `kinetics` is None for $PRED.

    An ordinary kernel differentiates by the ETAs, by NONMEM's rules. `with_theta_tangents` gives a separate
    kernel with the true derivatives by both ETAs and THETAs.

    Thread-safe; different models compile concurrently. Equal models share one kernel, which stays loaded
    until the process exits. Raises InputError for code that cannot be compiled, and RunError if the compiler
    or the cache directory is unusable.
    """
    try:
        model_key = _make_model_key(code, kinetics, with_theta_tangents)
        with _model_locks.setdefault(model_key, threading.Lock()):  # setdefault is atomic
            if model_key not in _loaded_models:
                _loaded_models[model_key] = _load_kernel(model_key, code, kinetics, with_theta_tangents)
            return _loaded_models[model_key]
    except RecursionError:
        hint = "Split its longest expression or its longest chain of ELSE IF."
        raise InputError(Diagnostic("the code is nested too deeply to compile", hint=hint)) from None
    except OSError as error:
        hint = "NMPY_CACHE sets the cache directory for compiled models."
        raise RunError(Diagnostic(f"the model cannot be compiled: {error}", hint=hint)) from error


def _make_model_key(code: Code, kinetics: Kinetics | None, with_theta_tangents: bool) -> str:
    """Return a text of all model inputs of the kernel. A statement's repr omits its position."""
    kinetics = kinetics and replace(kinetics, relative_tolerance=0, absolute_tolerance=0)
    return repr((code, kinetics, with_theta_tangents))


def _load_kernel(
    model_key: str, code: Code, kinetics: Kinetics | None, with_theta_tangents: bool
) -> CompiledModel:
    compiler = find_compiler()
    platform = repr((sys.version, sysconfig.get_platform(), compiler))
    name = "kernel_" + compute_digest(model_key.encode(), platform.encode(), *_read_generator_sources())
    directory = create_cache_directory("kernels")
    entry = find_entry(directory, name) or _build_entry(
        code, kinetics, with_theta_tangents, compiler, directory, name
    )
    return CompiledModel(entry.layout, _import_kernel_address(name, entry.library))


@cache
def _read_generator_sources() -> list[bytes]:
    """Return the sources that determine a kernel: the generator, the compiler flags and the engine ABI."""
    package = Path(__file__).parents[1]
    dependencies = [package.parent / name for name in _GENERATOR_DEPENDENCIES]
    return [
        path.read_bytes()
        for path in (*sorted(package.rglob("*.py")), *sorted(package.rglob("*.pxd")), *dependencies)
    ]


def _build_entry(
    code: Code,
    kinetics: Kinetics | None,
    with_theta_tangents: bool,
    compiler: CCompiler,
    directory: Path,
    name: str,
) -> KernelCacheEntry:
    from tempfile import TemporaryDirectory

    from filelock import FileLock

    from nmpy.codegen.build.builder import build_kernel

    with ExitStack() as stack:
        # Concurrent runs wait for one build. Without the lock they only duplicate it.
        with suppress(OSError, NotImplementedError):
            stack.enter_context(FileLock(directory / f"{name}.lock", timeout=_LOCK_TIMEOUT_SECONDS))
        if entry := find_entry(directory, name):
            return entry
        prune_cache(directory)
        build_directory = stack.enter_context(TemporaryDirectory(dir=directory))
        library = Path(build_directory, name + LIBRARY_SUFFIX)
        layout = build_kernel(code, kinetics, with_theta_tangents, library, compiler)
        return store_entry(directory, name, KernelCacheEntry(library, layout))


def _import_kernel_address(name: str, library: Path) -> int:
    """Python never unloads an extension module, so the address stays valid."""
    spec = importlib.util.spec_from_file_location(name, library)
    assert spec is not None and spec.loader is not None
    try:
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except ImportError as error:  # as on a file system that is mounted noexec
        raise OSError(str(error)) from error
    return int(module.address)

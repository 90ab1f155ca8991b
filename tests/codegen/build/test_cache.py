"""The kernel cache, accessed from separate processes."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from codegen.kernel_driver import make_problem

from nmpy.codegen import compile_model
from nmpy.codegen.build import cache as kernel_cache
from nmpy.codegen.build import toolchain
from nmpy.common.errors import RunError

MODEL = "$PRED\nY=THETA(1)*EXP(ETA(1))+EPS(1)"
SCRIPT = f"""
import sys
from codegen.kernel_driver import KernelDriver, make_problem
driver = KernelDriver(make_problem({MODEL!r}))
driver.theta[0] = 7
driver.run_routines("error")
heavy = {{"sympy", "Cython", "setuptools", "scipy"}} & set(sys.modules)
print(driver.get_dual("Y")[0], driver.layout, *sorted(heavy), sep="\\n")
"""
EXPECTED_Y = "7.0"


def run_script(cache):
    """Return the value of Y, the layout, and the names of the slow-to-import libraries that were loaded."""
    environment = os.environ | {"NMPY_CACHE": str(cache)}
    command, tests = [sys.executable, "-c", SCRIPT], Path(__file__).parents[2]
    return subprocess.check_output(command, cwd=tests, env=environment, text=True, timeout=300).splitlines()


@pytest.fixture(scope="module")
def concurrent_runs(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    with ThreadPoolExecutor(8) as pool:
        return cache, list(pool.map(run_script, [cache] * 8))


def test_eight_runs_share_one_build_and_leave_only_files(concurrent_runs):
    cache, results = concurrent_runs
    assert {tuple(result[:2]) for result in results} == {(EXPECTED_Y, results[0][1])}
    assert sum("sympy" in result for result in results) == 1
    assert all(path.is_file() for path in (cache / "kernels").iterdir())


def test_a_cached_kernel_has_the_same_layout_and_needs_no_heavy_library(concurrent_runs):
    cache, results = concurrent_runs
    assert run_script(cache) == results[0][:2]


@pytest.mark.parametrize("pattern", ["*.layout", "*-*"])
def test_a_corrupt_entry_is_rebuilt(concurrent_runs, tmp_path, pattern):
    cache = shutil.copytree(concurrent_runs[0], tmp_path / "copy")
    for path in (cache / "kernels").glob(pattern):
        path.write_bytes(path.read_bytes()[:-100])
    assert run_script(cache) == [*concurrent_runs[1][0][:2], "sympy"]


def test_pruning_removes_the_least_recently_used_paths(concurrent_runs, tmp_path, monkeypatch):
    directory = shutil.copytree(concurrent_runs[0] / "kernels", tmp_path / "kernels")
    (layout,) = directory.glob("*.layout")
    for path in directory.iterdir():
        os.utime(path, (1, 1))
    (directory / "killed" / "build").mkdir(parents=True)
    (directory / "unused.layout").touch()
    for name in ("killed", "unused.layout"):
        os.utime(directory / name, (2, 2))
    entry = kernel_cache.find_entry(directory, layout.stem)
    monkeypatch.setattr(kernel_cache, "MAX_FILE_COUNT", 2)
    kernel_cache.prune_cache(directory)
    assert set(directory.iterdir()) == {layout, entry.library}


def test_equal_code_shares_a_kernel_regardless_of_position():
    first, second = make_problem(MODEL), make_problem(f"\n\n{MODEL} ; moved", thetas=2, items="AGE")
    assert compile_model(first.code, None) is compile_model(second.code, None)


def test_different_models_compile_concurrently(tmp_path, monkeypatch):
    both_building = threading.Barrier(2, timeout=30)

    def build_kernel(*_):
        both_building.wait()
        raise RuntimeError("both builds started")

    monkeypatch.setenv("NMPY_CACHE", str(tmp_path))
    monkeypatch.setattr("nmpy.codegen.build.builder.build_kernel", build_kernel)
    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(compile_model, make_problem(MODEL + term).code, None) for term in ("+2", "+3")]
    assert [str(future.exception()) for future in futures] == ["both builds started"] * 2


@pytest.mark.skipif(os.name != "posix", reason="permission bits")
def test_the_cache_is_private(concurrent_runs, tmp_path, monkeypatch):
    assert (concurrent_runs[0] / "kernels").stat().st_mode & 0o777 == 0o700
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels").chmod(0o777)
    monkeypatch.setenv("NMPY_CACHE", str(tmp_path))
    with pytest.raises(RunError, match="mode 777; expected owner"):
        compile_model(make_problem(MODEL + "+1").code, None)


def test_an_unusable_cache_error_names_the_environment_variable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NMPY_CACHE", str(tmp_path / "file"))
    with pytest.raises(RunError, match="NMPY_CACHE"):
        compile_model(make_problem(MODEL + "+1").code, None)


def test_ziglang_is_the_fallback_compiler(tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(shutil, "which", lambda _: None)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    with pytest.raises(RunError, match="pip install ziglang"):
        toolchain.find_compiler()
    (tmp_path / "site" / "ziglang").mkdir(parents=True)
    (tmp_path / "site" / "ziglang" / "__init__.py").touch()
    sys.path.append(str(tmp_path / "site"))
    assert toolchain.find_compiler().command == (sys.executable, "-m", "ziglang", "cc")

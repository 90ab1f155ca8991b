"""Shared benchmark utilities: configuration, timed subprocesses and Markdown tables."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

NMPY = (sys.executable, "-m", "nmpy")
WORKLOADS = ("w1", "w2", "w3", "w4")
_WORKLOAD_DIRECTORY = Path(__file__).resolve().with_name("workloads")
_PHENOBARBITAL_DATA = _WORKLOAD_DIRECTORY.parents[1] / "examples" / "phenobarbital" / "phenobarbital.csv"
_MIN_REPEATS, _MAX_REPEATS = 2, 5


class UnavailableError(Exception):
    """A section lacks an input or a program, or a program failed."""


@dataclass(frozen=True)
class BenchmarkConfig:
    """The command-line options, and the directory that holds all generated files."""

    temporary_directory: Path
    baseline: Path | None
    conform: Path | None
    rscript: str
    only: tuple[str, ...]
    repeats: int | None  # None: see `iter_repetitions`

    def select_names(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.only or name in self.only]

    def create_directory(self) -> Path:
        return Path(mkdtemp(dir=self.temporary_directory))

    def copy_workload(self, name: str) -> Path:
        """Copy workload `name` to a new directory, and return the path of its control stream."""
        data_path = _PHENOBARBITAL_DATA if name == "w1" else self.temporary_directory / f"{name}.csv"
        if not data_path.exists():
            self.run_r_script("export_data.R", self.temporary_directory)
        directory = self.create_directory()
        shutil.copyfile(data_path, directory / f"{name}.csv")
        return shutil.copyfile(_WORKLOAD_DIRECTORY / f"{name}.ctl", directory / f"{name}.ctl")

    def run_r_script(self, script_name: str, directory: Path, *arguments: str) -> str:
        """Run a script of workloads/ in `directory`, and return its standard output."""
        if not (executable := shutil.which(self.rscript)):
            raise UnavailableError(f"{self.rscript} was not found; give its path with --rscript")
        rscript = Path(executable).absolute()
        path = f"{rscript.parent}{os.pathsep}{os.environ['PATH']}"  # conda installs its compilers there
        command = [rscript, _WORKLOAD_DIRECTORY / script_name, *arguments]
        return run_command(command, directory, PATH=path, OPENBLAS_NUM_THREADS="1")


@dataclass(frozen=True)
class Profile:
    """One run in a process of its own. Times are in seconds."""

    parse: float
    compile: float
    read: float
    estimation: float
    covariance: float
    columns: float  # simulation, and the items of tables
    write: float
    megabytes: float  # peak resident memory
    ofv: float | None
    evaluations: int
    passes: float

    @property
    def fit_seconds(self) -> float:
        return self.estimation + self.covariance

    @property
    def data_seconds(self) -> float:
        """The total time of the phases that scale with the data size."""
        return self.read + self.fit_seconds + self.columns + self.write


def run_command(command: Sequence[str | Path], directory: Path | None = None, **environment: str) -> str:
    """Return the standard output of `command`. Raise UnavailableError if its exit status is nonzero."""
    process = subprocess.run(
        command, cwd=directory, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    if process.returncode:
        raise UnavailableError(f"{' '.join(map(str, command))} failed:\n{process.stderr[-1000:]}")
    return process.stdout


def time_command(command: Sequence[str | Path], **environment: str) -> float:
    start_time = time.perf_counter()
    run_command(command, None, **environment)
    return time.perf_counter() - start_time


def iter_repetitions(repeats: int | None, time_limit: float = 3) -> Iterator[int]:
    """Yield `repeats` indices; if it is None, two, and up to five until `time_limit` seconds have elapsed."""
    deadline = time.perf_counter() + time_limit
    for index in range(repeats or _MAX_REPEATS):
        if repeats is None and index >= _MIN_REPEATS and time.perf_counter() > deadline:
            return
        yield index


def profile_run(control: Path, *, threads: int = 1, repeats: int | None = 1, **environment: str) -> Profile:
    """Return the fastest of `repeats` runs, since other processes can only add time."""
    command = [sys.executable, Path(__file__).with_name("probe.py"), control, str(threads)]
    outputs = [
        run_command(command, None, OPENBLAS_NUM_THREADS="1", **environment) for _ in iter_repetitions(repeats)
    ]
    return min((Profile(**json.loads(output)) for output in outputs), key=lambda run: run.data_seconds)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row is printed as soon as it is measured."""
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_format_cell, row))} |", flush=True)
    print()


def format_objective(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 0.1 else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)

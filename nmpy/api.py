"""`nmpy.run` and `nmpy.read`."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from nmpy.common.errors import Diagnostic, InputError
from nmpy.control.stream import read_stream
from nmpy.model.methods import Method
from nmpy.model.problem import ControlStream
from nmpy.output.file_recorder import FileRecorder, OutputPolicy
from nmpy.output.memory_recorder import MemoryRecorder
from nmpy.output.reading import read_run, read_tables
from nmpy.output.recorder import RunObserver, RunRecorder
from nmpy.pipeline import run as pipeline
from nmpy.results.initial_estimates import override_estimates
from nmpy.results.parameters import Estimates
from nmpy.results.run import ProblemResult, RunResult
from nmpy.workflow.common.conditional_etas import compute_etas, recover_etas


class _WarningObserver(RunObserver):
    def handle_notice(self, notice: Diagnostic) -> None:
        warnings.warn(str(notice), stacklevel=1)


def run(
    control: str | PathLike[str],
    *,
    data: pd.DataFrame | None = None,
    initial: Mapping[str, float] | RunResult | None = None,
    search: bool = True,
    write: bool = True,
    threads: int | None = None,
) -> RunResult:
    """Run a control stream.

    `data` replaces the data file, with its columns in the order of $INPUT. `initial` replaces initial
    estimates, by name (THETA1, OMEGA(2,1)) or label, or with another run's final ones. `search=False` only
    evaluates the model. Files are written as by `nmpy run`, unless `write` is false or `data` or `initial`
    is given, since the listing would then not record the inputs.

    Raises InputError for invalid input and RunError for a failure while running.
    """
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, got {threads}")
    path = Path(control)
    settings = pipeline.RunSettings(threads, evaluate_only=not search, frame=data)
    with threadpool_limits(1, "blas"):  # matrices are small, so BLAS threads only cost time
        if write and data is None and initial is None:
            return _run_to_files(path, settings)
        stream = pipeline.parse_stream(path, read_stream(path))
        if initial is not None:
            settings = replace(settings, initial_estimates=_resolve_initial_estimates(stream, initial))
        if isinstance(initial, RunResult) and not search:
            settings = replace(settings, stored_individuals=initial.final.conditional_individuals)
        recorder = MemoryRecorder(_WarningObserver())
        result = _collect_results(stream, settings, recorder)
        return replace(result, tables=recorder.collect_tables(), notices=(*recorder.notices,))


def _run_to_files(control: Path, settings: pipeline.RunSettings) -> RunResult:
    text, policy = read_stream(control), OutputPolicy(is_evaluation=settings.evaluate_only)
    with FileRecorder(control, text, None, _WarningObserver(), policy) as recorder:
        result = _collect_results(pipeline.parse_stream(control, text), settings, recorder)
    tables = read_tables(text, control)
    return replace(result, tables=tables, listing=recorder.listing, notices=(*recorder.notices,))


def _collect_results(
    stream: ControlStream, settings: pipeline.RunSettings, recorder: RunRecorder
) -> RunResult:
    problems, inputs = [], {}
    for problem, data, subproblems in pipeline.run_problems(stream, settings, recorder):
        problems.append(ProblemResult.build_from_problem(problem, data, subproblems))
        if any(step.method is Method.FO for step in problem.estimations):
            inputs[problem.number] = problem, data
    resolver = partial(compute_etas, inputs)
    return RunResult(stream.path.stem, tuple(problems), control_text=stream.text, eta_resolver=resolver)


def _resolve_initial_estimates(stream: ControlStream, initial: Mapping[str, float] | RunResult) -> Estimates:
    if isinstance(initial, RunResult):
        return initial.final.estimates
    if msfi := stream.problems[0].msfi:
        raise InputError(Diagnostic("single initial estimates cannot be changed under $MSFI", msfi.position))
    return override_estimates(stream.problems[0], initial)


def read(listing: str | PathLike[str]) -> RunResult:
    """Read a finished run by nmpy or NONMEM 7 from its listing and side files, or raise InputError."""
    result = read_run(Path(listing))
    absolute = replace(result, listing=Path(listing).absolute())  # `etas` may be read after os.chdir
    return replace(result, eta_resolver=partial(recover_etas, absolute))

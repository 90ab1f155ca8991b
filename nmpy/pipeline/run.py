"""Executes a control stream: loads each problem's inputs, runs its steps and records each result.

Modules that need pandas are imported lazily, since that import would double the time of a small `nmpy run`.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from nmpy.common.errors import Diagnostic, InputError
from nmpy.control.stream import read_stream
from nmpy.data.dataset import Dataset
from nmpy.model import load_stream
from nmpy.model.problem import ControlStream, Problem
from nmpy.output.file_recorder import FileRecorder, OutputPolicy
from nmpy.output.recorder import RunObserver, RunRecorder
from nmpy.output.tables import iter_skipped_step_notices
from nmpy.pipeline.bound_model import BoundModel, start_background_compilation
from nmpy.pipeline.checkout import build_checkout_result
from nmpy.pipeline.input_loader import InputLoader
from nmpy.pipeline.steps import StepRequest
from nmpy.results.estimation import IndividualEstimates
from nmpy.results.initial_estimates import get_initial_estimates, validate_estimates
from nmpy.results.parameters import Estimates
from nmpy.results.subproblem import SubproblemResult

if TYPE_CHECKING:
    import pandas as pd

    from nmpy.results.run import RunResult

_load_stream_cached = lru_cache(maxsize=32)(load_stream)


@dataclass(frozen=True)
class RunSettings:
    """The options of a run that the caller sets outside the control stream."""

    threads: int | None = 1
    initial_estimates: Estimates | None = None  # replaces the first problem's initial estimates
    evaluate_only: bool = False  # no search and no covariance step
    frame: pd.DataFrame | None = None  # replaces the first problem's data file
    stored_individuals: tuple[IndividualEstimates, ...] = ()  # of the run that `evaluate_only` re-evaluates


def parse_stream(control: Path, text: str) -> ControlStream:
    """Parse `text`, with a cache that is bypassed if INCLUDE occurs, since included files can change."""
    return (load_stream if "INCLUDE" in text.upper() else _load_stream_cached)(control, text)


def write_run(
    control: Path,
    listing: Path | None,
    settings: RunSettings,
    observer: RunObserver,
    policy: OutputPolicy | None = None,
) -> Path:
    """Run `control`, write its output files and return the listing's path. No result stays in memory."""
    text = read_stream(control)
    with FileRecorder(control, text, listing, observer, policy) as recorder:
        for _, _, results in run_problems(parse_stream(control, text), settings, recorder):
            deque(results, maxlen=0)
    return recorder.listing


def run_in_memory(
    stream: ControlStream, settings: RunSettings, observer: RunObserver | None = None
) -> RunResult:
    """Run `stream` and return its results and tables without writing a file."""
    from nmpy.output.memory_recorder import MemoryRecorder
    from nmpy.results.run import ProblemResult, RunResult

    recorder = MemoryRecorder(observer or RunObserver())
    problems = tuple(
        ProblemResult.build_from_problem(*problem) for problem in run_problems(stream, settings, recorder)
    )
    return RunResult(
        stream.path.stem, problems, recorder.collect_tables(), stream.text, notices=(*recorder.notices,)
    )


def run_problems(
    stream: ControlStream, settings: RunSettings, recorder: RunRecorder
) -> Iterator[tuple[Problem, Dataset, Iterator[SubproblemResult]]]:
    """Yield each problem, its data set and a lazy iterator that computes and records its subproblems.

    The caller must exhaust that iterator before it advances to the next problem.
    """
    if settings.initial_estimates and any(
        later_problem.estimations and not later_problem.msfi for later_problem in stream.problems[1:]
    ):
        raise InputError(Diagnostic(f"{stream.path.name} fits several problems; the estimates are for one"))
    recorder.begin_run(stream)
    loader = InputLoader(stream.path.parent, recorder, settings.frame)
    for problem in map(loader.load_parameters, stream.problems):
        recorder.add_notices(*problem.notices)
        problem = problem.add_implied_evaluation()
        if settings.evaluate_only:
            requirements = replace(problem.data_requirements, requires_dv=False)
            problem = replace(
                problem, estimations=problem.estimations[-1:], covariance=None, data_requirements=requirements
            )
        if not problem.data.checkout:
            start_background_compilation(problem)
        data = loader.load_data(problem)
        yield problem, data, _iter_subproblem_results(problem, data, settings, loader, recorder)
        settings = replace(settings, initial_estimates=None, stored_individuals=())


def _iter_subproblem_results(
    problem: Problem, data: Dataset, settings: RunSettings, loader: InputLoader, recorder: RunRecorder
) -> Iterator[SubproblemResult]:
    problem, etas = loader.load_etas(problem, data)
    start = settings.initial_estimates
    request = StepRequest(
        validate_estimates(problem, start, None) if start else get_initial_estimates(problem),
        problem.estimations,
        problem.simulation,
        problem.covariance,
        problem.reported_items,
        initial_etas=etas,
        evaluate_only=settings.evaluate_only,
        on_iteration=recorder.observer.handle_iteration,
        seeds=loader.seeds,
        stored_individuals=settings.stored_individuals,
    )
    recorder.begin_problem(problem, data)
    for result in _run_request(problem, data, request, settings.threads):
        result = replace(result, columns=data.restore_misdat(result.columns))
        recorder.observer.handle_subproblem(problem, result)
        recorder.add_notices(*iter_skipped_step_notices(problem, result))
        recorder.add_notices(
            *result.notices, *(notice for step in result.estimations for notice in step.notices)
        )
        recorder.record_subproblem(problem, data, result)
        loader.record_result(problem, result)
        yield result
    recorder.end_problem()


def _run_request(
    problem: Problem, data: Dataset, request: StepRequest, threads: int | None
) -> Iterator[SubproblemResult]:
    if problem.data.checkout:
        yield build_checkout_result(problem, data)
        return
    with BoundModel(problem, data, threads) as model:
        yield from model.run_steps(request)

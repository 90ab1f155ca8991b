"""Loading of a control stream with its data and its finished nmpy or NONMEM run, with consistency checks."""

from dataclasses import dataclass
from pathlib import Path

from nmpy.common.errors import Diagnostic, InputError, Position
from nmpy.control.stream import read_stream
from nmpy.data.dataset import Dataset
from nmpy.data.exclusion import drop_excluded_records
from nmpy.model.problem import ControlStream, Problem
from nmpy.output.listing_header import LISTING_SUFFIXES
from nmpy.output.memory_recorder import MemoryRecorder
from nmpy.output.reading import read_run
from nmpy.output.reading.run import LISTING_DIGITS
from nmpy.output.recorder import RunObserver
from nmpy.pipeline.input_loader import InputLoader
from nmpy.pipeline.run import parse_stream
from nmpy.results.estimation import EstimationResult, Status
from nmpy.results.initial_estimates import validate_estimates
from nmpy.results.parameters import Estimates
from nmpy.results.run import RunResult
from nmpy.workflow.common.staleness import check_data_unchanged, check_model_unchanged, get_rerun_hint


@dataclass(frozen=True)
class LoadedModel:
    """One problem of a control stream, with its data."""

    stream: ControlStream
    problem: Problem  # with the parameters of its $MSFI file, if it has one
    data: Dataset

    @property
    def path(self) -> Path:
        return self.stream.path


@dataclass(frozen=True)
class FittedModel(LoadedModel):
    """A model with the results of its run. `data` omits the excluded records."""

    run: RunResult
    result: EstimationResult  # of the problem's last estimation step
    estimates: Estimates  # final estimates, with the dimensions of `problem`
    notices: tuple[Diagnostic, ...]  # warnings about the fit, to show to the user


def load_model(control: Path, text: str | None = None) -> LoadedModel:
    """Load the problem with $ESTIMATION, or else the first. `text` overrides the content of `control`.

    Raise InputError if several problems have $ESTIMATION, or if the model is fitted to simulated data.
    """
    stream = parse_stream(control, text or read_stream(control))
    estimated_numbers = [problem.number for problem in stream.problems if problem.estimations]
    if len(estimated_numbers) > 1:
        raise _make_input_error(
            control,
            f"{len(estimated_numbers)} problems have $ESTIMATION",
            "Put each problem in a separate control stream.",
        )
    return LoadedModel(stream, *_load_inputs(stream, max(estimated_numbers, default=1)))


def load_problem(control: Path, text: str, number: int) -> tuple[Problem, Dataset]:
    """Return problem `number` (1-based) of the control stream `text`, and its data."""
    return _load_inputs(parse_stream(control, text), number)


def _load_inputs(stream: ControlStream, number: int) -> tuple[Problem, Dataset]:
    recorder = MemoryRecorder(RunObserver())
    recorder.begin_run(stream)
    loader = InputLoader(stream.path.parent, recorder)
    for problem in map(loader.load_parameters, stream.problems[:number]):
        data = loader.load_data(problem)
    reuses_simulated_data = problem.data.reused and any(
        previous.simulation for previous in stream.problems[: problem.number]
    )
    if (problem.simulation or reuses_simulated_data) and problem.estimations:
        raise _make_input_error(stream.path, "this model is fitted to simulated data", "Remove $SIMULATION.")
    return problem, data


def find_listing(control: Path) -> Path | None:
    """Return the listing with the stem of `control`, or None."""
    return next(filter(Path.is_file, map(control.with_suffix, LISTING_SUFFIXES)), None)


def load_fitted_model(control: Path) -> FittedModel:
    """Load a model and its finished run. Raise InputError if there is none, or if it is out of date.

    An edit of the model or the data makes the run out of date; comments and $TABLE records may change.
    """
    model, rerun_hint = load_model(control), get_rerun_hint(control)
    if not model.problem.estimations:
        raise _make_input_error(control, "this model has no $ESTIMATION record", "Add one, and run it.")
    if not (listing := find_listing(control)):
        raise _make_input_error(
            control, f"there is no {control.stem}.lst, so this model has not been run", rerun_hint
        )
    run = read_run(listing)
    check_model_unchanged(model.stream, run)
    results = [result for problem in run.problems for result in problem.estimations]
    if len(results) < len(model.problem.estimations) or results[-1].termination.status is Status.INTERRUPTED:
        raise _make_input_error(listing, "this run did not finish its estimation", rerun_hint)
    if run.inconsistencies:
        raise _make_input_error(listing, run.inconsistencies[0], rerun_hint)
    estimates = validate_estimates(model.problem, run.final.estimates, Position(str(listing)))
    warnings = []
    if run.estimate_digits == LISTING_DIGITS:
        warnings.append(f"there is no .ext file, so the estimates from {listing.name} have only three digits")
    warnings += check_data_unchanged(control, model.problem, model.data, run)
    notices = tuple(map(Diagnostic, warnings))
    data = drop_excluded_records(model.data)
    return FittedModel(model.stream, model.problem, data, run, run.final, estimates, notices)


def _make_input_error(file: Path, cause: str, hint: str) -> InputError:
    return InputError(Diagnostic(cause, Position(str(file)), hint))

"""Runs a problem's simulation, estimation, covariance and table steps in order."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, InputError
from nmpy.estimation.dispatch import run_estimation_step
from nmpy.estimation.interface import FitRequest, mark_interrupted
from nmpy.estimation.stored_etas import convert_stored_etas
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.evaluation.failure_diagnosis import explain_evaluation_error
from nmpy.evaluation.steady_state_lag import check_estimated_lags
from nmpy.model.problem import Problem
from nmpy.model.steps import CovarianceStep, Estimation, OutputItem, Simulation
from nmpy.pipeline import single_subject
from nmpy.postprocessing.columns import compute_mu_values, compute_table_output
from nmpy.results.estimation import EstimationResult, IndividualEstimates, Iteration, Status
from nmpy.results.parameters import Estimates
from nmpy.results.subproblem import SubproblemResult


@dataclass(frozen=True)
class StepRequest:
    """The steps to run on a model, and their inputs."""

    start: Estimates
    estimations: tuple[Estimation, ...] = ()
    simulation: Simulation | None = None
    covariance: CovarianceStep | None = None
    items: tuple[OutputItem, ...] = ()  # the columns to compute
    initial_etas: Array | None = None  # shape (subjects, ETAs)
    evaluate_only: bool = False  # run only the last estimation step, without search and covariance step
    on_iteration: Callable[[str, Iteration], None] = lambda *_: None  # called with the step's title
    seeds: tuple[tuple[int, int], ...] = ()  # the final seeds of the previous problem's simulation
    stored_individuals: tuple[IndividualEstimates, ...] = ()  # of the run that is re-evaluated at `start`


def iter_subproblems(model: EngineModel, request: StepRequest) -> Iterator[SubproblemResult]:
    """Yield each subproblem's result. Raise RunError or ModelEvaluationError if the model fails."""
    step = request.simulation
    if step is None:
        yield _run_analysis(model, request, {})
        return
    # Imported late, to shorten the start-up of a run without simulation.
    from nmpy.simulation.replicates import build_simulated_columns, simulate_replicates

    finalized_values: Mapping[int, float] = {}
    for replicate in simulate_replicates(model, step, request.start, request.seeds, request.items):
        simulated = replicate.subproblem
        if step.only:
            yield replace(simulated, columns=build_simulated_columns(replicate, request.items))
            continue
        try:
            analysed = _run_analysis(replicate.model, request, finalized_values)
        except ModelEvaluationError as error:
            raise explain_evaluation_error(replicate.model, error) from None
        finalized_values = analysed.finalized_values
        files = {*simulated.write_output, *analysed.write_output}
        write_output = {
            file: simulated.write_output.get(file, "") + analysed.write_output.get(file, "") for file in files
        }
        yield replace(
            analysed,
            number=simulated.number,
            seeds=simulated.seeds,
            simulated_data=simulated.simulated_data,
            write_output=write_output,
            notices=simulated.notices + analysed.notices,
        )


def _run_analysis(
    model: EngineModel, request: StepRequest, finalized_values: Mapping[int, float]
) -> SubproblemResult:
    """Run the estimation steps, each from the previous step's estimates, then compute the tables."""
    problem, estimation_model = model.problem, model.drop_excluded_records()
    estimates, etas = request.start, request.initial_etas
    if etas is not None and problem.initial_etas and problem.initial_etas.are_phis:
        etas = etas - compute_mu_values(estimation_model, estimates)
    results: list[EstimationResult] = []
    step, has_observations = None, estimation_model.dataset.observed.any()
    for step, covariance in _list_estimation_steps(request):
        if step.max_evaluations != 0 and not request.evaluate_only and not has_observations:
            raise InputError(Diagnostic("there are no observations to estimate from", step.position))
        if step.keeps_etas and etas is None:
            etas = model.make_zero_etas()
        on_iteration = partial(_report_iteration, problem, request, step.title)
        stored = () if step.keeps_etas else request.stored_individuals
        stored_etas = convert_stored_etas(estimation_model, estimates, stored)
        fit_request = FitRequest(
            step, covariance, estimates, etas, on_iteration, request.evaluate_only, stored_etas
        )
        try:
            results.append(run_estimation_step(estimation_model, fit_request))
        except ModelEvaluationError as error:
            if step.implied:
                break
            raise explain_evaluation_error(estimation_model, error) from None
        if results[-1].termination.status is Status.INTERRUPTED:
            return SubproblemResult(0, _restore_results(estimation_model, results))
        estimates = results[-1].estimates
        etas = results[-1].individuals.etas if results[-1].individuals else None
    try:
        table_output = compute_table_output(
            model, request.items, estimates, step, results[-1] if results else None, finalized_values
        )
        lag_notices = check_estimated_lags(model, estimates, results[-1] if results else None)
        table_output = replace(table_output, notices=table_output.notices + lag_notices)
    except KeyboardInterrupt:
        if not results:
            raise
        table_output, results[-1] = SubproblemResult(0), mark_interrupted(results[-1])
    return replace(table_output, estimations=_restore_results(estimation_model, results))


def _list_estimation_steps(request: StepRequest) -> list[tuple[Estimation, CovarianceStep | None]]:
    if request.evaluate_only:
        return [(replace(step, max_evaluations=0), None) for step in request.estimations[-1:]]
    steps = []
    for number, step in enumerate(request.estimations, 1):
        has_covariance = not step.no_covariance and (
            step.method.spec.has_intermediate_covariance or number == len(request.estimations)
        )
        steps.append((step, request.covariance if has_covariance else None))
    return steps


def _report_iteration(problem: Problem, request: StepRequest, title: str, iteration: Iteration) -> None:
    if problem.single_subject:
        iteration = replace(iteration, estimates=single_subject.swap_omega_and_sigma(iteration.estimates))
    request.on_iteration(title, iteration)


def _restore_results(model: EngineModel, results: list[EstimationResult]) -> tuple[EstimationResult, ...]:
    if model.problem.single_subject:
        return tuple(single_subject.restore_result(result, model) for result in results)
    return tuple(results)

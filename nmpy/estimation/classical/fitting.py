"""One classical $ESTIMATION record, from its first evaluation to its covariance step."""

from dataclasses import replace
from functools import partial

import numpy as np

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, Position
from nmpy.estimation.classical.objective import ClassicalObjective
from nmpy.estimation.classical.restart import SearchResult, run_restarts
from nmpy.estimation.interface import FitRequest, IndividualPosterior, MethodFit, mark_interrupted
from nmpy.estimation.population_fitter import PopulationFit
from nmpy.estimation.stored_etas import restore_modes
from nmpy.evaluation.engine_model import EngineModel
from nmpy.model.methods import Method
from nmpy.model.steps import CovarianceStep, Estimation
from nmpy.optimization.minimizer import minimize_objective
from nmpy.optimization.objective import ObjectiveEvaluation
from nmpy.results.estimation import CovarianceResult, EstimationResult, Iteration, Status, Termination
from nmpy.results.parameters import Estimates
from nmpy.uncertainty.covariance import run_covariance_step

_MAX_START_PAIRS = 4  # of MCETA's starts at a fixed distance from zero; the rest are random
_MIN_SUBJECTS_FOR_OUTLIER = 10


def fit_model(model: EngineModel, request: FitRequest) -> MethodFit:
    """Run an FO, FOCE or Laplace step. `request.etas` are start values only with MCETA."""
    step, estimates, etas = request.step, request.estimates, request.etas
    objective, start_etas = _create_objective(model, step, estimates, etas)
    start_etas = restore_modes(objective.fitter, estimates, request.stored_etas, start_etas)
    should_minimize = step.is_search and not request.evaluate_only and model.space.size > 0
    population_fit = objective.fit_subjects(
        estimates, with_scores=should_minimize or request.covariance is not None, start_etas=start_etas
    )
    objective.accept_evaluation()
    evaluation = objective.make_evaluation(population_fit)
    iterations: list[Iteration] = []
    termination = Termination(Status.EVALUATED)

    def record_iteration(iteration: Iteration) -> None:
        iterations.append(iteration)
        request.on_iteration(iteration)

    if should_minimize:
        search_result = SearchResult(
            objective, *minimize_objective(objective, model.space, evaluation, step, record_iteration)
        )
        objective, evaluation, termination = run_restarts(
            model, step, search_result, iterations, record_iteration
        )
    else:
        record_iteration(Iteration(0, population_fit.value, estimates))
    result = EstimationResult(
        step.title, evaluation.estimates, model.space.fixed, evaluation.value, termination, tuple(iterations)
    )
    if termination.status is Status.INTERRUPTED:
        return MethodFit(result)
    try:
        if population_fit.scores.size:
            population_fit = objective.fit_subjects(evaluation.estimates, with_scores=False)
        posterior = _build_posterior(model, step, population_fit, etas)
    except KeyboardInterrupt:
        return MethodFit(mark_interrupted(result))
    result = replace(
        result,
        objective=population_fit.value,
        notices=_check_singular_subject(model, step, evaluation, termination),
        gradient=evaluation.gradient if should_minimize else None,
        passes_per_subject=objective.fitter.passes_per_subject,
    )
    return MethodFit(
        result, posterior, partial(_compute_covariance, model, objective, evaluation, termination.status)
    )


def _create_objective(
    model: EngineModel, step: Estimation, estimates: Estimates, etas: Array | None
) -> tuple[ClassicalObjective, Array | None]:
    """Return the objective, and the additional start ETAs that MCETA requires for its first evaluation."""
    if not step.mceta:
        return ClassicalObjective(model, step, estimates, model.make_zero_etas()), None
    objective = ClassicalObjective(model, step, estimates, model.make_zero_etas() if etas is None else etas)
    return objective, objective.fitter.create_mceta_starts(estimates, min(step.mceta // 2, _MAX_START_PAIRS))


def _check_singular_subject(
    model: EngineModel, step: Estimation, evaluation: ObjectiveEvaluation, termination: Termination
) -> tuple[Diagnostic, ...]:
    """Return a notice if Laplace stalled and one subject has 90% of a parameter's squared scores."""
    if not step.laplace or termination.status is not Status.STALLED or model.problem.single_subject:
        return ()
    squares = evaluation.scores**2
    fractions = squares / (squares.sum(axis=0) + 1e-300)
    subject, _ = np.unravel_index(fractions.argmax(), fractions.shape)
    if len(fractions) < _MIN_SUBJECTS_FOR_OUTLIER or fractions.max() < 0.9:
        return ()
    dataset = model.dataset
    line = dataset.lines[dataset.starts[:-1][model.observed_subjects][subject]]
    message = "the search stalled at this subject, whose Hessian is probably close to singular"
    hint = "Laplace's OFV is then too low. Compare models by $ESTIMATION METHOD=IMP EONLY=1."
    return (Diagnostic(message, Position(dataset.file, int(line)), hint),)


def _build_posterior(
    model: EngineModel, step: Estimation, population_fit: PopulationFit, initial_etas: Array | None
) -> IndividualPosterior:
    """FNLETA=2 reports `initial_etas`. FO with POSTHOC reports the conditional modes with FO's objectives."""
    modes, given_etas = population_fit.fits, initial_etas if step.keeps_etas else None
    if given_etas is None and step.method is Method.FO and step.has_individual_etas:
        conditional = replace(step, method=Method.CONDITIONAL, laplace=False)
        objective, start_etas = _create_objective(model, conditional, population_fit.estimates, None)
        modes = objective.fit_subjects(
            population_fit.estimates, with_scores=False, start_etas=start_etas
        ).fits
    return IndividualPosterior(
        np.stack([fits.etas if given_etas is None else given_etas for fits in modes]),
        np.stack([fits.covariances for fits in modes]),
        np.stack([fits.objectives for fits in population_fit.fits]),
        population_fit.posterior_probabilities,
        population_fit.subject_objectives,
    )


def _compute_covariance(
    model: EngineModel,
    objective: ClassicalObjective,
    evaluation: ObjectiveEvaluation,
    status: Status,
    step: CovarianceStep,
) -> CovarianceResult | None:
    if step.skip_classical or not (status in (Status.CONVERGED, Status.EVALUATED) or step.unconditional):
        return None
    return run_covariance_step(objective, model.space, evaluation, step, objective.fitter.prior)

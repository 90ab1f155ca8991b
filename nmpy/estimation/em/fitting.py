"""One $ESTIMATION record of an EM method, from its first expectation step to its covariance step."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, InputError
from nmpy.estimation.em.annealing import add_variances, find_initial_variances, run_annealing
from nmpy.estimation.em.context import EStepContext
from nmpy.estimation.em.convergence import ConvergenceTest
from nmpy.estimation.em.expectation import (
    EStep,
    EStepResult,
    SubpopulationPosterior,
    compute_gradient,
)
from nmpy.estimation.em.importance import ImportanceEStep
from nmpy.estimation.em.iteration import EmIterations, SaemIterations
from nmpy.estimation.em.louis import compute_louis_r_matrix
from nmpy.estimation.em.markov_chains import MarkovChainEStep
from nmpy.estimation.em.settings import EmSettings, resolve_em_settings
from nmpy.estimation.em.two_stage import TwoStageEStep
from nmpy.estimation.interface import FitRequest, IndividualPosterior, MethodFit
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.model.methods import Method
from nmpy.model.problem import Problem
from nmpy.model.steps import CovarianceStep, Estimation
from nmpy.postprocessing.columns import compute_mu_values
from nmpy.results.estimation import (
    CovarianceResult,
    EstimationResult,
    Iteration,
    Status,
    Termination,
)
from nmpy.results.parameters import Estimates
from nmpy.uncertainty.covariance import compute_covariance, compute_s_matrix


def fit_model(model: EngineModel, request: FitRequest) -> MethodFit:
    """Run an ITS, IMP, IMPMAP, DIRECT or SAEM step. Raise InputError for a THETA on a bound."""
    step, estimates, etas, space = request.step, request.estimates, request.etas, model.space
    given_etas = etas if step.keeps_etas else None
    settings = resolve_em_settings(step, evaluate_only=request.evaluate_only or given_etas is not None)
    if request.covariance or not settings.eonly:
        _check_bounds(model.problem, estimates)
    if request.stored_etas is not None and not model.problem.subpopulation_count:
        etas = request.stored_etas.values[0]
    etas = model.make_zero_etas() if etas is None else etas
    convergence_test = ConvergenceTest(settings, space, step.significant_digits)
    history: list[Iteration] = []

    def record_iteration(iteration: Iteration) -> None:
        history.append(iteration)
        request.on_iteration(iteration)

    if (variances := find_initial_variances(model, step, settings)).any():
        context = EStepContext(model, step, add_variances(estimates, variances), etas)
        estimates, settings = run_annealing(
            context, _create_e_step(context, settings), settings, estimates, variances, record_iteration
        )
    context = EStepContext(model, step, estimates, etas)
    e_step = _create_e_step(context, settings)
    iterations_type = SaemIterations if settings.method is Method.SAEM else EmIterations
    iterations = iterations_type(context, e_step, settings, convergence_test, estimates, record_iteration)
    status, expectation = iterations.run_iterations(), iterations.latest
    near_boundary = (
        () if status is Status.EVALUATED else space.find_near_boundary(expectation.estimates, step)
    )
    termination = Termination(
        status,
        len(history),
        near_boundary=near_boundary,
        unconverged_parameters=convergence_test.unconverged_parameters,
    )
    result = EstimationResult(
        step.title, expectation.estimates, space.fixed, expectation.value, termination, tuple(history)
    )
    if status is Status.INTERRUPTED:
        return MethodFit(result)
    posterior = _build_posterior(context, step, expectation, given_etas)
    result = replace(
        result,
        gradient=compute_gradient(context.prior, expectation.estimates, iterations.scores),
        objective_error=expectation.error,
        passes_per_subject=context.passes_per_subject,
    )
    return MethodFit(result, posterior, partial(_run_covariance_step, context, e_step, iterations, status))


def _check_bounds(problem: Problem, estimates: Estimates) -> None:
    for number, (theta, value) in enumerate(zip(problem.thetas, estimates.theta, strict=True), 1):
        if not (theta.fixed or theta.lower < value < theta.upper):
            message = (
                f"THETA({number}) starts at {value:g}, but an EM method needs it strictly within its bounds"
            )
            raise InputError(Diagnostic(message, theta.position))


def _create_e_step(context: EStepContext, settings: EmSettings) -> EStep:
    generator = np.random.default_rng(settings.seed % 2**32)
    if settings.method is Method.ITS:
        return TwoStageEStep(context)
    return (MarkovChainEStep if settings.method is Method.SAEM else ImportanceEStep)(
        context, settings, generator
    )


def _run_covariance_step(
    context: EStepContext, e_step: EStep, iterations: EmIterations, status: Status, step: CovarianceStep
) -> CovarianceResult | None:
    """As in NONMEM, ITS and SAEM have only the S matrix."""
    if status is Status.STALLED and not step.unconditional:
        return None
    model = context.model
    sampled = (
        e_step.prepare_covariance_points(iterations.latest) if isinstance(e_step, ImportanceEStep) else None
    )
    scores = (sampled or iterations).scores[model.observed_subjects]
    s_matrix = compute_s_matrix(scores, model.space, iterations.latest.estimates, context.prior)
    r_matrix = compute_louis_r_matrix(context, sampled, s_matrix) if sampled and step.matrix != "S" else None
    step = replace(step, forces_definite=step.forces_definite is not False)
    return compute_covariance(r_matrix, s_matrix, len(scores), model.space, step)


def _build_posterior(
    context: EStepContext, step: Estimation, expectation: EStepResult, given_etas: Array | None
) -> IndividualPosterior:
    model, estimates, posteriors = context.model, expectation.estimates, expectation.posteriors
    means, modes = [posterior.moments.means for posterior in posteriors], None
    # NONMEM's PHI is zero for an ETA without variance.
    has_phi = np.outer(model.observed_subjects, estimates.omega.diagonal() > 0)
    if step.fnleta and given_etas is None and step.method.spec.is_monte_carlo:
        with suppress(ModelEvaluationError):  # the tables then use the means
            modes = np.stack([fits.etas for fits in context.mode_finder.find_modes(estimates, means).fits])
    return IndividualPosterior(
        np.stack(means if given_etas is None else [given_etas] * len(means)),
        np.stack([_compute_eta_covariances(model, posterior) for posterior in posteriors]),
        np.stack([posterior.objectives for posterior in posteriors]),
        np.column_stack([posterior.probabilities for posterior in posteriors]),
        expectation.objectives,
        mu_values=np.where(has_phi, compute_mu_values(model, estimates), 0),
        modes=modes,
    )


def _compute_eta_covariances(model: EngineModel, posterior: SubpopulationPosterior) -> Array:
    """A subject's inactive ETAs have the population's distribution."""
    parameter_set, active_etas = posterior.sensitivities.parameter_set, posterior.sensitivities.active_etas
    is_active = active_etas[:, :, None] & active_etas[:, None, :]
    covariances = np.where(is_active, posterior.moments.covariances, parameter_set.estimates.omega)
    covariances[~model.observed_subjects] = 0
    return covariances

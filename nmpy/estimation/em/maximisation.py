"""The maximisation step: one step of Fisher scoring on the expected joint density, within the bounds.

For OMEGA, and for THETAs on which the MU values depend linearly, it equals EM's closed-form update.
"""

import numpy as np

from nmpy.common.arrays import Array
from nmpy.estimation.em.context import EStepContext
from nmpy.estimation.em.expectation import (
    EStep,
    EStepResult,
    compute_gradient,
)
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.evaluation.prior import compute_prior_information
from nmpy.optimization.hessian import shrink_to_diagonal
from nmpy.optimization.parameter_space import ParameterSpace
from nmpy.optimization.quadratic import minimize_quadratic_in_box
from nmpy.results.parameters import Estimates

_MAX_THETA_STEP = 1.0  # in the coordinates of the parameter space
_FRACTION_TO_BOUNDARY = 0.7  # fraction of the distance to a bound that one step may cover
_MIN_BOUND_DISTANCE = 1e-8  # relative; prevents rounding onto a bound
_MIN_VARIANCE_RATIO = 0.1  # of a variance to its value before the step
_MAX_VARIANCE_RATIO = 100  # of a variance's increase to its value before the step
_RIDGE = 0.01  # divided by the squared step range; keeps a parameter without effect constant
_MAX_HALVINGS = 10
_MAX_HALVINGS_ON_INCREASE = 3


def compute_complete_information(context: EStepContext, expectation: EStepResult) -> Array:
    """Return the complete-data information over the free parameters, including the prior's."""
    model, information = context.model, expectation.information
    if model.model_data.max_group_size > 1:
        # The engine's information omits residual correlations; the covariance of the scores compensates.
        indices = expectation.posteriors[0].sensitivities.parameter_set.parameter_indices[1:]
        data_derivatives = sum(
            posterior.probabilities[:, None] * posterior.data_derivatives[:, 1:]
            for posterior in expectation.posteriors
        )
        information = information.copy()
        information[indices[:, None], indices] += (
            0.25 * len(expectation.objectives) * np.cov(data_derivatives, rowvar=False, bias=True)
        )
    if context.prior:
        information = information + compute_prior_information(context.prior, expectation.estimates)
    return np.asarray(model.space.expansion_matrix.T @ information @ model.space.expansion_matrix)


def compute_scoring_step(
    context: EStepContext,
    expectation: EStepResult,
    information: Array,
    min_variance_ratios: Array | float = 0,
) -> Array:
    """Return the step of the flat parameters. No variance decreases below its `min_variance_ratios`."""
    space = context.model.space
    context.mode_finder.fitter.rescale_steps(expectation.scores)
    lower, upper = _compute_step_bounds(space, expectation.estimates, min_variance_ratios)
    widths = np.maximum(upper - lower, np.abs(space.initial.flatten_values()[space.free_indices]))
    information = information + np.diag(_RIDGE / widths**2)
    scale = np.sqrt(information.diagonal())
    gradient = (
        compute_gradient(context.prior, expectation.estimates, expectation.scores) @ space.expansion_matrix
    )
    hessian = 2 * shrink_to_diagonal(information / np.outer(scale, scale))
    step, _ = minimize_quadratic_in_box(hessian, gradient / scale, lower * scale, upper * scale)
    return np.asarray(space.expansion_matrix @ (step / scale))


def apply_step(
    e_step: EStep, space: ParameterSpace, previous: EStepResult, step: Array, max_objective: float = np.inf
) -> EStepResult | None:
    """Return the E-step result after `step`, or None if no halving of it is accepted.

    The step is halved while the model fails, and up to three times while the objective exceeds
    `max_objective`.
    """
    flat_values, increase_count = previous.estimates.flatten_values(), 0
    for halvings in range(_MAX_HALVINGS):
        estimates = previous.estimates.unpack_values(flat_values + 0.5**halvings * step)
        if step.any() and not space.is_feasible(estimates):
            continue
        try:
            expectation = e_step.compute_expectation(estimates, previous)
        except ModelEvaluationError as error:
            if error.is_fatal:
                raise
            continue
        if expectation.value <= max_objective or increase_count == _MAX_HALVINGS_ON_INCREASE:
            return expectation
        increase_count += 1
    return None


def _compute_step_bounds(
    space: ParameterSpace, estimates: Estimates, min_variance_ratios: Array | float
) -> tuple[Array, Array]:
    """Return the lower and upper bounds on the step of each free parameter."""
    flat_values, coordinates = estimates.flatten_values(), space.compute_coordinates(estimates)
    distances = np.array([coordinates - space.lower, space.upper - coordinates]) - _MIN_BOUND_DISTANCE
    max_decrease, max_increase = np.clip(_FRACTION_TO_BOUNDARY * distances, 0, _MAX_THETA_STEP)
    omega, sigma = (np.sqrt(matrix.diagonal()) for matrix in (estimates.omega, estimates.sigma))
    magnitudes = Estimates(estimates.theta, np.outer(omega, omega), np.outer(sigma, sigma)).flatten_values()
    min_values = np.maximum(
        np.maximum(_MIN_VARIANCE_RATIO, min_variance_ratios) * flat_values,
        _MIN_BOUND_DISTANCE * space.initial.flatten_values(),
    )
    lower = np.where(estimates.off_diagonal, -_MAX_VARIANCE_RATIO * magnitudes, min_values - flat_values)
    upper = _MAX_VARIANCE_RATIO * magnitudes
    thetas = slice(len(estimates.theta))
    lower[thetas], upper[thetas] = (
        (space.compute_flat_values(end) - flat_values)[thetas]
        for end in (coordinates - max_decrease, coordinates + max_increase)
    )
    return np.minimum(lower, 0)[space.free_indices], np.maximum(upper, 0)[space.free_indices]

"""The R matrix of a sampled objective, by Louis's (1982) formula.

It is half the posterior mean of the joint density's Hessian, less a quarter of the variance of its gradient.
"""

from dataclasses import replace

import numpy as np

from nmpy.common.arrays import Array
from nmpy.estimation.em.context import EStepContext
from nmpy.estimation.em.expectation import (
    EStepResult,
    SubpopulationPosterior,
    compute_gradient,
    make_equal_weights,
)
from nmpy.estimation.em.maximisation import compute_complete_information
from nmpy.estimation.em.scoring import compute_data_derivatives
from nmpy.optimization.hessian import shrink_to_diagonal
from nmpy.optimization.parameter_space import ParameterSpace
from nmpy.results.parameters import Estimates

_RELATIVE_STEP = 0.005  # in complete-data standard errors
_DIFFERENCED_POINTS = 60  # per subject
_NOISE_FACTOR = 6  # about two relative SDs of a variance of squared normals, times sqrt(point count)
_MAX_HALVINGS = 60
_BATCH_ELEMENTS = 1 << 21


def compute_louis_r_matrix(context: EStepContext, expectation: EStepResult, s_matrix: Array) -> Array | None:
    """Return R over the free parameters, or None on a boundary. Use `prepare_covariance_points` first."""
    complete_information = compute_complete_information(context, expectation)
    if (hessian := _compute_mean_hessian(context, expectation, complete_information.diagonal())) is None:
        return None
    r_matrix = 0.5 * hessian - 0.25 * _compute_gradient_variance(context, expectation)
    point_count = context.model.observed_subjects.sum() * expectation.posteriors[0].points.shape[1]
    return _replace_noisy_directions(
        r_matrix, s_matrix, complete_information, _NOISE_FACTOR / np.sqrt(point_count)
    )


def _replace_noisy_directions(
    r_matrix: Array, s_matrix: Array, complete_information: Array, noise_level: float
) -> Array:
    """Substitute S, which estimates the same information, in directions where R is within its noise.

    There the formula's two terms cancel to less than `noise_level` times the complete information.
    """
    scale = np.sqrt(np.where(complete_information.diagonal() > 0, complete_information.diagonal(), 1))
    cholesky_factor = scale[:, None] * np.linalg.cholesky(
        shrink_to_diagonal(complete_information / np.outer(scale, scale))
    )
    whitening = np.linalg.inv(cholesky_factor)
    eigenvalues, eigenvectors = np.linalg.eigh(whitening @ r_matrix @ whitening.T)
    significant_vectors = eigenvectors[:, np.abs(eigenvalues) > noise_level]
    projection = cholesky_factor @ significant_vectors @ significant_vectors.T @ whitening
    return np.asarray(s_matrix + projection @ (r_matrix - s_matrix) @ projection.T)


def _compute_gradient_variance(context: EStepContext, expectation: EStepResult) -> Array:
    expansion = context.model.space.expansion_matrix
    subject_count, point_count, _ = expectation.posteriors[0].points.shape
    total = np.zeros((len(expansion), len(expansion)))
    batch_size = max(1, _BATCH_ELEMENTS // (point_count * len(expansion)))
    for start in range(0, subject_count, batch_size):
        rows = slice(start, start + batch_size)
        means = np.zeros((len(expectation.objectives[rows]), len(expansion)))
        for posterior in expectation.posteriors:
            scores = posterior.sensitivities.compute_scores(
                posterior.points[rows], posterior.point_derivatives[rows], None, rows
            )
            weighted = posterior.probabilities[rows, None, None] / point_count * scores
            total += np.tensordot(weighted, scores, ([0, 1], [0, 1]))
            means += weighted.sum(axis=1)
        total -= means.T @ means
    return np.asarray(expansion.T @ total @ expansion)


def _compute_mean_hessian(context: EStepContext, expectation: EStepResult, diagonal: Array) -> Array | None:
    """Difference the mean gradient at fixed point weights. `diagonal` scales the steps."""
    space = context.model.space
    stride = max(1, expectation.posteriors[0].points.shape[1] // _DIFFERENCED_POINTS)
    thinned = [
        replace(posterior, points=posterior.points[:, ::stride]) for posterior in expectation.posteriors
    ]
    posteriors = [
        _recompute_derivatives(context, subpopulation_index, posterior)
        for subpopulation_index, posterior in enumerate(thinned)
    ]
    gradient = compute_gradient(
        context.prior,
        expectation.estimates,
        np.asarray(sum(posterior.compute_scores() for posterior in posteriors)),
    )
    steps = _RELATIVE_STEP / np.sqrt(np.where(diagonal > 0, diagonal, 1))
    hessian = np.empty((space.size, space.size))
    for index, step in enumerate(steps):
        if (feasible_step := _move_within_bounds(space, expectation.estimates, index, step)) is None:
            return None
        perturbed, step_size = feasible_step
        scores = sum(
            _shift_posterior(context, subpopulation_index, posterior, perturbed).compute_scores()
            for subpopulation_index, posterior in enumerate(posteriors)
        )
        hessian[index] = (
            (compute_gradient(context.prior, perturbed, np.asarray(scores)) - gradient)
            @ space.expansion_matrix
            / step_size
        )
    return 0.5 * (hessian + hessian.T)


def _move_within_bounds(
    space: ParameterSpace, estimates: Estimates, index: int, step: float
) -> tuple[Estimates, float] | None:
    """Perturb free parameter `index` by `step`, reversed and halved until the estimates are feasible."""
    for _ in range(_MAX_HALVINGS):
        perturbed = estimates.unpack_values(
            estimates.flatten_values() + step * space.expansion_matrix[:, index]
        )
        if space.is_feasible(perturbed):
            return perturbed, step
        step *= -0.5
    return None


def _shift_posterior(
    context: EStepContext, subpopulation_index: int, posterior: SubpopulationPosterior, estimates: Estimates
) -> SubpopulationPosterior:
    shift = posterior.sensitivities.compute_eta_shift(estimates)
    perturbed = replace(
        posterior,
        sensitivities=context.sensitivity_calculator.compute_sensitivities(
            subpopulation_index, estimates, reference=posterior.sensitivities
        ),
        moments=replace(posterior.moments, means=posterior.moments.means + shift),
        points=posterior.points + shift[:, None],
    )
    is_changed = (estimates.flatten_values() != posterior.sensitivities.flat_values)[
        posterior.sensitivities.parameter_set.parameter_indices
    ]
    return (
        _recompute_derivatives(context, subpopulation_index, perturbed)
        if posterior.data_derivatives[:, is_changed].any()
        else perturbed
    )


def _recompute_derivatives(
    context: EStepContext, subpopulation_index: int, posterior: SubpopulationPosterior
) -> SubpopulationPosterior:
    data_derivatives, _ = compute_data_derivatives(
        context.samplers[subpopulation_index],
        posterior.sensitivities,
        posterior.points,
        make_equal_weights(posterior.probabilities, posterior.points),
    )
    return replace(posterior, data_derivatives=data_derivatives.mean(axis=1))

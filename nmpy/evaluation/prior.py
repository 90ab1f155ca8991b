"""$PRIOR NWPRI: a normal prior on THETAs and inverse Wishart priors on blocks of OMEGA and SIGMA.

The formulas are 1.153, 1.154 and 1.167 of the NONMEM 7 Technical Guide, less the terms that depend on no
parameter, which NONMEM's objective leaves out.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, RunError
from nmpy.model.parameters import Prior, VariancePrior
from nmpy.optimization.parameter_space import IndexArray, ParameterSpace
from nmpy.results.parameters import Estimates, get_lower_triangle_indices

_MAX_DRAWS = 10_000


def drop_fixed_parameters(prior: Prior, space: ParameterSpace) -> Prior:
    """Return `prior` without the fixed THETAs and blocks, whose priors NONMEM ignores."""
    estimated_mask = space.initial.unpack_values(space.estimated.astype(float))
    theta_mask = estimated_mask.theta[: len(prior.theta_means)]
    covariance = np.reshape(prior.theta_covariance, (len(theta_mask), len(theta_mask))) * np.outer(
        theta_mask, theta_mask
    )
    return replace(
        prior,
        theta_covariance=tuple(map(tuple, covariance.tolist())),
        omegas=tuple(block for block in prior.omegas if estimated_mask.omega[block.start, block.start]),
        sigmas=tuple(block for block in prior.sigmas if estimated_mask.sigma[block.start, block.start]),
    )


def compute_prior_penalty(prior: Prior, estimates: Estimates) -> tuple[float, Array]:
    """Return the objective term and its flat gradient, for a `prior` from `drop_fixed_parameters`."""
    gradient = estimates.unpack_values(np.zeros(len(estimates.flatten_values())))
    thetas, means, covariance = _get_normal_prior(prior)
    deviation = estimates.theta[thetas] - means
    weighted_deviation = np.linalg.solve(covariance, deviation)
    value = deviation @ weighted_deviation
    gradient.theta[thetas] = 2 * weighted_deviation
    for (block, matrix), (_, block_gradient) in zip(
        _iter_prior_blocks(prior, estimates), _iter_prior_blocks(prior, gradient), strict=True
    ):
        penalty, element_derivatives = _compute_wishart_penalty(block, matrix)
        value += penalty
        block_gradient[:] = 2 * element_derivatives - np.diag(element_derivatives.diagonal())
    return float(value), gradient.flatten_values()


def compute_prior_information(prior: Prior, estimates: Estimates) -> Array:
    """Return half the penalty's expected Hessian, shape (flat, flat): the prior's term in the S matrix."""
    size = len(estimates.flatten_values())
    information = np.zeros((size, size))
    thetas, _, covariance = _get_normal_prior(prior)
    information[np.ix_(thetas, thetas)] = np.linalg.inv(covariance)
    flat_indices = estimates.unpack_values(np.arange(size, dtype=float))
    for (block, matrix), (_, block_indices) in zip(
        _iter_prior_blocks(prior, estimates), _iter_prior_blocks(prior, flat_indices), strict=True
    ):
        rows, columns = get_lower_triangle_indices(len(matrix))
        duplication = (block_indices.reshape(-1, 1) == block_indices[rows, columns]).astype(float)
        inverse, flat = np.linalg.inv(matrix), block_indices[rows, columns].astype(np.intp)
        weighted = 0.5 * block.degrees_of_freedom * np.kron(inverse, inverse)
        information[np.ix_(flat, flat)] = duplication.T @ weighted @ duplication
    return information


def draw_from_prior(prior: Prior, space: ParameterSpace, generator: "np.random.Generator") -> Estimates:
    """Draw estimates; fixed parameters and those without a prior keep their initial values.

    Raise RunError if none of `_MAX_DRAWS` draws is feasible.
    """
    prior, initial = drop_fixed_parameters(prior, space), space.initial.flatten_values()
    thetas, means, covariance = _get_normal_prior(prior)
    max_distance = _compute_max_distance(prior.plev, len(thetas))
    for _ in range(_MAX_DRAWS):
        drawn = space.initial.unpack_values(initial.copy())
        normals = generator.standard_normal(len(thetas))
        drawn.theta[thetas] = means + np.linalg.cholesky(covariance) @ normals
        for block, matrix in _iter_prior_blocks(prior, drawn):
            matrix[:] = _draw_inverse_wishart(block, generator)
        estimates = drawn.unpack_values(
            np.where(
                space.fixed, initial, space.expansion_matrix @ drawn.flatten_values()[space.free_indices]
            )
        )
        if normals @ normals <= max_distance and space.is_feasible(estimates):
            return estimates
    message = f"none of {_MAX_DRAWS} draws from the prior lies within the parameters' bounds"
    raise RunError(Diagnostic(message, prior.position))


def _get_normal_prior(prior: Prior) -> tuple[IndexArray, Array, Array]:
    """Return the indices, means and covariance of the THETAs with nonzero prior variance."""
    count = len(prior.theta_means)
    covariance = np.array(prior.theta_covariance, dtype=float).reshape(count, count)
    thetas = np.flatnonzero(covariance.diagonal())
    return thetas, np.array(prior.theta_means)[thetas], covariance[np.ix_(thetas, thetas)]


def _iter_prior_blocks(prior: Prior, estimates: Estimates) -> Iterator[tuple[VariancePrior, Array]]:
    """Yield each informative variance prior with a view of its block in `estimates`."""
    for blocks, matrix in ((prior.omegas, estimates.omega), (prior.sigmas, estimates.sigma)):
        for block in blocks:
            span = slice(block.start, block.start + len(block.mode))
            if block.degrees_of_freedom > 0:
                yield block, matrix[span, span]


def _compute_wishart_penalty(block: VariancePrior, matrix: Array) -> tuple[float, Array]:
    """Return the penalty (minimal at the mode) and its derivative for each element taken separately."""
    degrees_of_freedom = block.degrees_of_freedom
    inverse, mode = np.linalg.inv(matrix), np.array(block.mode)
    value = degrees_of_freedom * (np.vdot(mode, inverse) + np.linalg.slogdet(matrix).logabsdet)
    return value, degrees_of_freedom * (inverse - inverse @ mode @ inverse)


def _draw_inverse_wishart(block: VariancePrior, generator: "np.random.Generator") -> Array:
    """By Bartlett's decomposition, from the density of formula 1.167's degrees of freedom."""
    # Equivalent to scipy.stats.invwishart, whose import takes about twice as long as a whole small run.
    degrees_of_freedom, size = block.degrees_of_freedom, len(block.mode)
    bartlett = np.tril(generator.standard_normal((size, size)), -1)
    np.fill_diagonal(bartlett, np.sqrt(generator.chisquare(degrees_of_freedom + size + 1 - np.arange(size))))
    root = np.linalg.solve(bartlett, np.linalg.cholesky(degrees_of_freedom * np.array(block.mode)).T)
    return np.asarray(root.T @ root)


def _compute_max_distance(level: float | None, dimension: int) -> float:
    """Return the squared radius of the ellipsoid that has probability `level` (PLEV) under the prior."""
    if not (level and dimension):
        return math.inf
    from scipy.special import chdtri

    return float(chdtri(dimension, 1 - level))

"""The covariance step: R from differences of the gradient, S from the subjects' scores."""

from dataclasses import replace

import numpy as np

from nmpy.common.arrays import Array
from nmpy.evaluation.prior import compute_prior_information, drop_fixed_parameters
from nmpy.model.parameters import Prior
from nmpy.model.steps import CovarianceStep
from nmpy.optimization.objective import Objective, ObjectiveEvaluation
from nmpy.optimization.parameter_space import ParameterSpace
from nmpy.results.estimation import CovarianceResult
from nmpy.results.parameters import Estimates

_FORWARD_STEP, _CENTRAL_STEP = 0.002, 0.01  # in standard errors
_REFERENCE_SUBJECT_COUNT, _REFERENCE_OBJECTIVE = 50, 1e4
_RIDGE = 0.01  # keeps the steps short along curved valleys
_MAX_ASYMMETRY = 0.005  # of forward differences, relative to R; above it central differences are used
_MAX_HALVINGS = 30
# Eigenvalues of matrices scaled to a unit diagonal.
_SINGULAR_EIGENVALUE = 1e-10
_SINGULAR_R_EIGENVALUE = 1e-7
_NEAR_ZERO_R_EIGENVALUE = 1e-3  # the error of a zero eigenvalue at an inexact minimum


class _FiniteDifferenceError(Exception):
    """The objective cannot be evaluated on either side of the estimates along a direction."""

    def __init__(self, direction: Array) -> None:
        self.direction = direction


def run_covariance_step(
    objective: Objective,
    space: ParameterSpace,
    evaluation: ObjectiveEvaluation,
    step: CovarianceStep,
    prior: Prior | None = None,
) -> CovarianceResult:
    """Compute the covariance of the estimates in `evaluation`. `prior` is that of `objective`, if any.

    A singular or indefinite matrix is reported in the result's `failed_matrix`, not raised.
    """
    s_matrix = compute_s_matrix(evaluation.scores, space, evaluation.estimates, prior)
    if step.matrix == "S":
        return compute_covariance(None, s_matrix, len(evaluation.scores), space, step)
    try:
        r_matrix = _compute_r_matrix(objective, space, evaluation, s_matrix)
    except _FiniteDifferenceError as error:
        loadings = error.direction * _compute_scale(s_matrix)
        return CovarianceResult(
            None,
            failed_matrix="R",
            unidentifiable_parameters=_find_dominant_parameters(loadings[:, None], space),
        )
    r_matrix += 0.5 * space.compute_transform_curvature(
        evaluation.estimates, evaluation.gradient, with_thetas=step.transforms_thetas
    )
    return compute_covariance(r_matrix, s_matrix, len(evaluation.scores), space, step)


def compute_s_matrix(
    scores: Array, space: ParameterSpace, estimates: Estimates, prior: Prior | None
) -> Array:
    """Return S, shape (free, free), from `scores` (subjects, flat).

    The information of `prior` is added, as in NONMEM since 7.4.
    """
    scores = scores @ space.expansion_matrix
    s_matrix = 0.25 * (scores.T @ scores)
    if prior:
        s_matrix += (
            space.expansion_matrix.T
            @ compute_prior_information(drop_fixed_parameters(prior, space), estimates)
            @ space.expansion_matrix
        )
    return s_matrix


def compute_covariance(
    r_matrix: Array | None, s_matrix: Array, subject_count: int, space: ParameterSpace, step: CovarianceStep
) -> CovarianceResult:
    """Return the covariance over all parameters from R and S (free, free); from S if `r_matrix` is None."""
    if r_matrix is None:
        return _expand_to_all_parameters(_invert_s_matrix(s_matrix, space), space)
    result = _invert_r_matrix(r_matrix, s_matrix, subject_count, space)
    if is_forced := bool(result.indefinite and step.forces_definite):
        values, vectors = np.linalg.eigh(r_matrix)
        r_matrix = (vectors * np.abs(values)) @ vectors.T
        result = _invert_r_matrix(r_matrix, s_matrix, subject_count, space)
    # With one subject the score is zero at the minimum, so S is uninformative.
    if result.matrix is not None and step.matrix != "R" and subject_count > 1:
        result = _compute_sandwich(result.matrix, r_matrix, s_matrix, space)
    return _expand_to_all_parameters(
        replace(result, r_matrix=r_matrix, s_matrix=s_matrix, forced_definite=is_forced), space
    )


def _invert_s_matrix(s_matrix: Array, space: ParameterSpace) -> CovarianceResult:
    inverse, null_space = _compute_pseudo_inverse(s_matrix)
    if null_space.size:
        return CovarianceResult(
            None,
            s_matrix=s_matrix,
            failed_matrix="S",
            unidentifiable_parameters=_find_dominant_parameters(null_space, space),
        )
    return CovarianceResult(inverse, inverse=s_matrix, s_matrix=s_matrix)


def _invert_r_matrix(
    r_matrix: Array, s_matrix: Array, subject_count: int, space: ParameterSpace
) -> CovarianceResult:
    values, vectors, scale = _decompose_scaled_matrix(r_matrix)
    is_singular = values < _SINGULAR_R_EIGENVALUE
    if subject_count > space.size:
        # Redundant parameters change no subject's objective, which S detects more precisely than R.
        s_null_space = _compute_pseudo_inverse(s_matrix)[1] * (scale / _compute_scale(s_matrix))[:, None]
        overlap = np.linalg.norm(vectors.T @ np.linalg.qr(s_null_space).Q, axis=1)
        is_singular |= (values < _NEAR_ZERO_R_EIGENVALUE) & (overlap > 0.9)
    if is_singular.any():
        names = _find_dominant_parameters(vectors[:, is_singular], space)
        return CovarianceResult(
            None,
            failed_matrix="R",
            indefinite=bool(values[0] < -_NEAR_ZERO_R_EIGENVALUE),
            unidentifiable_parameters=names,
        )
    return CovarianceResult(_compute_pseudo_inverse(r_matrix)[0], inverse=r_matrix)


def _compute_sandwich(
    r_inverse: Array, r_matrix: Array, s_matrix: Array, space: ParameterSpace
) -> CovarianceResult:
    """As in NONMEM, a singular S still gives a covariance matrix, and a pseudo-inverse of it."""
    s_inverse, null_space = _compute_pseudo_inverse(s_matrix)
    return CovarianceResult(
        matrix=r_inverse @ s_matrix @ r_inverse,
        inverse=r_matrix @ s_inverse @ r_matrix,
        failed_matrix="S" if null_space.size else "",
        unidentifiable_parameters=_find_dominant_parameters(null_space, space),
    )


def _compute_r_matrix(
    objective: Objective, space: ParameterSpace, evaluation: ObjectiveEvaluation, s_matrix: Array
) -> Array:
    forward = _compute_half_hessian(objective, space, evaluation, s_matrix, central=False)
    symmetric = 0.5 * (forward + forward.T)
    values, vectors, scale = _decompose_scaled_matrix(symmetric)
    if np.all(values > _SINGULAR_R_EIGENVALUE):
        whitening = vectors / np.sqrt(values) / scale[:, None]
        if np.all(np.abs(whitening.T @ (forward - symmetric) @ whitening) < _MAX_ASYMMETRY):
            return symmetric
    vectors = vectors * scale[:, None]
    central = _compute_half_hessian(
        objective, space, evaluation, (vectors * np.abs(values)) @ vectors.T, central=True
    )
    return 0.5 * (central + central.T)


def _compute_half_hessian(
    objective: Objective,
    space: ParameterSpace,
    evaluation: ObjectiveEvaluation,
    information: Array,
    central: bool,
) -> Array:
    """Return half the Hessian, by differences along steps that are orthonormal under `information`."""
    # More data reduce the standard errors, but not the step size that gradient noise requires.
    size = max(
        len(evaluation.scores) / _REFERENCE_SUBJECT_COUNT, abs(evaluation.value) / _REFERENCE_OBJECTIVE
    )
    step = (_CENTRAL_STEP if central else _FORWARD_STEP) * np.sqrt(np.clip(size, 1, 100))
    directions = _compute_directions(space, evaluation, information, step)
    changes = np.empty_like(directions)
    for index, direction in enumerate(directions):
        changes[index] = _compute_gradient_change(objective, space, evaluation, direction, central)
    return np.asarray(0.5 * np.linalg.solve(directions, changes))


def _compute_directions(
    space: ParameterSpace, evaluation: ObjectiveEvaluation, information: Array, step: float
) -> Array:
    """Return one step per row. A parameter near a bound gets its own step, so that it can be one-sided."""
    flat = evaluation.estimates.flatten_values()
    sizes = np.maximum(np.abs(flat), np.abs(space.initial.flatten_values()))[space.free_indices]
    diagonal = information.diagonal() + 1 / np.where(sizes > 0, sizes, 1.0) ** 2
    lengths = step / np.sqrt(diagonal)
    correlation = (1 - _RIDGE) * information / np.sqrt(np.outer(diagonal, diagonal))
    for index, max_step in enumerate((space.expansion_matrix * lengths / np.sqrt(_RIDGE)).T):
        if not all(
            space.is_feasible(evaluation.estimates.unpack_values(flat + offset))
            for offset in (max_step, -max_step)
        ):
            correlation[index] = correlation[:, index] = 0
    np.fill_diagonal(correlation, 1)
    return np.asarray(np.linalg.inv(np.linalg.cholesky(correlation)) * lengths)


def _compute_gradient_change(
    objective: Objective,
    space: ParameterSpace,
    evaluation: ObjectiveEvaluation,
    direction: Array,
    central: bool,
) -> Array:
    """Return the Hessian times `direction`; one-sided if the other side is infeasible or fails."""
    flat, flat_direction = evaluation.estimates.flatten_values(), space.expansion_matrix @ direction
    for halvings in range(_MAX_HALVINGS):
        changes = []
        for length in (0.5**halvings, -(0.5**halvings)):
            estimates = evaluation.estimates.unpack_values(flat + length * flat_direction)
            perturbed = objective.evaluate_objective(estimates) if space.is_feasible(estimates) else None
            if (
                perturbed
                and np.isfinite(
                    change := (perturbed.gradient - evaluation.gradient) @ space.expansion_matrix / length
                ).all()
            ):
                changes.append(change)
                if not central:
                    break
        if changes:
            return np.asarray(sum(changes) / len(changes))
    raise _FiniteDifferenceError(direction)


def _compute_scale(matrix: Array) -> Array:
    diagonal = np.abs(matrix.diagonal())
    return np.sqrt(np.where(diagonal > 0, diagonal, 1.0))


def _decompose_scaled_matrix(matrix: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues and eigenvectors of the matrix scaled to a unit diagonal, and that scale."""
    scale = _compute_scale(matrix)
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    return values, vectors, scale


def _compute_pseudo_inverse(matrix: Array) -> tuple[Array, Array]:
    """Return the pseudo-inverse, and the null space of the scaled matrix in columns."""
    values, vectors, scale = _decompose_scaled_matrix(matrix)
    is_regular = values > _SINGULAR_EIGENVALUE
    range_basis = vectors[:, is_regular] / scale[:, None]
    return (range_basis / values[is_regular]) @ range_basis.T, vectors[:, ~is_regular]


def _find_dominant_parameters(directions: Array, space: ParameterSpace) -> tuple[str, ...]:
    """Return the names of the free parameters with large loadings in the columns of `directions`."""
    squared_loadings = (directions**2).sum(axis=1)
    is_dominant = squared_loadings > 0.1 * squared_loadings.max(initial=0)
    return tuple(name for name, is_selected in zip(space.free_names, is_dominant, strict=True) if is_selected)


def _expand_to_all_parameters(result: CovarianceResult, space: ParameterSpace) -> CovarianceResult:
    """Expand from the free to all parameters. SAME blocks repeat the covariances of their first block."""

    def expand_matrix(matrix: Array | None) -> Array | None:
        return (
            None
            if matrix is None
            else space.expansion_matrix @ (0.5 * (matrix + matrix.T)) @ space.expansion_matrix.T
        )

    return replace(
        result,
        matrix=expand_matrix(result.matrix),
        inverse=expand_matrix(result.inverse),
        r_matrix=expand_matrix(result.r_matrix),
        s_matrix=expand_matrix(result.s_matrix),
    )

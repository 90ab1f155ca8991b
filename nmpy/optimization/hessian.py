"""Approximations of the objective's Hessian, in the optimizer's coordinates."""

import math

import numpy as np

from nmpy.common.arrays import Array

_MIN_CURVATURE = 1e-7  # added to the diagonal, for coordinates without curvature
_RIDGE = 1e-9  # relative to the diagonal: keeps redundant parameters solvable
_MAX_SECANT_PAIRS = 40
_BELOW_DIAGONAL = np.tri(_MAX_SECANT_PAIRS, k=-1)
_MIN_BHHH_SUBJECTS = 5
_SHRINKAGE = 0.2  # of BHHH towards its diagonal, when parameters outnumber subjects
_SMOOTHING = 0.7  # weight of the previous base in the next, if the objective is unchanged
_LARGE_DECREASE = 0.3  # only a step with a larger decrease of the objective can invalidate earlier pairs
_MIN_CURVATURE_RATIO = 0.3  # actual over BHHH curvature; a lower ratio indicates a very poor fit
_STALE_DECREASE = 1.0  # decrease of the objective after which BHHH replaces a finite-difference Hessian


def compute_bhhh_matrix(scores: Array) -> Array:
    """Return ½Σssᵀ of `scores` (subjects, parameters), centred so that the gradient adds no curvature."""
    centred = scores - scores.sum(axis=0) / len(scores)
    return np.asarray(0.5 * (centred.T @ centred))


def shrink_to_diagonal(matrix: Array, fraction: float = _RIDGE) -> Array:
    """Return a positive definite copy of `matrix`, with off-diagonal elements scaled by 1 − `fraction`."""
    result = (1 - fraction) * matrix
    result.flat[:: len(matrix) + 1] = matrix.diagonal() + _MIN_CURVATURE
    return result


def make_positive_definite(hessian: Array) -> Array:
    """Return the symmetric part of `hessian`, with the absolute values of its scaled eigenvalues."""
    scale = np.sqrt(np.abs(hessian.diagonal()) + _MIN_CURVATURE)
    values, vectors = np.linalg.eigh(0.5 * (hessian + hessian.T) / np.outer(scale, scale))
    vectors *= scale[:, None]
    return shrink_to_diagonal((vectors * np.abs(values)) @ vectors.T)


class SecantHistory:
    """Recent pairs of step and gradient change, for BFGS updates of any base matrix."""

    def __init__(self) -> None:
        self._steps: list[Array] = []
        self._gradient_changes: list[Array] = []

    def clear_pairs(self) -> None:
        self._steps, self._gradient_changes = [], []

    def add_pair(self, step: Array, gradient_change: Array, hessian: Array) -> None:
        """Store a pair, with Powell's damping so that the update stays positive definite."""
        predicted_change = hessian @ step
        predicted_curvature, actual_curvature = float(step @ predicted_change), float(step @ gradient_change)
        if not predicted_curvature > 0:
            return
        if actual_curvature < 0.1 * predicted_curvature:
            weight = 0.9 * predicted_curvature / (predicted_curvature - actual_curvature)
            gradient_change = weight * gradient_change + (1 - weight) * predicted_change
        self._steps = [*self._steps[1 - _MAX_SECANT_PAIRS :], step]
        self._gradient_changes = [*self._gradient_changes[1 - _MAX_SECANT_PAIRS :], gradient_change]

    def apply_bfgs_updates(self, base: Array) -> Array:
        """Return `base` updated with all pairs (Byrd, Nocedal and Schnabel 1994, theorem 2.3).

        If the result is not positive definite, clear the pairs and return `base`.
        """
        if not self._steps:
            return base
        steps, changes = np.array(self._steps), np.array(self._gradient_changes)
        products = steps @ changes.T
        curvatures = products.diagonal()
        lower_part = products * _BELOW_DIAGONAL[: len(steps), : len(steps)] / curvatures
        mapped = steps @ base
        combined = mapped + lower_part @ changes
        middle = mapped @ steps.T + (lower_part * curvatures) @ lower_part.T
        try:
            removed = combined.T @ np.linalg.solve(middle, combined)
            corrected = shrink_to_diagonal(base + (changes.T / curvatures) @ changes - removed)
            np.linalg.cholesky(corrected)
        except np.linalg.LinAlgError:  # the updates cancelled beyond double precision
            self.clear_pairs()
            return base
        return corrected


class HessianApproximation:
    """A base matrix (BHHH or a finite-difference Hessian), and the secant pairs that update it.

    `scores` has shape (subjects, coordinates), and `value` is the objective at the same point.
    """

    def __init__(self, scores: Array, value: float) -> None:
        self._subject_count = int(scores.any(axis=1).sum())
        self.has_few_subjects = self._subject_count < _MIN_BHHH_SUBJECTS
        self.secants = SecantHistory()
        self._information = compute_bhhh_matrix(scores)
        self._value = value
        self._value_at_differencing = math.inf  # infinite while the base is BHHH
        self.base = self._compute_regularized_bhhh()
        self._scale = 1.0

    def compute_hessian(self) -> Array:
        """Return the scaled base matrix with the BFGS updates."""
        return self.secants.apply_bfgs_updates(self._scale * self.base)

    def compute_secant_free_hessian(self, max_decrease: float) -> Array:
        """Return a Hessian without BFGS updates.

        It is the finite-difference Hessian if the objective has since decreased by less than `max_decrease`,
        else the BHHH matrix.
        """
        return (
            self.base
            if self._value_at_differencing - self._value < max_decrease
            else shrink_to_diagonal(self._information)
        )

    def update_base(self, scores: Array, value: float) -> None:
        """Blend the BHHH matrix of a new point into the base, unless a finite-difference Hessian is kept."""
        self._information = compute_bhhh_matrix(scores)
        if not self.has_few_subjects and self._value_at_differencing - value > _STALE_DECREASE:
            weight = _SMOOTHING / (1 + abs(self._value - value) / self._subject_count)
            self.base = weight * self.base + (1 - weight) * self._compute_regularized_bhhh()
            self._value_at_differencing = math.inf
        self._value = value

    def check_secants(self, step: Array, gradient_change: Array, hessian: Array, decrease: float) -> None:
        """Clear the pairs if the base predicts `gradient_change` better than `hessian` did.

        Where the fit is very poor, large scores overestimate the curvature, so the base is scaled down.
        """
        scale, self._scale = self._scale, 1.0
        if decrease <= _LARGE_DECREASE or self._value_at_differencing < math.inf:
            return
        curvature_ratio = float(step @ gradient_change / (step @ self.base @ step))
        if decrease > self._subject_count and curvature_ratio < _MIN_CURVATURE_RATIO:
            self._scale = max(curvature_ratio, 0.1 * scale)
            self.secants.clear_pairs()
        else:
            errors = gradient_change - np.array([self.base @ step, hessian @ step])
            base_error, hessian_error = errors**2 @ (1 / self.base.diagonal())
            if base_error < hessian_error:
                self.secants.clear_pairs()

    def reset_base(self, difference_hessian: Array | None = None) -> None:
        """Clear the pairs, and set the base to `difference_hessian`, or to BHHH if that is None."""
        self.secants.clear_pairs()
        self._scale = 1.0
        self.base = (
            self._compute_regularized_bhhh()
            if difference_hessian is None
            else make_positive_definite(difference_hessian)
        )
        self._value_at_differencing = math.inf if difference_hessian is None else self._value

    def _compute_regularized_bhhh(self) -> Array:
        size = len(self._information)
        return shrink_to_diagonal(
            self._information, _SHRINKAGE * (size / (size + self._subject_count + 1)) ** 2
        )

"""Parameter sets for forward differences: the estimates, and copies with one parameter perturbed."""

from copy import copy
from typing import Self

import numpy as np

from nmpy.common.arrays import Array, Mask
from nmpy.engine.core.layout import KernelLayout
from nmpy.engine.core.parameter_set import ParameterSet
from nmpy.engine.core.parameter_view import RecomputeLevel
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.model.problem import Problem
from nmpy.optimization.conditioning import regularize_covariance
from nmpy.results.parameters import Estimates

_RELATIVE_STEP = 1e-6  # of a parameter's scale; balances truncation and rounding error
# Of OMEGA's correlation matrix. It is below the search's bound, so it acts only on estimates from elsewhere.
_MIN_OMEGA_EIGENVALUE = 1e-10


class ParameterPerturbations:
    """An immutable choice of forward differences: equal estimates always give equal parameter sets.

    `is_perturbed` marks the flat parameters whose derivatives are required. Each step is proportional to its
    parameter's magnitude, unless this object comes from `copy_with_step_scales`.
    """

    def __init__(
        self, problem: Problem, layout: KernelLayout, initial: Estimates, is_perturbed: Mask
    ) -> None:
        flat_indices = initial.unpack_values(np.arange(len(is_perturbed), dtype=float))
        theta_count, eps_count = len(initial.theta), len(initial.sigma)
        levels = np.full(len(is_perturbed), RecomputeLevel.FULL)
        levels[list(set(range(theta_count)) - set(layout.kinetic_thetas))] = RecomputeLevel.CODE_ONLY
        is_perturbed = is_perturbed.copy()
        if not layout.reads_variances:
            levels[theta_count:] = RecomputeLevel.VARIANCES_ONLY
            is_perturbed[theta_count + eps_count * (eps_count + 1) // 2 :] = (
                False  # OMEGA's derivatives are analytic
            )
        perturbed_indices = sorted(np.flatnonzero(is_perturbed), key=levels.__getitem__)
        # Perturbation 0 is the unperturbed set.
        self.parameter_indices = np.array([0, *perturbed_indices], dtype=np.int32)
        self._recompute_levels = np.array([0, *levels[perturbed_indices]], dtype=np.int32)
        self._element_masks = _concatenate_values(flat_indices) == self.parameter_indices[:, None]
        self._element_masks[0] = False
        self._element_indices = self._element_masks.argmax(axis=1)
        self._upper = np.array(
            [theta.upper for theta in problem.thetas] + [np.inf] * (len(is_perturbed) - theta_count)
        )
        self._initial_magnitudes = _compute_magnitudes(initial)[self._element_indices]
        self._initial_variances = initial.omega.diagonal()
        self._scales: Array | None = None

    def copy_with_step_scales(self, scores: Array) -> Self:
        """Return a copy whose scales are 1 / RMS of the columns of `scores` (subjects, flat parameters)."""
        selected_scores = scores[:, self.parameter_indices]
        scaled = copy(self)
        scaled._scales = 1 / np.sqrt(
            np.einsum("ij,ij->j", selected_scores, selected_scores) / len(selected_scores) + 1e-200
        )
        return scaled

    def build_parameter_set(self, estimates: Estimates, carried_values: Array) -> ParameterSet:
        """Build the parameter set at `estimates`, which refers to `carried_values` without copying.

        Raise ModelEvaluationError if OMEGA is not positive definite.
        """
        values = _concatenate_values(estimates)
        magnitudes = _compute_magnitudes(estimates)[self._element_indices]
        if self._scales is None:
            steps = _RELATIVE_STEP * np.where(magnitudes > 0, magnitudes, 0.1)
        else:
            max_scales = 10 * np.maximum(np.maximum(magnitudes, self._initial_magnitudes), 0.01)
            steps = _RELATIVE_STEP * np.minimum(np.maximum(self._scales, 0.01 * magnitudes), max_scales)
        unperturbed_values = values[self._element_indices]
        steps[unperturbed_values + steps > self._upper[self.parameter_indices]] *= -1
        steps = (unperturbed_values + steps) - unperturbed_values
        variances = estimates.omega.diagonal()
        zero_variance_mask = np.diag(variances == 0)
        precision, log_variances = _invert_omega(estimates.omega + zero_variance_mask)
        return ParameterSet(
            estimates,
            perturbations=values + self._element_masks * steps[:, None],
            unperturbed_values=unperturbed_values,
            step_sizes=steps,
            parameter_indices=self.parameter_indices,
            recompute_levels=self._recompute_levels,
            precision=precision - zero_variance_mask,
            log_variances=log_variances,
            eta_scales=np.sqrt(np.maximum(variances, 0.01 * self._initial_variances)),
            carried_values=carried_values,
        )


def _invert_omega(omega: Array) -> tuple[Array, Array]:
    """Return the inverse and the logs of the squared Cholesky pivots, regularizing `omega` if necessary."""
    try:
        root = np.linalg.cholesky(omega)
    except np.linalg.LinAlgError:
        raise ModelEvaluationError(cause="OMEGA is not positive definite") from None
    inverse_root = np.linalg.inv(root)
    precision = inverse_root.T @ inverse_root
    # The trace of the inverse correlation matrix is at least the reciprocal of its smallest eigenvalue.
    if precision.diagonal() @ omega.diagonal() > 1 / _MIN_OMEGA_EIGENVALUE:
        root = np.linalg.cholesky(regularize_covariance(omega, _MIN_OMEGA_EIGENVALUE))
        inverse_root = np.linalg.inv(root)
        precision = inverse_root.T @ inverse_root
    return precision, 2 * np.log(root.diagonal())


def _concatenate_values(estimates: Estimates) -> Array:
    return np.concatenate([estimates.theta, estimates.omega.ravel(), estimates.sigma.ravel()])


def _compute_magnitudes(estimates: Estimates) -> Array:
    """Return magnitudes ordered as `_concatenate_values`; for a covariance, the product of both SDs."""
    omega, sigma = np.sqrt(estimates.omega.diagonal()), np.sqrt(estimates.sigma.diagonal())
    return _concatenate_values(
        Estimates(np.abs(estimates.theta), omega * omega[:, None], sigma * sigma[:, None])
    )

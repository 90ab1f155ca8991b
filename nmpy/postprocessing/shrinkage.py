"""Statistics of the conditional estimates: ETABAR, shrinkage and relative information."""

import math

import numpy as np

from nmpy.common.arrays import Array, Mask
from nmpy.data.dataset import Dataset
from nmpy.engine.core.model_data import ObservationType
from nmpy.engine.core.predictions import RecordPredictions
from nmpy.model.steps import Estimation
from nmpy.postprocessing.residual_variance import ResidualVariance, map_records_to_subjects
from nmpy.results.estimation import IndividualEstimates, ShrinkageStatistics
from nmpy.results.parameters import Estimates

_MIN_PERCENTAGE = 1e-10  # NONMEM reports this instead of a negative percentage


def compute_shrinkage(
    individuals: IndividualEstimates,
    estimates: Estimates,
    is_active: Mask,
    is_included: Mask,
    weights: Array | None,
    predictions: RecordPredictions,
    dataset: Dataset,
    step: Estimation,
) -> ShrinkageStatistics:
    """Return the weighted statistics of the subjects in `is_included`; shrinkage is in percent.

    `is_active` (subjects, ETAs) marks the ETAs that affect a subject. `predictions` are at the conditional
    estimates; without INTERACTION, NONMEM takes their `h` at ETA = 0.
    """
    subject_weights = np.where(is_included, 1.0 if weights is None else weights, 0.0)
    eta_weights = subject_weights[:, None] * (is_active if step.etastype else np.ones(is_active.shape))
    counts = eta_weights.sum(axis=0)
    mean = _divide_or_zero((eta_weights * individuals.etas).sum(axis=0), counts)
    squares = (eta_weights * (individuals.etas - mean) ** 2).sum(axis=0)
    mean_error = _divide_or_zero(np.sqrt(squares), counts)
    roots = np.sqrt(eta_weights)
    mean_covariance = _divide_or_zero(
        np.einsum("si,sj,sij->ij", roots, roots, individuals.eta_covariances), roots.T @ roots
    )
    variances = estimates.omega.diagonal()
    has_variance = (variances > 0) & (counts > 0)
    return ShrinkageStatistics(
        eta_mean=mean,
        eta_mean_error=mean_error,
        eta_p_value=np.array([math.erfc(abs(z) / math.sqrt(2)) for z in _divide_or_zero(mean, mean_error)]),
        subject_counts=counts,
        eta=has_variance
        * _compute_percent_shrinkage(_divide_or_zero(squares, counts * variances)),  # n, as in NONMEM 7.5.1
        ebv=has_variance
        * _compute_percent_shrinkage(1 - _divide_or_zero(mean_covariance.diagonal(), variances)),
        eps=_compute_eps_shrinkage(predictions, estimates.sigma, dataset, subject_weights),
        relative_information=_compute_relative_information(mean_covariance, estimates.omega, has_variance),
    )


def _compute_eps_shrinkage(
    predictions: RecordPredictions, sigma: Array, dataset: Dataset, subject_weights: Array
) -> Array:
    """From the root mean square of the individual weighted residuals on the records where an EPS acts."""
    if not len(sigma):
        return np.zeros(0)
    normal = dataset.observed & (predictions.observation_types == ObservationType.PREDICTION)
    residuals = dataset.get_column("DV") - predictions.f
    weighted = ResidualVariance.compute_from_predictions(predictions, sigma).compute_weighted_residuals(
        residuals, dataset, normal
    )
    record_weights = normal * subject_weights[map_records_to_subjects(dataset)]
    is_active = (predictions.h != 0) & (sigma.diagonal() > 0)
    return _compute_percent_shrinkage(
        _divide_or_zero((record_weights * weighted**2) @ is_active, record_weights @ is_active)
    )


def _compute_relative_information(mean_covariance: Array, omega: Array, has_variance: Mask) -> Array:
    """100 / diag((I − Ω⁻¹V)⁻¹), with V the mean conditional covariance."""
    result = np.zeros(len(omega))
    submatrix = np.ix_(has_variance, has_variance)
    explained = (
        np.eye(has_variance.sum())
        - np.linalg.pinv(omega[submatrix], 0, hermitian=True) @ mean_covariance[submatrix]
    )
    inflation = np.linalg.pinv(explained).diagonal()
    result[has_variance] = np.maximum(
        100 * _divide_or_zero(np.ones(len(inflation)), np.asarray(inflation)), _MIN_PERCENTAGE
    )
    return result


def _compute_percent_shrinkage(variance_ratio: Array) -> Array:
    return np.asarray(np.maximum(100 * (1 - np.sqrt(np.maximum(variance_ratio, 0))), _MIN_PERCENTAGE))


def _divide_or_zero(numerator: Array, denominator: Array) -> Array:
    """Divide, with zero where `denominator` is not positive."""
    return np.asarray(np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator > 0))

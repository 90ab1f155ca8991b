"""Statistics derived from the estimates and their covariance matrix."""

import numpy as np

from nmpy.common.arrays import Array
from nmpy.results.parameters import Estimates


def compute_correlation_matrix(matrix: Array) -> Array:
    """Return correlations, with standard deviations on the diagonal. A zero variance gives a zero row."""
    deviations = np.sqrt(np.diag(matrix))
    result = _divide_or_zero(matrix, np.outer(deviations, deviations))
    np.fill_diagonal(result, deviations)
    return result


def compute_correlation_eigenvalues(matrix: Array) -> Array:
    """Return the ascending eigenvalues of the correlation matrix of the rows with positive variance."""
    has_variance = np.diag(matrix) > 0
    correlations = compute_correlation_matrix(matrix[np.ix_(has_variance, has_variance)])
    np.fill_diagonal(correlations, 1)
    return np.asarray(np.linalg.eigvalsh(correlations), np.float64)


def convert_to_correlations(estimates: Estimates) -> Estimates:
    """Return OMEGA and SIGMA as standard deviations and correlations, with zero THETAs."""
    return Estimates(
        np.zeros(len(estimates.theta)),
        compute_correlation_matrix(estimates.omega),
        compute_correlation_matrix(estimates.sigma),
    )


def compute_correlation_errors(estimates: Estimates, covariance: Array) -> Array:
    """Return the flat standard errors of `convert_to_correlations`, by the delta method."""
    values = estimates.flatten_values()
    indices = estimates.unpack_values(np.arange(len(values), dtype=np.float64))
    variances = np.zeros(len(values))
    for matrix in (indices.sigma.astype(int), indices.omega.astype(int)):
        for row, column in zip(*np.tril_indices(len(matrix)), strict=True):
            element_indices = [matrix[row, column], matrix[row, row], matrix[column, column]]
            value, row_variance, column_variance = values[element_indices]
            if row_variance * column_variance <= 0:
                continue
            if row == column:
                derivatives = np.array([0.5, 0, 0]) / np.sqrt(value)
            else:
                derivatives = np.array(
                    [1, -value / row_variance / 2, -value / column_variance / 2]
                ) / np.sqrt(row_variance * column_variance)
            variances[element_indices[0]] = (
                derivatives @ covariance[np.ix_(element_indices, element_indices)] @ derivatives
            )
    return np.sqrt(np.maximum(variances, 0))


def compute_variance_shrinkage(shrinkage: Array) -> Array:
    """Convert `shrinkage` from the SD scale to the variance scale, both in per cent."""
    return shrinkage * (2 - shrinkage / 100)


def _divide_or_zero(numerator: Array, denominator: Array) -> Array:
    return np.asarray(np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0))

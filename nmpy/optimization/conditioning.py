"""The conditioning of a covariance matrix, measured on its correlation matrix so that units do not matter.

Rounding error in the inverse, and so in each subject's objective, is about 1e-16 divided by the smallest
eigenvalue of the correlation matrix. A bound on the Cholesky pivots does not bound that eigenvalue, which can
be as small as the product of their squares.
"""

import numpy as np

from nmpy.common.arrays import Array

_MIN_EIGENVALUE = 1e-14  # of a correlation matrix; smaller eigenvalues are rounding error


def regularize_covariance(matrix: Array, min_eigenvalue: float) -> Array:
    """Scale the variances up until the correlation matrix has no eigenvalue below `min_eigenvalue`.

    Covariances are unchanged, so a band of zeros is kept. A well-conditioned `matrix` is returned as it is.
    """
    smallest = np.linalg.eigvalsh(_compute_correlations(matrix))[0]
    if smallest >= min_eigenvalue:
        return matrix
    return np.asarray(
        matrix + np.diag((min_eigenvalue - smallest) / (1 - min_eigenvalue) * matrix.diagonal())
    )


def compute_variance_inflation(matrix: Array) -> Array:
    """Return 1 / (1 − R²) of each variable's regression on the others; 1 for a zero variance."""
    eigenvalues, eigenvectors = np.linalg.eigh(_compute_correlations(matrix))
    return np.asarray(eigenvectors**2 @ (1 / eigenvalues.clip(_MIN_EIGENVALUE)))


def _compute_correlations(matrix: Array) -> Array:
    scales = np.sqrt(matrix.diagonal()).clip(1e-150)
    correlations: Array = matrix / scales / scales[:, None]
    np.fill_diagonal(correlations, 1)
    return correlations

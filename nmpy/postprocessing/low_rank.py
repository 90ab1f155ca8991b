"""(R + BB′)^-½ r for a diagonal R and a narrow B, in time and memory linear in the length of r.

C^-½ = 2/π ∫ (C + t²)⁻¹ dt over t > 0, and Woodbury's identity gives each inverse from a small matrix.
"""

import numpy as np

from nmpy.common.arrays import Array

_MIN_ROWS = 30  # for fewer rows, an eigendecomposition is faster
_MIN_ROWS_PER_COLUMN = 6
_MAX_VARIANCE_RATIO = 1e5  # BB′ over R on a record; about the precision that Woodbury's identity loses
_MAX_VARIANCE_RANGE = 1e60  # largest over smallest variance of a subject
# Parameters of the trapezoid rule, for a relative error below 1e-10.
_STEP, _MARGIN, _TAIL = 0.33, 2.0, 3.2


def is_applicable(variances: Array, factors: Array) -> bool:
    """Return whether `compute_whitened_residuals` is fast and accurate for these arguments."""
    _, rows, columns = factors.shape
    if rows < max(_MIN_ROWS, _MIN_ROWS_PER_COLUMN * columns):
        return False
    is_well_conditioned = np.einsum("src,src->sr", factors, factors) < _MAX_VARIANCE_RATIO * variances
    return bool(
        is_well_conditioned.all()
        and (variances.max(axis=1) < _MAX_VARIANCE_RANGE * variances.min(axis=1)).all()
    )


def compute_whitened_residuals(variances: Array, factors: Array, residuals: Array) -> Array:
    """Return (R + BB′)^-½ r, shape (subjects, records).

    `variances` (R's diagonal) and `residuals` have that shape; `factors` (B) is (subjects, records, columns).
    """
    subjects, rows, columns = factors.shape
    lowest = variances.min(axis=1)
    highest = variances.max(axis=1) + np.einsum("src,src->s", factors, factors)  # bounds the eigenvalues
    nodes, weights = _compute_quadrature_rule(float((highest / lowest).max()))
    inverses = variances[:, None, :] + np.outer(lowest, nodes**2)[:, :, None]  # subjects by nodes by records
    np.reciprocal(inverses, out=inverses)
    products = (factors[..., :, None] * factors[..., None, :]).reshape(subjects, rows, -1)
    capacitance = (inverses @ products).reshape(subjects, -1, columns, columns) + np.eye(columns)
    coefficients = np.linalg.solve(capacitance, (inverses @ (factors * residuals[..., None]))[..., None])[
        ..., 0
    ]
    correction = np.einsum("src,src->sr", factors, inverses.mT @ (weights[:, None] * coefficients))
    return np.asarray(np.sqrt(lowest)[:, None] * (weights @ inverses * residuals - correction))


def _compute_quadrature_rule(max_eigenvalue: float) -> tuple[Array, Array]:
    """Nodes t and weights w with Σ w/(λ + t²) = λ^-½ for λ from 1 to `max_eigenvalue`.

    The steps are even in log t over that range, and grow exponentially outside it.
    """
    first, last = -_MARGIN, np.log(max_eigenvalue) / 2 + _MARGIN
    steps = np.arange(first - _TAIL, last + _TAIL + _STEP, _STEP)
    below, above = np.exp(first - steps), np.exp(steps - last)
    nodes = np.exp(steps - below + above)
    return nodes, 2 / np.pi * _STEP * nodes * (1 + below + above)

"""The term that NONMEM's parameter transformation adds to the Hessian of the covariance step.

NONMEM differentiates the objective f in unconstrained parameters u: the log of a THETA's distance from its
bound, or its logit between two, and each block's Cholesky factor with the log of its diagonal. Mapped back to
the parameters p by J = dp/du, that Hessian is ∇²f + J⁻ᵀ (Σ ∂f/∂p ∇²p) J⁻¹. The second term vanishes at an
interior minimum. It counts at a bound, and with MAXEVALS=0 away from the minimum.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.model.parameters import Theta


def compute_theta_curvature(thetas: Sequence[Theta], values: Array, gradient: Array) -> Array:
    """Return the diagonal of the Hessian term for `thetas`, none of which may be fixed."""
    bound_distances = values - np.array(
        [[theta.lower for theta in thetas], [theta.upper for theta in thetas]]
    )
    return np.asarray(
        gradient
        * np.divide(1, bound_distances, out=np.zeros_like(bound_distances), where=bound_distances != 0).sum(
            axis=0
        )
    )


def compute_block_curvature(
    root: Array, rows: NDArray[np.intp], columns: NDArray[np.intp], gradient: Array
) -> Array:
    """Return the Hessian term for the elements (`rows`, `columns`) of a block with Cholesky factor `root`."""
    changes = np.zeros((len(rows), *root.shape))
    changes[range(len(rows)), rows, columns] = changes[range(len(rows)), columns, rows] = 1
    # G is symmetric, with df = tr(G dΩ).
    matrix_gradient = np.tensordot(gradient / changes.sum(axis=(1, 2)), changes, 1)
    # dL = L Φ(L⁻¹ dΩ L⁻ᵀ), where Φ keeps the lower triangle and halves the diagonal.
    inverse = np.linalg.inv(root)
    root_changes = root @ (np.tril(inverse @ changes @ inverse.T) * (1 - 0.5 * np.eye(len(root))))
    pivot_changes = root_changes.diagonal(axis1=1, axis2=2)
    pivot_gradient = (matrix_gradient @ root).diagonal() / root.diagonal()
    # d²f = 2 tr(G dL dLᵀ) + 2 Σ (G L)ᵢᵢ dLᵢᵢ² / Lᵢᵢ
    products = np.einsum("aij,bij->ab", matrix_gradient @ root_changes, root_changes)
    return np.asarray(2 * (products + (pivot_changes * pivot_gradient) @ pivot_changes.T))

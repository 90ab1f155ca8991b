"""Population parameters, and their order in NONMEM's side files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.model.parameters import Theta, VarianceBlock
from nmpy.model.problem import Problem

get_lower_triangle_indices = cache(np.tril_indices)  # row-major; callers must not modify the result


@dataclass(frozen=True)
class Estimates:
    """A value for each THETA and for each element of the symmetric OMEGA and SIGMA."""

    theta: Array
    omega: Array
    sigma: Array

    def flatten_values(self) -> Array:
        """Return a new vector of the values in the order of `names`."""
        triangles = [matrix[get_lower_triangle_indices(len(matrix))] for matrix in (self.sigma, self.omega)]
        return np.concatenate([self.theta, *triangles])

    def unpack_values(self, values: Array) -> "Estimates":
        """Return estimates of this shape from `values`, in the order of `names`. `theta` is a view."""
        sigma_start = len(self.theta)
        omega_start = sigma_start + len(self.sigma) * (len(self.sigma) + 1) // 2
        return Estimates(
            theta=values[:sigma_start],
            omega=unpack_symmetric_matrix(values[omega_start:], len(self.omega)),
            sigma=unpack_symmetric_matrix(values[sigma_start:omega_start], len(self.sigma)),
        )

    @property
    def names(self) -> list[str]:
        """THETAs, then the lower triangles of SIGMA and OMEGA by rows, as in a .ext file."""
        return [f"THETA{number}" for number in range(1, len(self.theta) + 1)] + [
            f"{name}({row},{column})"
            for name, matrix in (("SIGMA", self.sigma), ("OMEGA", self.omega))
            for row in range(1, len(matrix) + 1)
            for column in range(1, row + 1)
        ]

    @property
    def report_order(self) -> NDArray[np.intp]:
        """The flat indices of the THETAs, then of OMEGA's and SIGMA's upper triangles by rows."""
        indices = self.unpack_values(np.arange(len(self.flatten_values()), dtype=np.float64))
        triangles = [matrix[np.triu_indices(len(matrix))] for matrix in (indices.omega, indices.sigma)]
        return np.concatenate([indices.theta, *triangles]).astype(np.intp)

    @property
    def off_diagonal(self) -> NDArray[np.bool_]:
        """The flat mask of the covariances."""
        diagonals = Estimates(np.ones(len(self.theta)), np.eye(len(self.omega)), np.eye(len(self.sigma)))
        return np.asarray(diagonals.flatten_values() == 0)


def collect_parameter_labels(problem: Problem) -> dict[str, str]:
    """Return the user's labels, by the names in `Estimates.names`."""
    return map_names_to_labels(problem.thetas, problem.omegas, problem.sigmas)


def map_names_to_labels(
    thetas: Sequence[Theta], omegas: Sequence[VarianceBlock], sigmas: Sequence[VarianceBlock]
) -> dict[str, str]:
    """Return the non-empty labels of the THETAs and diagonal elements, by parameter name."""
    labels = {f"THETA{number}": theta.label for number, theta in enumerate(thetas, 1)}
    for name, blocks in (("SIGMA", sigmas), ("OMEGA", omegas)):
        for block in blocks:
            for row, label in enumerate(block.labels, block.start + 1):
                labels[f"{name}({row},{row})"] = label
    return {name: label for name, label in labels.items() if label}


def unpack_symmetric_matrix(lower: Array, size: int) -> Array:
    """Return the (size, size) symmetric matrix whose row-major lower triangle is `lower`."""
    matrix = np.empty((size, size))
    matrix[get_lower_triangle_indices(size)] = matrix.T[get_lower_triangle_indices(size)] = lower
    return matrix

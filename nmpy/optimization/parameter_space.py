"""The free parameters, and their transformation to the optimizer's coordinates.

There is one coordinate x for each free parameter. It gives a factor u = origin + width * sinh(x), which is
linear near the origin, so that a bound can be reached and left again, and logarithmic far from it. A THETA
is its own factor. The factors of a block are the elements of its Cholesky factor, except that a pivot with
nothing below it is kept squared, as a variance bounded by zero. Each parameter is a sum of products of
two factors.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, InputError
from nmpy.model.parameters import Theta, VarianceBlock
from nmpy.model.problem import Problem
from nmpy.model.steps import Estimation
from nmpy.optimization.conditioning import regularize_covariance
from nmpy.optimization.transform_curvature import compute_block_curvature, compute_theta_curvature
from nmpy.results.parameters import Estimates

IndexArray = NDArray[np.intp]

_LINEAR_FRACTION = 0.05  # fraction of a positive factor's initial value below which x is linear
_BOUNDARY_FRACTION = 0.01  # fraction of the initial distance to the bound; on the SD scale for variances
# Of an OMEGA block's correlation matrix. Rounding error in the objective and its gradient grows with the
# reciprocal, and the distance from the singular limit with the value itself.
_MIN_OMEGA_EIGENVALUE = 1e-8
_UNIT_FACTOR = np.ones(1)  # the constant factor 1, stored after the others
_UNIT_FACTOR_INDEX = -1


@dataclass(frozen=True)
class _Factor:
    flat_index: int  # index of the factor's parameter in the flat vector
    width: float
    origin: float = 0.0
    lower: float = -math.inf
    upper: float = math.inf


@dataclass(frozen=True)
class _FreeBlock:
    """An estimated block, with one entry per free element in `rows` and `columns`."""

    name: str  # "omega" or "sigma"
    span: slice
    rows: IndexArray
    columns: IndexArray
    is_squared: NDArray[np.bool_]

    def get_matrix(self, estimates: Estimates) -> Array:
        matrix: Array = getattr(estimates, self.name)
        return matrix[self.span, self.span]

    def compute_cholesky(self, estimates: Estimates) -> Array:
        matrix = self.get_matrix(estimates)
        # Rounding can leave a practically singular block slightly indefinite.
        return np.asarray(np.linalg.cholesky(matrix + np.diag(1e-14 * matrix.diagonal() + 1e-300)))

    def compute_factors(self, estimates: Estimates) -> Array:
        elements = self.compute_cholesky(estimates)[self.rows, self.columns]
        return np.where(self.is_squared, elements**2, elements)


class ParameterSpace:
    """Maps between `Estimates` and the optimizer's coordinates.

    Flat vectors follow `Estimates.names`; coordinates, `lower` and `upper` have `size` entries, one per free
    parameter. The constructor raises InputError if a block's zero pattern cannot be kept in estimation.
    """

    def __init__(self, problem: Problem) -> None:
        self._thetas = problem.thetas
        self.initial = Estimates(
            theta=np.array([theta.initial for theta in problem.thetas], dtype=float),
            omega=_build_block_diagonal(problem.omegas),
            sigma=_build_block_diagonal(problem.sigmas),
        )
        self._factors: list[_Factor] = []
        self._blocks: list[_FreeBlock] = []
        self._free_index_by_flat_index: dict[int, int] = {}  # SAME blocks share free indices
        products: list[tuple[int, int, int]] = []
        for flat_index, theta in enumerate(problem.thetas):
            if not theta.fixed:
                products.append((flat_index, len(self._factors), _UNIT_FACTOR_INDEX))
                self._free_index_by_flat_index[flat_index] = len(self._factors)
                self._factors.append(_make_theta_factor(flat_index, theta))
        self._free_thetas = np.array([factor.flat_index for factor in self._factors], dtype=np.intp)
        flat = self.initial.flatten_values()
        flat_indices = self.initial.unpack_values(np.arange(len(flat), dtype=float))
        self._sigma_indices, self._omega_indices = (
            flat_indices.sigma.astype(np.intp),
            flat_indices.omega.astype(np.intp),
        )
        products += self._add_blocks("sigma", problem.sigmas, self._sigma_indices)
        products += self._add_blocks("omega", problem.omegas, self._omega_indices)
        self._omega_block_spans = [
            slice(block.start, block.start + block.size)
            for block in problem.omegas
            if block.size > 1 and not block.fixed
        ]

        self.size = len(self._factors)
        self._targets, left, right = np.array(products, dtype=np.intp).reshape(-1, 3).T
        self._left, self._right = left % (self.size + 1), right % (self.size + 1)
        self.estimated: NDArray[np.bool_] = np.bincount(self._targets, minlength=len(flat)) > 0
        self.fixed: NDArray[np.bool_] = ~self.estimated
        self._constant = np.where(self.fixed, flat, 0.0)
        self.free_indices: IndexArray = np.array(
            [factor.flat_index for factor in self._factors], dtype=np.intp
        )
        self._origin = np.array([factor.origin for factor in self._factors])
        self._width = np.array([factor.width for factor in self._factors])
        self.lower = self._convert_from_factors(np.array([factor.lower for factor in self._factors]))
        self.upper = self._convert_from_factors(np.array([factor.upper for factor in self._factors]))
        # Shape (flat, free): 1 where a flat parameter is the free one or its copy in a SAME block.
        self.expansion_matrix = np.zeros((len(flat), self.size))
        self.expansion_matrix[
            list(self._free_index_by_flat_index), list(self._free_index_by_flat_index.values())
        ] = 1.0

    @property
    def free_names(self) -> list[str]:
        names = self.initial.names
        return [names[flat_index] for flat_index in self.free_indices]

    def compute_coordinates(self, estimates: Estimates) -> Array:
        """Return the coordinates of `estimates`, shape (size,)."""
        blocks = [block.compute_factors(estimates) for block in self._blocks]
        return self._convert_from_factors(np.concatenate([estimates.theta[self._free_thetas], *blocks]))

    def compute_estimates(self, coordinates: Array) -> Estimates:
        """Return the estimates at `coordinates`; fixed parameters have their initial values.

        The variances of a nearly singular OMEGA block are raised by a fraction of at most
        `_MIN_OMEGA_EIGENVALUE`, which `compute_flat_values` and `compute_jacobian` neglect.
        """
        flat = self.compute_flat_values(coordinates)
        omega = flat[self._omega_indices]
        for span in self._omega_block_spans:
            omega[span, span] = regularize_covariance(omega[span, span], _MIN_OMEGA_EIGENVALUE)
        return Estimates(flat[: len(self._thetas)], omega, flat[self._sigma_indices])

    def compute_flat_values(self, coordinates: Array) -> Array:
        """Return the flat parameter vector at `coordinates`."""
        factors = self._convert_to_factors(coordinates)
        products = factors[self._left] * factors[self._right]
        return self._constant + np.bincount(self._targets, products, len(self._constant))

    def compute_jacobian(self, coordinates: Array) -> Array:
        """Return d(flat)/d(coordinates), shape (flat, size); `gradient @ jacobian` transforms a gradient."""
        factors = self._convert_to_factors(coordinates)
        factor_jacobian = np.zeros((len(self._constant), self.size + 1))
        factor_jacobian[self._targets, self._left] = factors[self._right]
        factor_jacobian[self._targets, self._right] += factors[self._left]
        return np.asarray(factor_jacobian[:, :-1] * (self._width * np.cosh(coordinates)))

    def compute_transform_curvature(
        self, estimates: Estimates, gradient: Array, *, with_thetas: bool
    ) -> Array:
        """Return the Hessian term of `transform_curvature`, shape (size, size), from the flat `gradient`."""
        gradient, start = gradient @ self.expansion_matrix, len(self._free_thetas)
        curvature = np.zeros((self.size, self.size))
        if with_thetas:
            thetas = [self._thetas[index] for index in self._free_thetas]
            values = estimates.theta[self._free_thetas]
            curvature[:start, :start] = np.diag(compute_theta_curvature(thetas, values, gradient[:start]))
        for block in self._blocks:
            span = slice(start, start + len(block.rows))
            curvature[span, span] = compute_block_curvature(
                block.compute_cholesky(estimates), block.rows, block.columns, gradient[span]
            )
            start = span.stop
        return curvature

    def is_feasible(self, estimates: Estimates) -> bool:
        """Return whether the free THETAs are within their bounds and the free blocks positive definite."""
        return all(
            theta.fixed or theta.lower < value < theta.upper
            for theta, value in zip(self._thetas, estimates.theta.tolist(), strict=True)
        ) and all(_is_positive_definite(block.get_matrix(estimates)) for block in self._blocks)

    def find_near_boundary(self, estimates: Estimates, step: Estimation) -> tuple[str, ...]:
        """Return the names of the parameters that fail NONMEM's default boundary test.

        A THETA or Cholesky pivot fails if it has moved 99% of the distance from its initial value to its
        bound.
        """
        names = []
        for number, (theta, value) in enumerate(zip(self._thetas, estimates.theta, strict=True), 1):
            bounds = [bound for bound in (theta.lower, theta.upper) if math.isfinite(bound)]
            is_near = any(
                abs(value - bound) <= _BOUNDARY_FRACTION * abs(theta.initial - bound) for bound in bounds
            )
            if is_near and step.theta_bound_test and not theta.fixed:
                names.append(f"THETA{number}")
        for block in self._blocks:
            if step.omega_bound_test if block.name == "omega" else step.sigma_bound_test:
                pivot_ratios = (
                    block.compute_cholesky(estimates).diagonal()
                    / block.compute_cholesky(self.initial).diagonal()
                )
                rows = block.span.start + 1 + np.flatnonzero(pivot_ratios <= _BOUNDARY_FRACTION)
                names += [f"{block.name.upper()}({row},{row})" for row in rows]
        return tuple(names)

    def _convert_to_factors(self, coordinates: Array) -> Array:
        return np.concatenate((self._origin + self._width * np.sinh(coordinates), _UNIT_FACTOR))

    def _convert_from_factors(self, factors: Array) -> Array:
        return np.asarray(np.arcsinh((factors - self._origin) / self._width))

    def _add_blocks(
        self, name: str, blocks: Sequence[VarianceBlock], flat_indices: IndexArray
    ) -> Iterator[tuple[int, int, int]]:
        """Add the factors of `blocks`, and yield each product as (flat index, left factor, right factor)."""
        for block in blocks:
            if block.fixed:
                continue
            if not block.same:
                self._blocks.append(_make_free_block(name, block))
                self._factors += _iter_block_factors(self._blocks[-1], self.initial, flat_indices)
            free, block_indices = self._blocks[-1], flat_indices[block.start :, block.start :]
            first = len(self._factors) - len(free.rows)
            self._free_index_by_flat_index |= {
                flat_index: index
                for index, flat_index in enumerate(block_indices[free.rows, free.columns], first)
            }
            for row, column, left, right in _iter_cholesky_products(free, first):
                yield block_indices[row, column], left, right


def _make_theta_factor(flat_index: int, theta: Theta) -> _Factor:
    if 0 <= theta.lower < theta.initial:
        width = _LINEAR_FRACTION * (theta.initial - theta.lower)
        return _Factor(flat_index, width, theta.lower, theta.lower, theta.upper)
    width = min(max(0.25 * abs(theta.initial), 1.0), theta.upper - theta.lower)
    return _Factor(flat_index, width, theta.initial, theta.lower, theta.upper)


def _make_free_block(name: str, block: VarianceBlock) -> _FreeBlock:
    pattern = np.tril(np.array(block.initial) != 0)
    if np.any(np.tril(pattern @ pattern.T) & ~pattern):
        message = f"the zeros in this {name.upper()} block cannot be kept while it is estimated"
        hint = "Order its rows so that the zeros form a band, or give them small initial values."
        raise InputError(Diagnostic(message, block.position, hint))
    rows, columns = np.nonzero(pattern)
    is_single_entry_column = pattern.sum(axis=0) == 1
    return _FreeBlock(
        name, slice(block.start, block.start + block.size), rows, columns, is_single_entry_column[columns]
    )


def _iter_block_factors(block: _FreeBlock, initial: Estimates, flat_indices: IndexArray) -> Iterator[_Factor]:
    """A pivot with elements below it is unbounded: crossing zero changes the sign of its covariances."""
    variances = block.get_matrix(initial).diagonal()
    for row, column, is_squared in zip(block.rows, block.columns, block.is_squared, strict=True):
        flat_index = flat_indices[block.span, block.span][row, column]
        if is_squared:
            yield _Factor(flat_index, _LINEAR_FRACTION * variances[row], lower=0.0)
        else:
            fraction = _LINEAR_FRACTION if row == column else 1.0
            yield _Factor(flat_index, math.sqrt(fraction * variances[row]))


def _iter_cholesky_products(block: _FreeBlock, first_factor: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield each term of LL′ as (row, column, left factor, right factor)."""
    for column in range(block.span.stop - block.span.start):
        element_indices = np.flatnonzero(block.columns == column).tolist()
        for count, left in enumerate(element_indices, 1):
            for right in element_indices[:count]:
                right_factor = _UNIT_FACTOR_INDEX if block.is_squared[left] else first_factor + right
                yield block.rows[left], block.rows[right], first_factor + left, right_factor


def _build_block_diagonal(blocks: Sequence[VarianceBlock]) -> Array:
    size = sum(block.size for block in blocks)
    matrix = np.zeros((size, size))
    for block in blocks:
        span = slice(block.start, block.start + block.size)
        matrix[span, span] = block.initial
    return matrix


def _is_positive_definite(matrix: Array) -> bool:
    if len(matrix) == 1:
        return bool(matrix[0, 0] > 0)
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True

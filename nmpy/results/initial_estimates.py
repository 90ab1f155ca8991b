"""Conversion between a problem's initial estimates and `Estimates`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, InputError, Position
from nmpy.model.parameters import VarianceBlock
from nmpy.model.problem import Problem
from nmpy.results.parameters import Estimates, collect_parameter_labels

VarianceBlocks = tuple[VarianceBlock, ...]


def get_initial_estimates(problem: Problem) -> Estimates:
    """Return the initial THETA, OMEGA and SIGMA of `problem` as new arrays."""
    theta = np.array([theta.initial for theta in problem.thetas], float)
    return Estimates(theta, _assemble_matrix(problem.omegas), _assemble_matrix(problem.sigmas))


def replace_initial_estimates(problem: Problem, estimates: Estimates) -> Problem:
    """Return `problem` with `estimates` as its initial estimates, under the same constraints."""
    values = estimates.theta.tolist()
    return replace(
        problem,
        thetas=tuple(
            replace(theta, initial=value) for theta, value in zip(problem.thetas, values, strict=True)
        ),
        omegas=_fill_blocks(problem.omegas, estimates.omega),
        sigmas=_fill_blocks(problem.sigmas, estimates.sigma),
    )


def validate_estimates(problem: Problem, estimates: Estimates, source: Position | None) -> Estimates:
    """Return `estimates` in the dimensions of `problem`, or raise InputError at `source` if they differ.

    The single zero that a .ext file has for an absent OMEGA or SIGMA is removed.
    """
    if not problem.eta_count and estimates.omega.any() and not estimates.sigma.any():
        # NONMEM reports the variances of EPS under OMEGA if the model has no ETA.
        estimates = Estimates(estimates.theta, omega=estimates.sigma, sigma=estimates.omega)
    omega, sigma = (
        matrix if size or matrix.any() else matrix[:0, :0]
        for matrix, size in ((estimates.omega, problem.eta_count), (estimates.sigma, problem.eps_count))
    )
    actual_counts = len(estimates.theta), len(omega), len(sigma)
    required_counts = len(problem.thetas), problem.eta_count, problem.eps_count
    if actual_counts != required_counts:
        counts = "{} THETA, {} ETA and {} EPS"
        actual, required = counts.format(*actual_counts), counts.format(*required_counts)
        message = f"these estimates are for {actual}; the model has {required}"
        raise InputError(Diagnostic(message, source))
    for name, blocks, matrix in (("OMEGA", problem.omegas, omega), ("SIGMA", problem.sigmas, sigma)):
        if not np.array_equal(_assemble_matrix(_fill_blocks(blocks, matrix)), matrix):
            raise InputError(
                Diagnostic(f"these estimates do not fit the blocks of the model's {name}", source)
            )
    return Estimates(estimates.theta, omega, sigma)


def override_estimates(problem: Problem, changes: Mapping[str, float]) -> Estimates:
    """Return the initial estimates with `changes`, by name or label. A SAME block copies its predecessor.

    Raises InputError for an unknown or ambiguous key, or a value that violates a constraint.
    """
    initial = get_initial_estimates(problem)
    labels = collect_parameter_labels(problem).items()
    values = dict(zip(initial.names, initial.flatten_values(), strict=True))
    overrides = {}
    for key, value in changes.items():
        names = [key] if key in values else [name for name, label in labels if label == key]
        if len(names) != 1:
            cause = "labels several parameters" if names else "is neither a parameter's name nor its label"
            raise InputError(Diagnostic(f"{key} {cause}", hint="Names look like THETA1 and OMEGA(2,1)."))
        overrides[names[0]] = value
    changed = replace_initial_estimates(
        problem, initial.unpack_values(np.array(list((values | overrides).values()), float))
    )
    result = get_initial_estimates(changed)
    for name, value in zip(result.names, result.flatten_values(), strict=True):
        if name in overrides and overrides[name] != value:
            raise InputError(
                Diagnostic(f"{name} cannot be {overrides[name]}: the model keeps it at {value:g}")
            )
    _check_constraints(changed)
    return result


def _check_constraints(problem: Problem) -> None:
    for number, theta in enumerate(problem.thetas, 1):
        if not (np.isfinite(theta.initial) and (theta.fixed or theta.lower <= theta.initial <= theta.upper)):
            raise InputError(Diagnostic(f"THETA{number} = {theta.initial} is out of bounds", theta.position))
    for block in problem.omegas + problem.sigmas:
        matrix = np.array(block.initial)
        is_fixed_zero = block.fixed and not matrix.any()
        if not is_fixed_zero and not (np.isfinite(matrix).all() and np.linalg.eigvalsh(matrix)[0] > 0):
            raise InputError(Diagnostic("the new values are not positive definite", block.position))


def _assemble_matrix(blocks: VarianceBlocks) -> Array:
    size = sum(block.size for block in blocks)
    matrix = np.zeros((size, size))
    for block in blocks:
        matrix[_get_block_slices(block)] = block.initial
    return matrix


def _fill_blocks(blocks: VarianceBlocks, matrix: Array) -> VarianceBlocks:
    filled: list[VarianceBlock] = []
    for block in blocks:
        values = (
            filled[-1].initial if block.same else tuple(map(tuple, matrix[_get_block_slices(block)].tolist()))
        )
        filled.append(replace(block, initial=values))
    return tuple(filled)


def _get_block_slices(block: VarianceBlock) -> tuple[slice, slice]:
    rows = slice(block.start, block.start + block.size)
    return rows, rows

"""Numerical test of whether a reduced model is nested in a full model.

Comparing text is insufficient, since users renumber and rewrite code. Instead, the reduced model's parameters
are mapped into the full model, and the remaining parameters take candidate null values. The models are nested
if every subject's OFV is then equal.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, combinations, islice, product

import numpy as np

from nmpy.common.arrays import Array
from nmpy.common.errors import NmpyError
from nmpy.model.ir.nodes import Assign, Expression, Number, Operation, iter_statements
from nmpy.model.parameters import VarianceBlock
from nmpy.model.problem import Problem
from nmpy.pipeline.bound_model import BoundModel
from nmpy.results.initial_estimates import get_initial_estimates, replace_initial_estimates
from nmpy.results.parameters import Estimates
from nmpy.workflow.common.fitted_model import FittedModel
from nmpy.workflow.common.refits import compute_subject_objectives

IndexMapping = tuple[int, ...]  # the full model's index of each parameter of the reduced model

_MAX_TRIAL_COUNT = 500
_SCREENING_SUBJECT_COUNT = 8
_OFV_TOLERANCE = 1e-3  # per subject


@dataclass(frozen=True)
class Nesting:
    """The parameters whose null value is on a boundary, where the chi-squared distribution is inexact."""

    variances_at_zero: tuple[str, ...]
    thetas_at_bound: tuple[str, ...]


def find_nesting(reduced: FittedModel, full: FittedModel) -> Nesting | None:
    """Return the nesting of `reduced` in `full`. None does not prove that the models are not nested."""
    # Avoid the final estimates: at a bound, different models can agree by coincidence.
    point = reduced.estimates.unpack_values(
        (reduced.estimates.flatten_values() + get_initial_estimates(reduced.problem).flatten_values()) / 2
    )
    subject_count = reduced.data.subject_count
    screening_subjects = np.unique(
        np.linspace(0, subject_count - 1, _SCREENING_SUBJECT_COUNT).astype(np.intp)
    )
    stages = (
        [np.arange(subject_count)]
        if reduced.problem.single_subject
        else [screening_subjects, np.arange(subject_count)]
    )
    expected_ofvs = [
        compute_subject_objectives(BoundModel(reduced.problem, reduced.data.select_subjects(subjects)), point)
        for subjects in stages
    ]
    models = [BoundModel(full.problem, full.data.select_subjects(subjects)) for subjects in stages]
    for trial in islice(_generate_trials(reduced.problem, point, full.problem), _MAX_TRIAL_COUNT):
        with suppress(NmpyError):  # the larger model fails at these values
            if all(
                np.allclose(compute_subject_objectives(model, trial), expected, 0, _OFV_TOLERANCE)
                for model, expected in zip(models, expected_ofvs, strict=True)
            ):
                return _describe_nesting(full.problem, trial)
    return None


def _describe_nesting(full: Problem, null: Estimates) -> Nesting:
    null_problem = replace_initial_estimates(full, null)
    variances = tuple(
        f"{name}({row},{row})"
        for name, blocks in (("OMEGA", null_problem.omegas), ("SIGMA", null_problem.sigmas))
        for block in blocks
        for row, value in enumerate(np.diag(block.initial), block.start + 1)
        if value == 0 and not (block.fixed or block.same)
    )
    bound_flags = (
        not theta.fixed and theta.initial in (theta.lower, theta.upper) for theta in null_problem.thetas
    )
    return Nesting(
        variances, tuple(f"THETA{number}" for number, is_at_bound in enumerate(bound_flags, 1) if is_at_bound)
    )


def _generate_trials(reduced: Problem, point: Estimates, full: Problem) -> Iterator[Estimates]:
    """Yield candidates, most probable first: null values 0 and 1, then the other numbers in `reduced`."""
    omegas = list(islice(_generate_matrices(reduced.omegas, point.omega, full.omegas), _MAX_TRIAL_COUNT))
    sigmas = list(islice(_generate_matrices(reduced.sigmas, point.sigma, full.sigmas), _MAX_TRIAL_COUNT))
    if not (omegas and sigmas):
        return
    code = iter_statements(reduced.code.record_statements)
    numbers = (
        number
        for statement in code
        if isinstance(statement, Assign)
        for number in _iter_constants(statement.value)
    )
    default_nulls = [0.0, 1.0]
    tried = set()
    for null_values in (
        default_nulls,
        list(dict.fromkeys([*default_nulls, *point.theta.tolist(), *numbers])),
    ):
        for theta in _generate_theta_vectors(reduced, point.theta, full, null_values):
            if theta not in tried:
                tried.add(theta)
                for omega, sigma in product(omegas, sigmas):
                    yield Estimates(np.array(theta), omega, sigma)


def _iter_constants(expression: Expression) -> Iterator[float]:
    if isinstance(expression, Number):
        yield expression.value
    elif isinstance(expression, Operation):
        yield from chain.from_iterable(map(_iter_constants, expression.operands))


def _generate_theta_vectors(
    reduced: Problem, values: Array, full: Problem, null_values: list[float]
) -> Iterator[tuple[float, ...]]:
    free_labels = [
        {index: spec.label for index, spec in enumerate(problem.thetas) if not spec.fixed}
        for problem in (reduced, full)
    ]
    for mapping in _generate_index_mappings(*free_labels):
        mapped_values = dict(zip(mapping, values[list(free_labels[0])].tolist(), strict=True))
        choices = []
        for index, theta in enumerate(full.thetas):
            fixed_values = [spec.initial for spec in reduced.thetas[index : index + 1] if spec.fixed]
            feasible_values = [
                null
                for null in dict.fromkeys(fixed_values + null_values)
                if theta.lower <= null <= theta.upper
            ]
            choices.append(
                [theta.initial]
                if theta.fixed
                else [mapped_values[index]]
                if index in mapped_values
                else feasible_values
            )
        yield from product(*choices)


def _generate_matrices(
    reduced: Sequence[VarianceBlock], values: Array, full: Sequence[VarianceBlock]
) -> Iterator[Array]:
    """Yield each matrix of the full model that satisfies its structural zeros, FIX and SAME."""
    reduced_labels, full_labels = _collect_row_labels(reduced), _collect_row_labels(full)
    rows, size = list(reduced_labels), sum(block.size for block in full)
    free_rows = {
        row for block in reduced if not block.fixed for row in range(block.start, block.start + block.size)
    }
    for mapping in _generate_index_mappings(reduced_labels, full_labels):
        matrix, constrained = np.zeros((size, size)), np.zeros((size, size))
        matrix[np.ix_(mapping, mapping)] = values[np.ix_(rows, rows)]
        free_indices = {full_index for full_index, row in zip(mapping, rows, strict=True) if row in free_rows}
        previous = matrix
        for block in full:
            span = slice(block.start, block.start + block.size)
            if block.fixed and free_indices & set(range(span.start, span.stop)):
                break
            block_values = np.where(block.initial, matrix[span, span], 0)
            previous = constrained[span, span] = (
                np.array(block.initial) if block.fixed else previous if block.same else block_values
            )
        else:
            if np.array_equal(matrix, constrained):
                yield matrix


def _collect_row_labels(blocks: Sequence[VarianceBlock]) -> dict[int, str]:
    """Return the label of each row with a non-zero variance, by row index."""
    return {
        block.start + row: block.labels[row] if block.labels else ""
        for block in blocks
        for row in range(block.size)
        if block.initial[row][row]
    }


def _generate_index_mappings(reduced: dict[int, str], full: dict[int, str]) -> Iterator[IndexMapping]:
    """Return the mappings by label, then by number, then every order-preserving mapping."""
    by_label = {label: full_index for full_index, label in full.items() if label}
    labelled = tuple(by_label.get(label, -1) for label in reduced.values())
    preferred = [
        mapping for mapping in (labelled, tuple(reduced)) if len(full.keys() & mapping) == len(reduced)
    ]
    return iter(dict.fromkeys([*preferred, *islice(combinations(full, len(reduced)), _MAX_TRIAL_COUNT)]))

"""The files beside the listing: .ext .phi .phm .cov .cor .coi .rmt .smt .grd .shk and .cpu."""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, InputError
from nmpy.model.methods import Method
from nmpy.model.problem import Problem
from nmpy.output.estimation_report import (
    NOT_ESTIMATED,
    EstimationReport,
    iter_estimation_reports,
    iter_shrinkage_statistics,
)
from nmpy.results import derived
from nmpy.results.estimation import IndividualEstimates
from nmpy.results.fortran import EditDescriptor, parse_delimited_format
from nmpy.results.subproblem import SubproblemResult

OBJECTIVE_FORMAT = EditDescriptor("G", 26, 17, 1, 3)  # as Fortran's list-directed output writes a double
SHRINKAGE_TYPES = (  # TYPE in a .shk file is the one-based index in this tuple
    *("ETABAR:", "SE:", "P VAL.:", "ETASHRINKSD(%)", "EPSSHRINKSD(%)", "EBVSHRINKSD(%)", "N:"),
    *("ETASHRINKVR(%)", "EBVSHRINKVR(%)", "EPSSHRINKVR(%)", "RELATIVEINF(%)"),
)


class ExtRow(IntEnum):
    """The special values of ITERATION in a .ext file."""

    FINAL = -1000000000
    STANDARD_ERRORS = -1000000001
    EIGENVALUES = -1000000002
    CONDITION = -1000000003
    CORRELATIONS = -1000000004
    CORRELATION_ERRORS = -1000000005
    FIXED = -1000000006
    TERMINATION = -1000000007
    DERIVATIVES = -1000000008  # of the log-likelihood


def format_side_files(
    problem: Problem, result: SubproblemResult, run_name: str, first_table: int
) -> Iterator[tuple[str, str]]:
    """Yield pairs of a file name, such as run1.ext, and the text to append to that file.

    `first_table` is the TABLE NO. of the first estimation step of `result`.
    """
    for step in iter_estimation_reports(problem, result, first_table):
        yield step.options.file or f"{run_name}.ext", _format_ext(step)
        texts = {
            "phi": _format_phi(step),
            "phm": _format_phm(step),
            "grd": _format_grd(step),
            "shk": _format_shk(step),
        }
        texts |= {suffix: _format_matrix(step, matrix) for suffix, matrix in step.collect_matrices().items()}
        yield from ((f"{run_name}.{suffix}", text) for suffix, text in texts.items() if text)


def check_formats(problem: Problem) -> None:
    """Raise InputError for an invalid FORMAT in $ESTIMATION or $COVARIANCE."""
    for step in (*problem.estimations, problem.covariance):
        if step and step.format:
            try:
                parse_delimited_format(step.format)
            except ValueError as error:
                raise InputError(Diagnostic(str(error), step.position)) from None


def format_cpu_time(seconds: float) -> str:
    """Return the content of the .cpu file."""
    return f"{seconds:12.3f}\n"


def _list_triangle_indices(size: int, order: str) -> list[tuple[int, int]]:
    rows, columns = np.triu_indices(size) if order.upper().endswith("U") else np.tril_indices(size)
    return list(zip(rows.tolist(), columns.tolist(), strict=True))


def _map_parameter_indices(step: EstimationReport) -> dict[str, int]:
    """Map column labels, sorted by ORDER, to flat indices. An absent SIGMA or OMEGA has one, at -1."""
    estimates, order = step.result.estimates, step.options.order.upper()
    index_by_name = {name: index for index, name in enumerate(estimates.names)}
    groups = {"T": {name: index_by_name[name] for name in estimates.names[: len(estimates.theta)]}}
    for name, matrix in (("SIGMA", estimates.sigma), ("OMEGA", estimates.omega)):
        groups[name[0]] = {
            f"{name}({i + 1},{j + 1})": index_by_name.get(f"{name}({max(i, j) + 1},{min(i, j) + 1})", -1)
            for i, j in _list_triangle_indices(max(len(matrix), 1), order)
        }
    return {label: index for letter in order[:3] for label, index in groups[letter].items()}


def _format_ext(step: EstimationReport) -> str:
    result, indices = step.result, _map_parameter_indices(step)

    def reorder_values(flat_values: ArrayLike, fill_value: float = 0) -> Array:
        return np.append(np.asarray(flat_values, np.float64), fill_value)[list(indices.values())]

    special_rows = {
        ExtRow.CORRELATIONS: reorder_values(
            derived.convert_to_correlations(result.estimates).flatten_values()
        ),
        ExtRow.FIXED: reorder_values(
            ~step.free_mask if step.method_output.reports_same_as_fixed else result.fixed, 1
        ),
    }
    if errors := step.compute_standard_errors():
        special_rows[ExtRow.STANDARD_ERRORS] = reorder_values(errors[0], NOT_ESTIMATED)
        special_rows[ExtRow.CORRELATION_ERRORS] = reorder_values(errors[1], NOT_ESTIMATED)
    if (eigenvalues := step.compute_eigenvalues()) is not None and len(eigenvalues):
        smallest, largest = eigenvalues[[0, -1]]
        special_rows[ExtRow.EIGENVALUES] = _pad_with_zeros(eigenvalues, len(indices))
        special_rows[ExtRow.CONDITION] = _pad_with_zeros(
            [largest / smallest, smallest, largest], len(indices)
        )
    if step.has_search:
        special_rows[ExtRow.TERMINATION] = _pad_with_zeros(step.termination_codes, len(indices))
        if result.gradient is not None:
            special_rows[ExtRow.DERIVATIVES] = reorder_values(np.where(result.fixed, 0, result.gradient / -2))
    rows = [
        [entry.number, *reorder_values(entry.estimates.flatten_values()), entry.objective]
        for entry in step.printed_iterations
    ]
    rows.append([ExtRow.FINAL, *reorder_values(result.estimates.flatten_values()), result.objective])
    rows += [[code, *special_rows[code], 0] for code in sorted(special_rows, reverse=True)]
    heading = _format_heading(
        step,
        ["ITERATION", *indices, step.method_output.objective_label],
        f"Goal Function={step.method_output.objective_title}: ",
    )
    return heading + _format_body(step, np.array(rows, np.float64), identifier_count=1, has_objective=True)


def _build_individual_columns(
    step: EstimationReport, individuals: IndividualEstimates
) -> tuple[list[str], Array]:
    means, (mean, covariance) = individuals.etas, ("ETA", "ETC")
    if step.method_output.reports_phi and not step.options.em.phitype:
        mean, covariance = "PHI", "PHC"
        means = means if individuals.mu_values is None else means + individuals.mu_values
    pairs = _list_triangle_indices(means.shape[1], step.options.order)
    labels = [f"{mean}({number})" for number in range(1, means.shape[1] + 1)]
    labels += [f"{covariance}({i + 1},{j + 1})" for i, j in pairs]
    columns = [means, *(individuals.eta_covariances[:, i, j] for i, j in pairs), individuals.objectives]
    table = np.column_stack(columns)
    if step.options.method is Method.FO:
        table[:, :-1] = 0  # POSTHOC estimates reach tables only
    return [*labels, step.method_output.objective_label], table


def _build_subject_columns(individuals: IndividualEstimates) -> Array:
    return np.column_stack([np.arange(1, len(individuals.ids) + 1), individuals.ids])


def _format_phi(step: EstimationReport) -> str:
    if not (individuals := step.result.individuals):
        return ""
    labels, values = _build_individual_columns(step, individuals)
    rows = np.column_stack([_build_subject_columns(individuals), values])
    return _format_heading(step, ["SUBJECT_NO", "ID", *labels]) + _format_body(
        step, rows, identifier_count=2, has_objective=True
    )


def _format_phm(step: EstimationReport) -> str:
    blocks = []
    for number, entry in enumerate(step.result.subpopulations, 1):
        labels, values = _build_individual_columns(step, entry.individuals)
        numbers = np.full(len(values), number)
        blocks.append(
            np.column_stack([_build_subject_columns(entry.individuals), numbers, entry.probabilities, values])
        )
    if not blocks:
        return ""
    rows = np.stack(blocks, axis=1).reshape(-1, blocks[0].shape[1])
    heading = _format_heading(step, ["SUBJECT_NO", "ID", "SUBPOP", "PMIX", *labels])
    return heading + _format_body(step, rows, identifier_count=3, has_objective=True)


def _format_grd(step: EstimationReport) -> str:
    rows = [
        [entry.number, *entry.gradient] for entry in step.printed_iterations if entry.gradient is not None
    ]
    if not rows:
        return ""
    labels = [f"GRD({number})" for number in range(1, len(rows[0]))]
    return _format_heading(step, ["ITERATION", *labels]) + _format_body(
        step, np.array(rows, np.float64), identifier_count=1
    )


def _format_shk(step: EstimationReport) -> str:
    width = max(len(step.result.estimates.omega), len(step.result.estimates.sigma))
    rows = [
        [kind, subpopulation, *_pad_with_zeros(statistics[label], width)]
        for subpopulation, statistics in enumerate(iter_shrinkage_statistics(step), 1)
        for kind, label in enumerate(SHRINKAGE_TYPES, 1)
    ]
    if not rows:
        return ""
    heading = _format_heading(step, ["TYPE", "SUBPOP", *(f"ETA({number})" for number in range(1, width + 1))])
    return re.sub(r"(?m)^ TYPE", "TYPE ", heading) + _format_body(
        step, np.array(rows, np.float64), identifier_count=2
    )


def _format_matrix(step: EstimationReport, matrix: Array) -> str:
    indices, row_format = _map_parameter_indices(step), parse_delimited_format(step.options.format)
    order = list(indices.values())
    format_cell = cache(row_format.format_cell)  # most cells are zero
    lines = [
        row_format.format_line([row_format.format_labels([label]).strip(), *map(format_cell, row)]) + "\n"
        for label, row in zip(indices, np.pad(matrix, (0, 1))[np.ix_(order, order)].tolist(), strict=True)
    ]
    return _format_heading(step, ["NAME", *indices]) + "".join(lines)


def _pad_with_zeros(values: ArrayLike, length: int) -> Array:
    return np.append(np.asarray(values, np.float64), np.zeros(length))[:length]


def _format_heading(step: EstimationReport, labels: Sequence[str], objective_title: str = "") -> str:
    title = (
        f"TABLE NO. {step.table_number:5d}: {step.title}: {objective_title}Problem={step.problem.number} "
        f"Subproblem={step.subproblem} Superproblem1=0 Iteration1=0 Superproblem2=0 Iteration2=0\n"
    )
    label_line = parse_delimited_format(step.options.format).format_labels(labels) + "\n"
    return ("" if step.options.no_title else title) + ("" if step.options.no_label else label_line)


def _format_body(
    step: EstimationReport, rows: Array, identifier_count: int, has_objective: bool = False
) -> str:
    """Format `rows`, whose first `identifier_count` columns are indices or IDs.

    If `has_objective` is set, the last column is written in full precision.
    """
    row_format = parse_delimited_format(step.options.format)
    overrides: list[EditDescriptor | None] = [None] * rows.shape[1]
    overrides[:identifier_count] = [
        _choose_identifier_format(column, row_format.width) for column in rows.T[:identifier_count]
    ]
    if has_objective:
        overrides[-1] = OBJECTIVE_FORMAT
    text = b"".join(row_format.format_rows(list(rows.T), overrides)).decode()
    return text.replace(" " * (OBJECTIVE_FORMAT.exponent_digits + 2) + "\n", "\n")


def _choose_identifier_format(values: Array, width: int) -> EditDescriptor:
    if (values != np.rint(values)).any():
        return OBJECTIVE_FORMAT
    return EditDescriptor("I", max(width, len(f"{values.min():.0f}"), len(f"{values.max():.0f}")))

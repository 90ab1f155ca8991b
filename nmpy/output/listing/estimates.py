"""An estimation step's pages of results: objective, estimates, standard errors and matrices."""

from collections.abc import Iterator, Sequence

import numpy as np

from nmpy.common.arrays import Array
from nmpy.output.estimation_report import NOT_ESTIMATED, EstimationReport
from nmpy.output.listing.layout import format_banner, get_cell_format, wrap_cells
from nmpy.results import derived
from nmpy.results.parameters import Estimates

_HEADINGS = {
    "cov": "COVARIANCE MATRIX OF ESTIMATE",
    "cor": "CORRELATION MATRIX OF ESTIMATE",
    "coi": "INVERSE COVARIANCE MATRIX OF ESTIMATE",
    "rmt": "R MATRIX",
    "smt": "S MATRIX",
}
_CELLS_PER_LINE = 12
_MAX_FULL_MATRIX_SIZE = 100  # larger matrices are compressed, since most of their cells would be dots


def format_result_lines(report: EstimationReport) -> Iterator[str]:
    """Yield the lines of the objective, estimates, standard errors, matrices and eigenvalues."""
    estimates = report.result.estimates
    yield from format_banner(report.title, report.method_output.objective_title, "#OBJT:")
    yield f" #OBJV:{'*' * 44} {report.result.objective:12.3f}       {'*' * 50}"
    yield from format_banner(report.title, "FINAL PARAMETER ESTIMATE")
    yield from _format_parameter_lines(report, estimates, derived.convert_to_correlations(estimates))
    if errors := report.compute_standard_errors():
        yield from format_banner(report.title, "STANDARD ERROR OF ESTIMATE")
        masked_errors = (np.where(flat == NOT_ESTIMATED, np.nan, flat) for flat in errors)
        yield from _format_parameter_lines(report, *map(estimates.unpack_values, masked_errors))
    for suffix, matrix in report.collect_matrices().items():
        yield from format_banner(report.title, _HEADINGS[suffix])
        yield from _format_matrix_lines(report, matrix)
    if (eigenvalues := report.compute_eigenvalues()) is not None:
        yield from format_banner(report.title, "EIGENVALUES OF COR MATRIX OF ESTIMATE")
        width = get_cell_format(report.problem.listing_digits).width
        yield from wrap_cells(
            " " * 4, [f"{number + 1:{width}d}" for number in range(len(eigenvalues))], _CELLS_PER_LINE, 5
        )
        yield from (" ", *_format_row_lines(report, " ", eigenvalues), " ")


def _format_row_lines(report: EstimationReport, prefix: str, values: Array) -> Iterator[str]:
    """Format one row of `values`. NaN marks an element that is not estimated, and is written as dots."""
    cell_format = get_cell_format(report.problem.listing_digits)
    cells = [
        ("." * 9).rjust(cell_format.width) if np.isnan(value) else cell_format.format_value(value)
        for value in values
    ]
    return wrap_cells(prefix.ljust(7), cells, _CELLS_PER_LINE, 8)


def _format_label_lines(report: EstimationReport, labels: Sequence[str], indent: int) -> Iterator[str]:
    width = get_cell_format(report.problem.listing_digits).width
    return wrap_cells(
        " " * indent, [label[: width - 1].ljust(width) for label in labels], _CELLS_PER_LINE, indent + 1
    )


def _format_triangle_lines(
    report: EstimationReport, labels: Sequence[str], matrix: Array, indent: int
) -> Iterator[str]:
    yield from (*_format_label_lines(report, labels, indent), " ")
    for row, label in enumerate(labels):
        yield from (f" {label}", *_format_row_lines(report, "+", matrix[row, : row + 1]), " ")


def _list_theta_labels(count: int) -> list[str]:
    return [f"TH{number:2d}" for number in range(1, count + 1)]


def _substitute_aliases(report: EstimationReport, array: str, labels: Sequence[str]) -> list[str]:
    """Return the `labels` of the elements of `array`, replaced by their aliases unless NOSUB=1."""
    no_sub = report.problem.no_sub if report.options.no_sub is None else report.options.no_sub
    aliases = {} if no_sub == 1 else dict(report.problem.aliases)
    return [aliases.get(f"{array}({number})", label) for number, label in enumerate(labels, 1)]


def _format_parameter_lines(
    report: EstimationReport, values: Estimates, correlations: Estimates
) -> Iterator[str]:
    if len(values.theta):
        labels = _substitute_aliases(report, "THETA", _list_theta_labels(len(values.theta)))
        yield from ("", " THETA - VECTOR OF FIXED EFFECTS PARAMETERS   *********", "", "")
        yield from (
            *_format_label_lines(report, labels, 9),
            " ",
            *_format_row_lines(report, " ", values.theta),
            " ",
        )
    yield from _format_variance_lines(report, "COV", values)
    if len(values.omega) or len(values.sigma):
        yield from ("1", *_format_variance_lines(report, "CORR", correlations))


def _format_variance_lines(report: EstimationReport, form: str, values: Estimates) -> Iterator[str]:
    for name, effects, matrix in (("OMEGA", "ETAS", values.omega), ("SIGMA", "EPSILONS", values.sigma)):
        if len(matrix):
            yield from (
                "",
                "",
                f" {name} - {form} MATRIX FOR RANDOM EFFECTS - {effects}  ".ljust(55, "*"),
                "",
                "",
            )
            labels = [f"{effects[: 3 if number < 10 else 2]}{number}" for number in range(1, len(matrix) + 1)]
            yield from _format_triangle_lines(
                report, _substitute_aliases(report, effects[:3], labels), matrix, 9
            )


def _list_short_names(estimates: Estimates) -> list[str]:
    """Return the labels TH 1, OM12, SG11 and so on, in the order of `report_order`."""
    digits = 1 if max(len(estimates.omega), len(estimates.sigma)) < 10 else 2
    return _list_theta_labels(len(estimates.theta)) + [
        f"{name}{row + 1:0{digits}d}{column + 1:0{digits}d}"
        for name, matrix in (("OM", estimates.omega), ("SG", estimates.sigma))
        for row, column in zip(*np.triu_indices(len(matrix)), strict=True)
    ]


def _format_matrix_lines(report: EstimationReport, matrix: Array) -> Iterator[str]:
    order = report.result.estimates.report_order
    labels, free, matrix = (
        _list_short_names(report.result.estimates),
        report.free_mask[order],
        matrix[np.ix_(order, order)],
    )
    if report.covariance_options.compress or len(labels) > _MAX_FULL_MATRIX_SIZE:
        return _format_compressed_lines(
            report, [labels[index] for index in np.flatnonzero(free)], matrix[np.ix_(free, free)]
        )
    return _format_triangle_lines(report, labels, np.where(np.outer(free, free), matrix, np.nan), 12)


def _format_compressed_lines(report: EstimationReport, labels: list[str], matrix: Array) -> Iterator[str]:
    pairs = list(zip(*np.tril_indices(len(labels)), strict=True))
    cell_format = get_cell_format(report.problem.listing_digits)
    names = wrap_cells(
        " " * 3, [f"{labels[row]:>6} | {labels[column]:{cell_format.width - 2}}" for row, column in pairs], 7
    )
    values = wrap_cells("", [f"     {cell_format.format_value(matrix[pair])}  " for pair in pairs], 7)
    for lines in zip(names, values, strict=True):
        yield from (*lines, "")

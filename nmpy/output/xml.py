"""The .xml file: `format_header`, then `format_subproblem` for each subproblem, then `format_footer`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from html import escape

import numpy as np

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic
from nmpy.data.dataset import Dataset
from nmpy.model.methods import Method
from nmpy.model.problem import Problem
from nmpy.model.steps import Estimation
from nmpy.output.estimation_report import (
    NONMEM_VERSION,
    EstimationReport,
    iter_estimation_reports,
    iter_shrinkage_statistics,
)
from nmpy.output.listing import format_problem_summary
from nmpy.output.listing.header_footer import PROGRAM_LINES, format_notice_lines
from nmpy.output.listing.layout import join_lines
from nmpy.output.listing.search import (
    format_covariance_failure_lines,
    format_option_lines,
    format_termination_lines,
)
from nmpy.results import derived
from nmpy.results.parameters import Estimates
from nmpy.results.subproblem import SubproblemResult

_NAMESPACE = "http://namespaces.oreilly.com/xmlnut/address"  # required by readers of NONMEM's XML
_FORBIDDEN_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_MATRIX_TAGS = {
    "cov": "covariance",
    "cor": "correlation",
    "coi": "invcovariance",
    "rmt": "rmatrix",
    "smt": "smatrix",
}
_SHRINKAGE_TAGS = {  # the element, and the stem of its columns' names
    "ETABAR:": ("etabar", "ETA"),
    "SE:": ("etabarse", "ETA"),
    "N:": ("etabarn", "ETA"),
    "P VAL.:": ("etabarpval", "ETA"),
    "ETASHRINKSD(%)": ("etashrinksd", "ETA"),
    "ETASHRINKVR(%)": ("etashrinkvr", "ETA"),
    "EBVSHRINKSD(%)": ("ebvshrinksd", "EBV"),
    "EBVSHRINKVR(%)": ("ebvshrinkvr", "EBV"),
    "RELATIVEINF(%)": ("relativeinf", "REL"),
    "EPSSHRINKSD(%)": ("epsshrinksd", "EPS"),
    "EPSSHRINKVR(%)": ("epsshrinkvr", "EPS"),
}


def format_header(control_text: str, notices: Iterable[Diagnostic], start_time: datetime) -> str:
    """Return the XML declaration and the elements before the first problem."""
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<nm:output xmlns:nm="{_NAMESPACE}">\n'
        + _format_text_element("start_datetime", start_time.isoformat(timespec="milliseconds"))
        + _format_text_element("control_stream", "\n" + control_text)
        + _format_text_element("nmtran", join_lines(format_notice_lines(notices)))
        + f"<nm:nonmem nm:version='{NONMEM_VERSION}'>\n"
        + _format_text_element("program_information", join_lines(PROGRAM_LINES))
    )


def format_subproblem(problem: Problem, data: Dataset, result: SubproblemResult, first_table: int) -> str:
    """Return the `problem` element of `result`, with table numbers from `first_table`."""
    children = [_format_text_element("problem_title", problem.title)]
    if result.number <= 1:
        children.append(_format_text_element("problem_information", format_problem_summary(problem, data)))
    for number, report in enumerate(iter_estimation_reports(problem, result, first_table), 1):
        children.append(
            _format_parent_element(
                "estimation", [*_format_search(report), *_format_results(report)], number=number, type=0
            )
        )
    superproblems = dict.fromkeys(("superproblem1", "iteration1", "superproblem2", "iteration2"), 0)
    return _format_parent_element(
        "problem", children, number=problem.number, subproblem=result.number, **superproblems
    )


def format_footer(cpu_seconds: float, stop_time: datetime) -> str:
    """Return the stop time, the CPU time and the closing tags."""
    stop = _format_text_element("stop_datetime", stop_time.isoformat(timespec="milliseconds"))
    return f"</nm:nonmem>\n{stop}{_format_text_element('total_cputime', f'{cpu_seconds:.3f}')}</nm:output>\n"


def _get_method_name(options: Estimation) -> str:
    if not options.method.spec.output.names_approximation:
        return options.method.name.lower()
    name = "fo" if options.method is Method.FO else "laplace_ce" if options.laplace else "foce"
    return name + "i" * options.interaction


def _format_search(report: EstimationReport) -> Iterator[str]:
    termination = report.result.termination
    yield _format_text_element("table_series", report.table_number)
    yield _format_text_element("estimation_method", _get_method_name(report.options))
    yield _format_text_element("estimation_title", report.title)
    yield _format_text_element("estimation_information", join_lines(format_option_lines(report)))
    if report.has_search:
        status, *messages = report.termination_codes
        yield _format_parent_element(
            "monitor",
            (
                _format_text_element("obj", entry.objective, iteration=entry.number)
                for entry in report.printed_iterations
            ),
        )
        yield _format_text_element("termination_status", status)
        yield _format_text_element("termination_nfuncevals", termination.evaluation_count)
        if termination.significant_digits is not None:
            yield _format_text_element("termination_sigdigits", termination.significant_digits)
        yield _format_text_element("termination_information", join_lines(format_termination_lines(report)))
        yield _format_vector("termination_txtmsg", messages)
    yield from _format_shrinkage(report)
    yield _format_text_element("estimation_elapsed_time", f"{report.result.seconds:.2f}")
    if covariance := report.result.covariance:
        yield _format_text_element(
            "covariance_information", join_lines(format_covariance_failure_lines(report))
        )
        yield _format_text_element("covariance_status", "", error=int(covariance.matrix is None))
        yield _format_text_element("covariance_elapsed_time", f"{covariance.seconds:.2f}")


def _format_shrinkage(report: EstimationReport) -> Iterator[str]:
    subpopulations = list(iter_shrinkage_statistics(report))
    for label, (tag, stem) in _SHRINKAGE_TAGS.items() if subpopulations else ():
        rows = (
            _format_row(
                f"SUBPOP{number}", [f"{stem}{index + 1}" for index in range(len(entry[label]))], entry[label]
            )
            for number, entry in enumerate(subpopulations, 1)
        )
        yield _format_parent_element(tag, rows)


def _format_results(report: EstimationReport) -> Iterator[str]:
    estimates = report.result.estimates
    yield _format_text_element("final_objective_function_text", report.method_output.objective_title)
    yield _format_text_element("final_objective_function", report.result.objective)
    yield from _format_parameters("", estimates, derived.convert_to_correlations(estimates))
    if errors := report.compute_standard_errors():
        yield from _format_parameters("se", *map(estimates.unpack_values, errors))
    order, names = estimates.report_order, estimates.names
    for suffix, matrix in report.collect_matrices().items():
        yield _format_triangle(
            _MATRIX_TAGS[suffix], matrix[np.ix_(order, order)], [names[index] for index in order]
        )
    if (eigenvalues := report.compute_eigenvalues()) is not None:
        yield _format_vector("eigenvalues", eigenvalues.tolist())


def _format_parameters(suffix: str, values: Estimates, correlations: Estimates) -> Iterator[str]:
    yield _format_vector(f"theta{suffix}", values.theta.tolist())
    for form, estimates in (("", values), ("c", correlations)):
        for name, matrix in (("omega", estimates.omega), ("sigma", estimates.sigma)):
            if len(matrix):
                yield _format_triangle(
                    name + form + suffix, matrix, [str(row + 1) for row in range(len(matrix))]
                )


def _format_vector(tag: str, values: Iterable[float]) -> str:
    return _format_parent_element(
        tag, (_format_text_element("val", value, name=number) for number, value in enumerate(values, 1))
    )


def _format_triangle(tag: str, matrix: Array, names: Sequence[str]) -> str:
    return _format_parent_element(
        tag, (_format_row(name, names, matrix[row, : row + 1]) for row, name in enumerate(names))
    )


def _format_row(name: str, columns: Sequence[str], values: Array) -> str:
    pairs = zip(columns, values.tolist(), strict=False)
    return _format_parent_element(
        "row", (f"<nm:col nm:cname='{column}'>{value}</nm:col>\n" for column, value in pairs), rname=name
    )


def _format_text_element(tag: str, content: object, **attributes: object) -> str:
    return _format_element(tag, escape(_FORBIDDEN_CHARACTERS.sub(" ", str(content)), quote=False), attributes)


def _format_parent_element(tag: str, children: Iterable[str], **attributes: object) -> str:
    return _format_element(tag, "\n" + "".join(children), attributes)


def _format_element(tag: str, markup: str, attributes: dict[str, object]) -> str:
    """Attributes hold only numbers and nmpy's own names, so they need no escaping."""
    attribute_text = "".join(f" nm:{name}='{value}'" for name, value in attributes.items())
    return f"<nm:{tag}{attribute_text}>{markup}</nm:{tag}>\n"

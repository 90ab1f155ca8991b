"""The sections of the listing, to be concatenated in this order:

`format_header`; for each problem `format_problem_summary`, then each `format_subproblem` followed by its
printed tables and plots; `format_run_error` if the run failed; `format_footer`. For invalid input,
`format_input_error` replaces all but the footer.
"""

from collections.abc import Iterator

from nmpy.model.problem import Problem
from nmpy.output.estimation_report import iter_estimation_reports
from nmpy.output.listing.estimates import format_result_lines
from nmpy.output.listing.header_footer import (
    format_footer,
    format_header,
    format_input_error,
    format_run_error,
)
from nmpy.output.listing.layout import join_lines
from nmpy.output.listing.search import format_search_lines
from nmpy.output.listing.summary import format_problem_summary
from nmpy.results.subproblem import SubproblemResult

__all__ = [
    "format_footer",
    "format_header",
    "format_input_error",
    "format_problem_summary",
    "format_run_error",
    "format_subproblem",
]


def format_subproblem(problem: Problem, result: SubproblemResult, first_table: int) -> str:
    """Return the seeds and estimation steps of `result`, with table numbers from `first_table`."""
    lines = ["1", *_format_simulation_lines(problem, result)]
    if not result.estimations:
        lines.append(" ESTIMATION STEP OMITTED:                 YES")
    for report in iter_estimation_reports(problem, result, first_table):
        lines += [*format_search_lines(report), *format_result_lines(report)]
    return join_lines(lines)


def _format_simulation_lines(problem: Problem, result: SubproblemResult) -> Iterator[str]:
    if result.number:
        yield from (f" PROBLEM NO.: {problem.number:11d}      SUBPROBLEM NO.: {result.number:11d}", "")
    if result.seeds:
        yield " SIMULATION STEP PERFORMED"
    for number, (first_seed, second_seed) in enumerate(result.seeds, 1):
        yield from (f" SOURCE {number:2d}:", f"    SEED1: {first_seed:13d}   SEED2: {second_seed:13d}")

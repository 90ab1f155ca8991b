"""An estimation step in the listing, from #TBLN to its elapsed times: options, iterations and termination."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from nmpy.common.arrays import Array
from nmpy.model.methods import Method
from nmpy.output.estimation_report import (
    EstimationReport,
    compute_log_two_pi_constant,
    iter_shrinkage_statistics,
)
from nmpy.output.listing.layout import format_flag, wrap_cells
from nmpy.output.side_files import OBJECTIVE_FORMAT
from nmpy.results.estimation import Iteration, Status
from nmpy.results.fortran import format_number, format_numbers
from nmpy.results.parameters import collect_parameter_labels

NEAR_BOUNDARY_TAG, UNCONVERGED_TAG, UNIDENTIFIABLE_TAG = (
    "AT OR NEAR A BOUND",
    "NOT SETTLED",
    "NOT DETERMINED BY THE DATA",
)
FORCED_DEFINITE_TAG = "Forcing positive definiteness"

_SEARCH_MESSAGES = {
    Status.CONVERGED: ["0MINIMIZATION SUCCESSFUL"],
    Status.STALLED: ["0MINIMIZATION TERMINATED", " DUE TO ROUNDING ERRORS (ERROR=134)"],
    Status.OUT_OF_EVALUATIONS: [
        "0MINIMIZATION TERMINATED",
        " DUE TO MAX. NO. OF FUNCTION EVALUATIONS EXCEEDED",
    ],
    Status.INTERRUPTED: ["0MINIMIZATION TERMINATED", " DUE TO USER INTERRUPT"],
}
_ITERATION_LOG_MESSAGES = {
    Status.CONVERGED: "WAS COMPLETED",
    Status.EVALUATED: "WAS COMPLETED",
    Status.STALLED: "WAS NOT COMPLETED",
    Status.OUT_OF_EVALUATIONS: "WAS NOT COMPLETED",
    Status.NOT_TESTED: "WAS NOT TESTED FOR CONVERGENCE",
    Status.INTERRUPTED: "WAS NOT COMPLETED PRIOR TO USER INTERRUPT",
}


def format_search_lines(report: EstimationReport) -> Iterator[str]:
    """Yield the lines from #TBLN to the elapsed times."""
    yield from (" ", " ", f" #TBLN: {report.table_number:6d}", f" #METH: {report.title}", " ")
    yield from format_option_lines(report)
    if report.has_search:
        yield from ("", " MONITORING OF SEARCH:", "")
        yield from (
            _format_iteration_log(report) if report.has_iteration_log else _format_iteration_lines(report)
        )
        yield from ("", " #TERM:", *format_termination_lines(report), " #TERE:")
    elif report.options.evaluation_shrinkage:
        yield from _format_shrinkage_lines(report)
    task = "estimation " if report.has_search else "evaluation"
    yield f" Elapsed {task} time in seconds: {report.result.seconds:8.2f}"
    if covariance := report.result.covariance:
        yield from format_covariance_failure_lines(report)
        yield f" Elapsed covariance  time in seconds: {covariance.seconds:8.2f}"


def format_option_lines(report: EstimationReport) -> Iterator[str]:
    """Yield the lines that state the method's options."""
    options, width = report.options, 44
    yield format_flag(" ESTIMATION STEP OMITTED:", not report.has_search, width)
    yield (
        " ANALYSIS TYPE:".ljust(width - 2)
        + ("SINGLE-SUBJECT" if report.problem.single_subject else "POPULATION")
        + " WITH UNCONSTRAINED ETAS" * report.problem.has_unconstrained_etas
    )
    if options.method is Method.FO:
        yield format_flag(" POP. ETAS OBTAINED POST HOC:", options.posthoc, width)
    else:
        yield format_flag(" CONDITIONAL ESTIMATES USED:", True, width)
    yield format_flag(" EPS-ETA INTERACTION:", options.interaction, width)
    yield format_flag(" LAPLACIAN OBJ. FUNC.:", options.laplace, width)
    if options.max_evaluations is not None:
        yield " NO. OF FUNCT. EVALS. ALLOWED:".ljust(width - 2) + str(options.max_evaluations)
    yield " NO. OF SIG. FIGURES REQUIRED:".ljust(width - 2) + str(options.significant_digits)


def _format_vector_lines(label: str, values: Array) -> Iterator[str]:
    return wrap_cells(label, format_numbers(values, "1PE12.4"), 10)


def _get_untransformed_values(report: EstimationReport, iteration: Iteration) -> Array:
    """Return the free parameters in NPARAMETR's order: THETA, then OMEGA's and SIGMA's upper triangles."""
    order = iteration.estimates.report_order
    return iteration.estimates.flatten_values()[order[report.free_mask[order]]]


def _format_iteration_lines(report: EstimationReport) -> Iterator[str]:
    previous_counts = {
        next_iteration.number: iteration.evaluation_count
        for iteration, next_iteration in pairwise(report.result.iterations)
    }
    for iteration in report.printed_iterations:
        objective = format_number(iteration.objective, "1PG24.15E3")
        evaluation_count = iteration.evaluation_count - previous_counts.get(iteration.number, 0)
        yield ""
        yield (
            f"0ITERATION NO.:{iteration.number:5d}    OBJECTIVE VALUE:{objective}"
            f"   NO. OF FUNC. EVALS.:{evaluation_count:4d}"
        )
        yield f" CUMULATIVE NO. OF FUNC. EVALS.: {iteration.evaluation_count:8d}"
        yield from _format_vector_lines(" NPARAMETR:", _get_untransformed_values(report, iteration))
        if iteration.scaled_parameters is not None and iteration.gradient is not None:
            yield from _format_vector_lines(" PARAMETER:", iteration.scaled_parameters)
            yield from _format_vector_lines(" GRADIENT: ", iteration.gradient)


def _format_iteration_log(report: EstimationReport) -> Iterator[str]:
    phases, is_burn_in = report.method_output.phases, None
    for iteration in report.printed_iterations:
        if phases and is_burn_in != (iteration.number < 0):
            is_burn_in = iteration.number < 0
            yield f" {phases[0 if is_burn_in else 1].heading}"
        objective = OBJECTIVE_FORMAT.format_value(iteration.objective).rstrip()
        yield f" iteration {iteration.number:12d}  {report.method_output.objective_label}={objective}"


def format_termination_lines(report: EstimationReport) -> Iterator[str]:
    """Yield the lines between #TERM and #TERE: status, shrinkage and the objective's constant."""
    termination = report.result.termination
    yield from (
        _format_iteration_log_termination(report)
        if report.has_iteration_log
        else _format_search_termination(report)
    )
    if termination.near_boundary:
        yield "0PARAMETER ESTIMATE IS NEAR ITS BOUNDARY"
    yield from _format_tagged_parameters(report, NEAR_BOUNDARY_TAG, termination.near_boundary)
    yield from _format_tagged_parameters(report, UNCONVERGED_TAG, termination.unconverged_parameters)
    yield from _format_shrinkage_lines(report)
    yield from _format_constant_lines(report)


def _format_search_termination(report: EstimationReport) -> Iterator[str]:
    termination = report.result.termination
    yield from _SEARCH_MESSAGES[termination.status]
    yield f" NO. OF FUNCTION EVALUATIONS USED: {termination.evaluation_count:8d}"
    if termination.significant_digits is None or not math.isfinite(termination.significant_digits):
        yield " NO. OF SIG. DIGITS UNREPORTABLE"
    else:
        yield f" NO. OF SIG. DIGITS IN FINAL EST.: {termination.significant_digits:4.1f}"


def _format_iteration_log_termination(report: EstimationReport) -> Iterator[str]:
    status = report.result.termination.status
    if report.method_output.phases:
        burn_in, accumulation = report.method_output.phases
        yield f" {burn_in.name} {_ITERATION_LOG_MESSAGES[status]}"
        accumulation_status = (
            status if status is Status.INTERRUPTED else Status.CONVERGED
        )  # this phase has no convergence test
        yield f" {accumulation.name} {_ITERATION_LOG_MESSAGES[accumulation_status]}"
    else:
        task = (
            "EXPECTATION ONLY PROCESS"
            if report.options.em.eonly or status is Status.EVALUATED
            else "OPTIMIZATION"
        )
        yield f" {task} {_ITERATION_LOG_MESSAGES[status]}"
    if report.result.objective_error is not None:
        yield f" MONTE CARLO STANDARD ERROR OF THE OBJECTIVE FUNCTION: {report.result.objective_error:.4g}"


def _format_tagged_parameters(report: EstimationReport, tag: str, names: Sequence[str]) -> Iterator[str]:
    labels = collect_parameter_labels(report.problem)
    return (f"  {tag}: {name} {labels.get(name, '')}".rstrip() for name in names)


def _format_shrinkage_lines(report: EstimationReport) -> Iterator[str]:
    for number, statistics in enumerate(iter_shrinkage_statistics(report), 1):
        if number == 1:
            yield ""
            yield " ETABAR IS THE ARITHMETIC MEAN OF THE ETA-ESTIMATES,"
            yield " AND THE P-VALUE IS GIVEN FOR THE NULL HYPOTHESIS THAT THE TRUE MEAN IS 0."
        if len(report.result.shrinkage) > 1:
            yield from ("", f" SUBMODEL {number:4d}")
        for label, values in statistics.items():
            if label in ("ETABAR:", "P VAL.:", "ETASHRINKSD(%)"):
                yield ""
            if len(values):
                yield from wrap_cells(
                    f" {label:14}", format_numbers(values, "I12" if label == "N:" else "1PE12.4"), 10
                )


def _format_constant_lines(report: EstimationReport) -> Iterator[str]:
    result, has_constant = report.result, report.options.log_two_pi
    constant = compute_log_two_pi_constant(result)
    base_objective = result.objective - constant * has_constant
    yield from ("", f" TOTAL DATA POINTS NORMALLY DISTRIBUTED (N): {result.normal_observation_count:12d}")
    yield " N*LOG(2PI) CONSTANT TO OBJECTIVE FUNCTION: " + OBJECTIVE_FORMAT.format_value(constant)
    yield " OBJECTIVE FUNCTION VALUE WITHOUT CONSTANT: " + OBJECTIVE_FORMAT.format_value(base_objective)
    yield " OBJECTIVE FUNCTION VALUE WITH CONSTANT:    " + OBJECTIVE_FORMAT.format_value(
        base_objective + constant
    )
    yield f" REPORTED OBJECTIVE FUNCTION {'CONTAINS' if has_constant else 'DOES NOT CONTAIN'} CONSTANT"
    yield ""


def format_covariance_failure_lines(report: EstimationReport) -> Iterator[str]:
    """Yield the warnings and errors of the covariance step, if any."""
    if not (covariance := report.result.covariance):
        return
    if covariance.forced_definite:
        yield f" {FORCED_DEFINITE_TAG}: the R matrix has negative eigenvalues"
    if name := covariance.failed_matrix:
        tag = "NON-POSITIVE-SEMIDEFINITE" if covariance.indefinite else "SINGULAR"
        yield f"0{name} MATRIX ALGORITHMICALLY {tag}"
    yield from _format_tagged_parameters(report, UNIDENTIFIABLE_TAG, covariance.unidentifiable_parameters)
    if covariance.matrix is None:
        yield "0COVARIANCE STEP ABORTED"

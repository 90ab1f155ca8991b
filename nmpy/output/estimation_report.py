"""The values of an estimation step that the listing, the side files and the XML file share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, repeat

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.model.methods import MethodOutput, ProgressFormat
from nmpy.model.problem import Problem
from nmpy.model.steps import CovarianceStep, Estimation
from nmpy.results import derived
from nmpy.results.estimation import EstimationResult, Iteration, Status
from nmpy.results.parameters import Estimates
from nmpy.results.subproblem import SubproblemResult

NONMEM_VERSION = "7.5.1"  # the version whose formats nmpy follows
NOT_ESTIMATED = 1e10  # the standard error of a parameter that is not estimated
EVALUATION_SUFFIX = " (Evaluation)"

# NONMEM's termination status, then the numbers of its messages.
_SEARCH_CODES = {
    Status.CONVERGED: (0, 37),
    Status.STALLED: (134, 50, 54),
    Status.OUT_OF_EVALUATIONS: (131, 50, 51),
    Status.INTERRUPTED: (-1, 50),
}
_ITERATION_LOG_CODES = {
    Status.OUT_OF_EVALUATIONS: 1,
    Status.STALLED: 1,
    Status.NOT_TESTED: 2,
    Status.INTERRUPTED: 9,
}
_BOUNDARY_MESSAGE = 40


@dataclass(frozen=True)
class EstimationReport:
    """An estimation result with the problem, options and table number that determine its output."""

    problem: Problem
    subproblem: int
    table_number: int
    options: Estimation
    result: EstimationResult

    @property
    def method_output(self) -> MethodOutput:
        return self.options.method.spec.output

    @property
    def has_iteration_log(self) -> bool:
        return self.method_output.progress_format is ProgressFormat.ITERATION_LOG

    @property
    def has_search(self) -> bool:
        """Whether the step has iterations and a termination message."""
        return self.has_iteration_log or self.result.termination.status is not Status.EVALUATED

    @property
    def title(self) -> str:
        return self.result.method + ("" if self.has_search else EVALUATION_SUFFIX)

    @property
    def termination_codes(self) -> tuple[int, ...]:
        termination = self.result.termination
        if self.has_iteration_log:
            return (_ITERATION_LOG_CODES.get(termination.status, 0),)
        return _SEARCH_CODES.get(termination.status, (0,)) + (
            (_BOUNDARY_MESSAGE,) if termination.near_boundary else ()
        )

    @property
    def printed_iterations(self) -> list[Iteration]:
        """The iterations that PRINT selects. Other tools require the final results in the last one."""
        result, interval = self.result, self.options.print_interval
        if not (self.has_search and result.iterations and interval):
            return []
        *previous, last = result.iterations
        printed = [
            entry for index, entry in enumerate(previous) if index == 0 or entry.number % interval == 0
        ]
        return [*printed, replace(last, objective=result.objective, estimates=result.estimates)]

    @property
    def free_mask(self) -> NDArray[np.bool_]:
        """The flat mask of the optimized parameters, which excludes SAME blocks."""
        estimates = self.result.estimates
        same = Estimates(
            *(np.zeros_like(part) for part in (estimates.theta, estimates.omega, estimates.sigma))
        )
        for matrix, blocks in ((same.omega, self.problem.omegas), (same.sigma, self.problem.sigmas)):
            for block in blocks:
                matrix[block.start : block.start + block.size] = block.same
        return np.asarray(~self.result.fixed & (same.flatten_values() == 0))

    @property
    def covariance_options(self) -> CovarianceStep:
        return self.problem.covariance or CovarianceStep()

    @property
    def covariance_matrix(self) -> Array | None:
        return self.result.covariance.matrix if self.result.covariance else None

    def compute_standard_errors(self) -> tuple[Array, Array] | None:
        """Return the flat standard errors of the estimates and of their SD and correlation form.

        Fixed parameters have NOT_ESTIMATED. Returns None without a covariance matrix.
        """
        if (matrix := self.covariance_matrix) is None:
            return None
        estimates, fixed = self.result.estimates, self.result.fixed
        correlation_errors = np.where(
            fixed, NOT_ESTIMATED, derived.compute_correlation_errors(estimates, matrix)
        )
        correlation_errors[: len(estimates.theta)] = 0
        return np.where(fixed, NOT_ESTIMATED, np.sqrt(np.diag(matrix))), correlation_errors

    def compute_eigenvalues(self) -> Array | None:
        """Return the ascending eigenvalues of the correlation matrix under PRINT=E, otherwise None."""
        if self.covariance_matrix is None or not self.covariance_options.print_eigenvalues:
            return None
        return derived.compute_correlation_eigenvalues(
            self.covariance_matrix[np.ix_(self.free_mask, self.free_mask)]
        )

    def collect_matrices(self) -> dict[str, Array]:
        """Return the covariance step's matrices to report, by file suffix, in flat parameter order."""
        if not (covariance := self.result.covariance):
            return {}
        options, failed_matrix = self.covariance_options, covariance.failed_matrix
        matrices = {
            "cov": covariance.matrix,
            "cor": None
            if covariance.matrix is None
            else derived.compute_correlation_matrix(covariance.matrix),
            "coi": covariance.inverse,
            "rmt": covariance.r_matrix if options.print_r or failed_matrix == "R" else None,
            "smt": covariance.s_matrix if options.print_s or failed_matrix == "S" else None,
        }
        both_free = np.outer(self.free_mask, self.free_mask)
        return {suffix: matrix * both_free for suffix, matrix in matrices.items() if matrix is not None}


def iter_estimation_reports(
    problem: Problem, subproblem: SubproblemResult, first_table: int
) -> Iterator[EstimationReport]:
    """Yield a report for each estimation result, with table numbers from `first_table`.

    A result without an $ESTIMATION record has that record's default options.
    """
    all_options = chain(problem.estimations, repeat(Estimation()))
    for index, (result, options) in enumerate(zip(subproblem.estimations, all_options, strict=False)):
        reported = (
            shift_objective(result, compute_log_two_pi_constant(result)) if options.log_two_pi else result
        )
        file_format = (problem.covariance and problem.covariance.format) or options.format
        yield EstimationReport(
            problem, subproblem.number, first_table + index, replace(options, format=file_format), reported
        )


def compute_log_two_pi_constant(result: EstimationResult) -> float:
    """Return N log(2π), which results omit from the objective and LNTWOPI adds in the files."""
    return result.normal_observation_count * math.log(2 * math.pi)


def shift_objective(result: EstimationResult, constant: float) -> EstimationResult:
    """Return `result` with `constant` added to its objective and to that of each iteration."""
    iterations = tuple(replace(entry, objective=entry.objective + constant) for entry in result.iterations)
    return replace(result, objective=result.objective + constant, iterations=iterations)


def iter_shrinkage_statistics(step: EstimationReport) -> Iterator[dict[str, Array]]:
    """Yield the statistics of each subpopulation, by their labels in the listing."""
    for entry in step.result.shrinkage:
        yield {
            "ETABAR:": entry.eta_mean,
            "SE:": entry.eta_mean_error,
            "N:": entry.subject_counts,
            "P VAL.:": entry.eta_p_value,
            "ETASHRINKSD(%)": entry.eta,
            "ETASHRINKVR(%)": derived.compute_variance_shrinkage(entry.eta),
            "EBVSHRINKSD(%)": entry.ebv,
            "EBVSHRINKVR(%)": derived.compute_variance_shrinkage(entry.ebv),
            "RELATIVEINF(%)": entry.relative_information,
            "EPSSHRINKSD(%)": entry.eps,
            "EPSSHRINKVR(%)": derived.compute_variance_shrinkage(entry.eps),
        }

"""The console summary of a problem at the end of a run."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from nmpy.model.problem import Problem
from nmpy.results.estimation import EstimationResult, Status
from nmpy.results.parameters import Estimates, collect_parameter_labels
from nmpy.results.subproblem import SubproblemResult

STATUS_DESCRIPTIONS = {
    Status.EVALUATED: "evaluated without a search",
    Status.CONVERGED: "converged",
    Status.STALLED: "stalled without converging",
    Status.OUT_OF_EVALUATIONS: "reached the limit without converging",
    Status.NOT_TESTED: "finished with no convergence test",
    Status.INTERRUPTED: "interrupted",
}
_MAX_LABEL_LENGTH = 40


def format_summary(problem: Problem, result: SubproblemResult) -> str:
    """Return the status and OFV of each step, then the warnings and estimates of the last step."""
    if not result.estimations:
        if problem.data.checkout:
            return "Checked the data"
        return "Simulated 1 data set" if problem.simulation else "Evaluated the model with no $ESTIMATION"
    last = result.estimations[-1]
    steps = [
        f"{step.method}: {STATUS_DESCRIPTIONS[step.termination.status]}, OFV {step.objective:.3f}"
        for step in result.estimations
    ]
    return "\n".join(
        [*steps, *_format_warnings(last), "", *_format_estimates(last, collect_parameter_labels(problem))]
    )


def _format_warnings(result: EstimationResult) -> Iterator[str]:
    if names := result.termination.unconverged_parameters:
        yield f"Not converged: {', '.join(names)}"
    if names := result.termination.near_boundary:
        yield f"Near a boundary: {', '.join(names)}"
    if (covariance := result.covariance) and covariance.matrix is None:
        cause = (
            f" because of {', '.join(covariance.unidentifiable_parameters)}"
            if covariance.unidentifiable_parameters
            else ""
        )
        yield f"The covariance step failed{cause}"
    elif covariance and covariance.forced_definite:
        yield "The standard errors are unreliable: the indefinite R matrix was forced positive definite"


def _format_estimates(result: EstimationResult, labels: Mapping[str, str]) -> Iterator[str]:
    """Yield the table's lines without pandas, whose import would double the time of a small run."""
    estimates, values = result.estimates, result.estimates.flatten_values()
    errors = result.covariance.standard_errors if result.covariance else None
    shrinkages = np.full(len(values), np.nan)
    if len(result.shrinkage) == 1:
        (shrinkage,) = result.shrinkage
        by_variance = Estimates(
            estimates.theta * np.nan, np.diag(shrinkage.eta), np.diag(shrinkage.eps)
        ).flatten_values()
        shrinkages = np.where(estimates.off_diagonal | (values == 0), np.nan, by_variance)
    names = [f"{name:12} {labels.get(name, ''):.{_MAX_LABEL_LENGTH}}" for name in estimates.names]
    width = max(map(len, names), default=0)
    yield f"{'':{width}} {'Estimate':>11} {'RSE':>8} {'Shrinkage':>10}"
    for row in np.flatnonzero(~(result.fixed & (values == 0) & estimates.off_diagonal)):
        error = 100 * errors[row] / abs(values[row]) if errors is not None and values[row] else math.nan
        precision = "fixed" if result.fixed[row] else _format_percent(error)
        numbers = f"{values[row]:11.4g} {precision:>8} {_format_percent(shrinkages[row]):>10}"
        yield f"{names[row]:{width}} {numbers}".rstrip()


def _format_percent(value: float) -> str:
    if math.isnan(value):
        return ""
    return f"{value:.1f}%" if value < 1000 else ">999%"

"""The contract of an estimation method.

The package that `Method.spec` names has a module `fitting` with `fit_model(model, request) -> MethodFit`.
It raises InputError for an invalid option, and ModelEvaluationError if the model fails at the initial
estimates. It reports a KeyboardInterrupt during its iterations as the status INTERRUPTED.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from nmpy.common.arrays import Array
from nmpy.model.steps import CovarianceStep, Estimation
from nmpy.results.estimation import CovarianceResult, EstimationResult, Iteration, Status
from nmpy.results.parameters import Estimates


@dataclass(frozen=True)
class StoredEtas:
    """The individual results of a finished run, conditional on each subpopulation."""

    values: Array  # (subpopulations, subjects, ETAs)
    objectives: Array  # (subpopulations, subjects)


@dataclass(frozen=True)
class FitRequest:
    """The inputs of one $ESTIMATION record."""

    step: Estimation
    covariance: CovarianceStep | None  # the covariance step that follows, if any
    estimates: Estimates  # the initial values
    etas: Array | None  # (subjects, ETAs), from $ETAS or the previous step
    on_iteration: Callable[[Iteration], None]
    evaluate_only: bool = False  # keep `estimates`, whatever the options of `step` are
    stored_etas: StoredEtas | None = None  # of the run that is re-evaluated


@dataclass(frozen=True)
class IndividualPosterior:
    """The distribution of each subject's ETAs at the final estimates, conditional on each subpopulation."""

    etas: Array  # (subpopulations, subjects, ETAs): the modes or the means
    covariances: Array  # (subpopulations, subjects, ETAs, ETAs)
    conditional_objectives: Array  # (subpopulations, subjects)
    probabilities: Array  # (subjects, subpopulations): of membership
    objectives: Array  # (subjects,): over all subpopulations
    mu_values: Array | None = None  # (subjects, ETAs), for a method that reports PHI
    modes: Array | None = None  # shaped like `etas`; for the tables, if `etas` are means


@dataclass(frozen=True)
class MethodFit:
    """What `fit_model` returns. `run_estimation_step` adds the individual results, timing and covariance."""

    result: EstimationResult
    posterior: IndividualPosterior | None = None  # None after an interrupt
    # Returns None if the options or the termination status exclude the covariance step.
    run_covariance_step: Callable[[CovarianceStep], CovarianceResult | None] = lambda _: None


def mark_interrupted(result: EstimationResult) -> EstimationResult:
    """Return a copy of `result` with the status INTERRUPTED."""
    return replace(result, termination=replace(result.termination, status=Status.INTERRUPTED))

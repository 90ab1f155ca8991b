"""Refits, which return only the objective, estimates and status.

Worker processes import this module, so it must not import pandas.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.common.errors import NmpyError
from nmpy.data.dataset import Dataset
from nmpy.model.methods import Method
from nmpy.model.problem import Problem
from nmpy.pipeline.bound_model import BoundModel
from nmpy.results.estimation import EstimationResult, Status, Termination
from nmpy.results.initial_estimates import get_initial_estimates, replace_initial_estimates
from nmpy.results.parameters import Estimates

Indices = NDArray[np.intp]

FAILED_STATUS = "failed"
ACCEPTED_STATUSES = (Status.CONVERGED, Status.NOT_TESTED)


@dataclass(frozen=True)
class RefitResult:
    """The outcome of one refit. The field order is part of the journal format."""

    status: str  # the description of a Status, or FAILED_STATUS
    objective: float
    values: list[float]  # in the order of `Estimates.names`; NaN after a failure
    near_boundary: str = ""  # space-separated parameter names
    cause: str = ""  # the error message of a failure

    @property
    def is_accepted(self) -> bool:
        return any(self.status == status.description for status in ACCEPTED_STATUSES)


def get_search_termination(problem: Problem, results: Sequence[EstimationResult]) -> Termination:
    """Return the termination of the last search step; a later evaluation does not test convergence."""
    search_results = [
        result for step, result in zip(problem.estimations, results, strict=False) if step.is_search
    ]
    return (search_results or results)[-1].termination


def run_estimation_steps(problem: Problem, data: Dataset, start: Estimates | None = None) -> EstimationResult:
    """Return the last step's result, with the termination of the last search step."""
    steps = [replace(step, posthoc=False) for step in problem.estimations]
    results = BoundModel(problem, data).fit(start or get_initial_estimates(problem), steps)
    return replace(results[-1], termination=get_search_termination(problem, results))


def compute_subject_objectives(model: BoundModel, values: Estimates) -> Array:
    """Return each subject's OFV at `values`, which may include zero variances.

    An EM method is replaced by the conditional method.
    """
    step = model.problem.estimations[-1]
    method = step.method if step.method.spec.has_reproducible_objective else Method.CONDITIONAL
    step = replace(step, method=method, posthoc=False, no_prior=True)
    values = get_initial_estimates(replace_initial_estimates(model.problem, values))  # applies SAME
    individuals = model.compute_objective(values, step).individuals
    assert individuals
    return individuals.objectives


def refit_model(problem: Problem, data: Dataset, start: Estimates) -> RefitResult:
    """Fit `problem` from `start`. A failure is returned as FAILED_STATUS instead of being raised."""
    try:
        result = run_estimation_steps(problem, data, start)
    except (NmpyError, np.linalg.LinAlgError) as error:
        return RefitResult(
            FAILED_STATUS, np.nan, [np.nan] * len(start.flatten_values()), cause=str(error).partition("\n")[0]
        )
    termination, values = result.termination, result.estimates.flatten_values().tolist()
    return RefitResult(
        termination.status.description, float(result.objective), values, " ".join(termination.near_boundary)
    )


@dataclass(frozen=True)
class BootstrapFitter:
    """Fits a bootstrap sample, which is determined by its number and `seed`."""

    problem: Problem
    data: Dataset
    start: Estimates
    strata: list[Indices]  # subject indices of each stratum
    seed: int

    def resample_subjects(self, sample: int) -> Indices:
        generator = np.random.default_rng([self.seed, sample])
        return np.concatenate([generator.choice(stratum, len(stratum)) for stratum in self.strata])

    def __call__(self, sample: int) -> RefitResult:
        return refit_model(
            self.problem, self.data.select_subjects(self.resample_subjects(sample)), self.start
        )


@dataclass(frozen=True)
class Submodel:
    """A full model with some THETAs fixed at their values in `starts[0]`."""

    fixed_indices: frozenset[int]  # 0-based THETA indices
    starts: tuple[Estimates, ...]  # tried in order until a search converges


@dataclass(frozen=True)
class SubmodelFitter:
    """Fits a Submodel of `problem`."""

    problem: Problem
    data: Dataset

    def __call__(self, submodel: Submodel) -> RefitResult:
        values = submodel.starts[0].theta.tolist()
        thetas = tuple(
            replace(theta, initial=values[index], fixed=True) if index in submodel.fixed_indices else theta
            for index, theta in enumerate(self.problem.thetas)
        )
        for start in submodel.starts:
            if (fit := refit_model(replace(self.problem, thetas=thetas), self.data, start)).is_accepted:
                break
        return fit

"""Selects the loosest ODE tolerances that are accurate enough for sampling.

A sample needs only its weight, not the smooth derivatives for which TOL is usually chosen. A looser tolerance
is accepted if it changes the objective negligibly on a few samples of every subject.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from nmpy.common.arrays import Array
from nmpy.evaluation.errors import ModelEvaluationError

_SCALAR_TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6)
_BATCH_TOLERANCES = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6)
_MIN_BATCH_RATIO = 0.05  # to the scalar tolerance; below it, batching is slower than the scalar solver
_MAX_OBJECTIVE_ERROR = 0.02  # the summed absolute changes of the subjects' objectives
_STANDARD_ERROR_FRACTION = 0.2  # an error of this fraction adds at most 2% to the total error


class SamplingTolerances(NamedTuple):
    """Relative tolerances of the scalar and batch ODE solvers."""

    scalar: float | None = None  # None for the model's tolerance
    batch: float | None = None  # None disables the batch solver


def select_loosest_tolerances(
    model_tolerance: float,
    compute_objectives: Callable[[SamplingTolerances], Array],
    standard_error: float,
    *,
    allows_batching: bool,
) -> SamplingTolerances:
    """`compute_objectives` must use the same samples in each call. `standard_error` is the objective's."""

    def find_first_acceptable(
        candidates: Iterable[SamplingTolerances], default: SamplingTolerances
    ) -> SamplingTolerances:
        max_error = max(_MAX_OBJECTIVE_ERROR, _STANDARD_ERROR_FRACTION * standard_error)
        return next(
            (
                candidate
                for candidate in candidates
                if np.abs(compute_objectives(candidate) - reference).sum() < max_error
            ),
            default,
        )

    chosen = SamplingTolerances()
    with suppress(ModelEvaluationError):
        reference = compute_objectives(chosen)
        chosen = find_first_acceptable(
            [SamplingTolerances(value) for value in _SCALAR_TOLERANCES if value > 2 * model_tolerance], chosen
        )
        if allows_batching:
            min_tolerance = _MIN_BATCH_RATIO * (chosen.scalar or model_tolerance)
            chosen = find_first_acceptable(
                [
                    SamplingTolerances(chosen.scalar, value)
                    for value in _BATCH_TOLERANCES
                    if value > min_tolerance
                ],
                chosen,
            )
    return chosen
